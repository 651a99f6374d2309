"""Prints how closely each stock script follows JSBSim: ``python -m benchmarks.stock_scripts``."""

import tempfile
import warnings
from pathlib import Path

from tests.scripts import stock_scripts


def main() -> None:
    warnings.simplefilter("ignore")
    for name in stock_scripts.SCRIPTS:
        script = stock_scripts.load(name)
        with tempfile.TemporaryDirectory() as folder:
            theirs = stock_scripts.in_jsbsim(script, Path(folder))
        found = stock_scripts.parity(name, script, script.run([stock_scripts.ALTITUDE]), theirs)
        verdict = "yes" if found.follows else "no"
        feet = float(f"{found.altitude:.1g}")
        print(f"| {name} | {feet:g} | {found.events:.3f} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()

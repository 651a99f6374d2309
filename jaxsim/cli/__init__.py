"""The ``jaxsim`` command."""

import gc
import sys
import warnings

import typer

from jaxsim import EngineError, ModelError, ModelWarning, TrimError
from jaxsim.cli.console import on_best_device, warn
from jaxsim.cli.export import export
from jaxsim.cli.fit import fit
from jaxsim.cli.fly import fly
from jaxsim.cli.inspect import inspect
from jaxsim.cli.plan import plan
from jaxsim.cli.replay import replay
from jaxsim.cli.tune import tune
from jaxsim.cli.verify import verify

app = typer.Typer(
    help="Flies JSBSim aircraft in batches, and tunes their autopilots by gradient.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (tune, fit, fly, plan, verify, replay, inspect, export):
    # The others fly a few aircraft at most; these two choose by the size of their batches.
    app.command()(_command if _command in (tune, fly) else on_best_device(1)(_command))


def main(arguments: list[str] | None = None) -> None:
    gc.set_threshold(50_000)  # tracing makes millions of objects, and little garbage
    with warnings.catch_warnings():
        warnings.simplefilter("default", ModelWarning)
        warnings.showwarning = lambda message, *_, **__: warn(str(message))
        try:
            app(arguments, prog_name="jaxsim")
        except (ModelError, TrimError, EngineError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(2)

"""Lands the autoland before and after tuning, in jaxsim and in JSBSim, and plots where it touches.

Run `jaxsim tune examples/autoland.toml` first. This needs the jsbsim extra.
"""

from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

import jaxsim
from jaxsim.report.style import AFTER, BEFORE, save
from jaxsim.scenario import load_scenario
from jaxsim.verify import compare

SCENARIO = Path(__file__).with_name("autoland.toml")
NAMES = ("runway/past-threshold-ft", "runway/right-of-centre-ft", "velocities/v-down-fps")
FRESH_CASES = range(1000, 1200)  # the tuner sees only the first 256

scenario = replace(load_scenario(SCENARIO), record=[])  # the events are compared in any case
tuned = jaxsim.load("tuned/autoland.xml").params(*scenario.params)

figure = Figure(figsize=(9, 4.6), layout="constrained")
rows = figure.subplots(2, sharex=True, sharey=True)
for axes, when, params, colour in zip(
    rows, ("before", "after"), (scenario.params, tuned), (BEFORE, AFTER), strict=True
):
    both = compare(scenario, FRESH_CASES, params=params)
    for simulator, traces, marks in (
        ("JSBSim", both.theirs, {"marker": "o", "mfc": "none", "ms": 6, "color": "0.55"}),
        ("jaxsim", both.ours, {"marker": ".", "ms": 5, "color": colour}),
    ):
        found = [traces[f"event/touch-down/{name}"][:, -1] for name in NAMES]
        axes.plot(*found[:2], ls="", label=simulator, **marks)
        for name, x in zip(NAMES, found, strict=True):
            spread = f"{x.mean():.2f} ± {x.std():.2f}, from {x.min():.1f} to {x.max():.1f}"
            print(f"{when}, in {simulator}: {name} {spread}")
    axes.axhspan(-30, 30, color="0.94", zorder=0)
    axes.axhline(0, color="w", ls="--", lw=2, zorder=1)
    axes.set_title(f"{when} tuning", loc="left")
    axes.set_ylabel("right of centre, ft")
    axes.legend(loc="upper right", frameon=False)
rows[-1].set_xlabel("past the threshold, ft")
save(figure, "Touch-down points on a runway 60 ft wide", Path("autoland-footprint.png"), False)

"""Python functions and networks in the loop."""

import runpy
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxsim
from tests import oracle
from tests.compare import approx

CRUISE = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0}


def test_a_controller_flies_as_a_loop_around_jsbsim_does():
    def law(p):
        return {
            "fcs/aileron-cmd-norm": 0.8 * (0.4 - p["attitude/phi-rad"])
            - 0.1 * p["velocities/p-rad_sec"]
        }

    aircraft, fdm, theirs = (
        jaxsim.load(dynamics="rigid-body"),
        oracle.trimmed("trainer", CRUISE),
        [],
    )
    for _ in range(600):
        theirs += [*oracle.run(fdm, law(fdm), ["attitude/phi-rad"])["attitude/phi-rad"]]
    flight = jaxsim.simulate(
        aircraft, aircraft.trim(CRUISE), seconds=5, controller=law, record="attitude/phi-rad"
    )
    np.testing.assert_allclose(flight["attitude/phi-rad"], theirs, atol=1e-4)
    assert flight.final["fcs/aileron-cmd-norm"] == approx(
        law(fdm)["fcs/aileron-cmd-norm"], abs=1e-3
    )


def test_a_correction_to_the_forces_has_newtons_gradient(trainer):
    def speed(factor):
        def drag(p):
            return {"forces/fbx-extra-lbs": -factor * p["aero/qbar-psf"]}

        read = ["velocities/vt-fps", "aero/qbar-psf", "inertia/mass-slugs"]
        flight = jaxsim.simulate(
            trainer, trainer.trim(CRUISE), seconds=0.5, controller=drag, record=read
        )
        return flight[read[0]][-1], -0.5 * flight[read[1]][0] / flight[read[2]][0]

    slope, expected = jax.grad(speed, has_aux=True)(0.0)
    assert slope == approx(expected, rel=0.04)


@pytest.mark.slow
def test_the_examples_network_beats_the_autopilot():
    ours, theirs = runpy.run_path(str(Path(__file__).parents[2] / "examples/train_policy.py"))[
        "train"
    ](60)
    assert ours < 0.8 * theirs

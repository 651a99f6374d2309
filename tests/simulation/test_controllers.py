"""Python functions and networks in the loop."""

import runpy
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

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


BANK, AILERON = "attitude/phi-rad", "fcs/aileron-cmd-norm"


@pytest.mark.slow_except("fused")
def test_a_policy_at_its_own_rate_flies_as_a_loop_around_jsbsim_does(engine):
    def law(bank, rate, integral):
        return 0.8 * (0.4 - bank) - 0.1 * rate + integral, integral + 0.02 * (0.4 - bank)

    def step(p, integral, key):
        command, integral = law(p[BANK], p.rate(BANK), integral)
        return {AILERON: command}, integral

    fdm, theirs, integral = oracle.trimmed("trainer", CRUISE), [], 0.0
    stick, before = np.linspace(0, -0.05, 600), fdm[BANK]
    for frame in range(600):  # the last period is cut short
        if frame % 14 == 0:
            command, integral = law(fdm[BANK], (fdm[BANK] - before) * 120 / 14, integral)
            before = fdm[BANK]
        inputs = {AILERON: command, "fcs/elevator-cmd-norm": stick[frame]}
        theirs += [*oracle.run(fdm, inputs, [BANK])[BANK]]
    aircraft = jaxsim.load(dynamics="rigid-body")
    case = jaxsim.Case(aircraft, aircraft.trim(CRUISE), 5, engine=engine, controller_every=14)
    inputs, policy = {"fcs/elevator-cmd-norm": stick}, jaxsim.Policy(step, 0.0)
    flight = replace(case, inputs=inputs, controller=policy).fly(BANK, every=4)
    np.testing.assert_allclose(flight[BANK], theirs[3::4], atol=1e-4)
    assert (flight.memory, flight.final[AILERON]) == approx((integral, command), abs=1e-4)


@pytest.mark.slow
def test_a_large_network_keeps_the_fused_kernel_and_has_the_gradient_of_scan(trainer, float64):
    rng, start = np.random.default_rng(0), trainer.trim(CRUISE)
    weights = [rng.normal(0, 0.1, shape) for shape in ((2, 64), (64, 64), (64,))]

    def cost(weights, engine):
        def network(p):
            x = jnp.array([p[BANK] - 0.3, p["velocities/p-rad_sec"]])
            return {AILERON: jnp.tanh(jnp.tanh(x @ weights[0]) @ weights[1]) @ weights[2]}

        case = jaxsim.Case(trainer, start, 431 / 120, engine=engine, controller=network)
        flight = replace(case, cost=lambda p: (p[BANK] - 0.3) ** 2).fly()
        return flight.cost, flight

    (fused, flight), (scan, _) = (
        jax.jit(jax.grad(cost, has_aux=True), static_argnums=1)(weights, x)
        for x in ("auto", "scan")
    )
    assert flight.engine == "fused"
    for ours, reference in zip(fused, scan, strict=True):
        np.testing.assert_allclose(ours, reference, rtol=1e-7, atol=1e-12)


@pytest.mark.slow
def test_a_policy_draws_new_numbers_at_each_call_until_its_aircraft_stops(trainer):
    def step(p, calls, key):
        return {"ap/heading_setpoint": jax.random.normal(key)}, calls + 1

    def case(key, feet):
        start = trainer.trim({"ic/h-sl-ft": feet, "ic/vc-kts": 90.0, "ic/gamma-deg": -3.0})
        policy = jaxsim.Policy(step, 0)
        return jaxsim.Case(trainer, start, 10, key=key, controller=policy, controller_every=3)

    batch = jax.random.split(jax.random.key(0), 3), jnp.array([4000.0, 4000.0, 30.0])
    cases = jax.jit(jax.vmap(lambda *x: case(*x).as_arrays()))(*batch)
    flights = jax.jit(jax.vmap(lambda case: case.fly("ap/heading_setpoint")))(cases)
    drawn = np.asarray(flights["ap/heading_setpoint"][:2]).reshape(800, 3)
    assert (drawn == drawn[:, :1]).all() and len(np.unique(drawn)) > 795
    assert stats.kstest(drawn[:, 0], "norm").pvalue > 0.01
    assert flights.memory.tolist() == [400, 400, np.ceil(40 * flights.stop_time[2] - 1e-3)]


@pytest.mark.slow
def test_a_policys_flight_in_pieces_is_the_unbroken_flight(trainer):
    def step(p, total, key):
        total += p.rate(BANK) + 0.1 * jax.random.normal(key)
        return {AILERON: 0.1 - 0.05 * total}, total

    case = jaxsim.Case(trainer, trainer.trim(CRUISE), 1, record=BANK, controller_every=12)
    case = replace(case, controller=jaxsim.Policy(step, 0.0), key=jax.random.key(1))

    def piece(carry, _):
        flight = replace(case, start=carry[0], controller=jaxsim.Policy(step, carry[1])).fly()
        return (flight.final, flight.memory), flight[BANK]

    _, pieces = jax.lax.scan(piece, (case.fixed_start(), 0.0), length=3)
    np.testing.assert_allclose(pieces.ravel(), replace(case, seconds=3).fly()[BANK], atol=1e-6)


def test_mistakes_in_a_policy_are_named(trainer):
    case = jaxsim.Case(trainer, trainer.trim(CRUISE), 1)
    grows = jaxsim.Policy(lambda p, memory, key: ({AILERON: 0.0}, jnp.zeros(2)), 0.0)
    with pytest.raises(ValueError, match=r"memory has the shapes \(\), but it returns \(2,\)"):
        replace(case, controller=grows).fly()
    with pytest.raises(ValueError, match=r"controller_every is 0\.1"):
        replace(case, controller_every=0.1).fly()


@pytest.mark.slow
def test_the_predictive_controller_reaches_its_targets_within_its_bank_limit():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/predictive_control.py"))
    feet, degrees, bank = map(example["fly"](40.0).get, example["RECORD"])
    assert abs(feet[-50:] - 4100).max() < 10 and abs(degrees[-50:] - 150).max() < 2
    assert 20 < bank.max() < example["MAX_BANK"]

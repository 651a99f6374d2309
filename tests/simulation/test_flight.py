"""``simulate``: transforms, resuming, stopping and messages."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim import Status, simulate
from tests.compare import approx

ALTITUDE = "position/h-sl-ft"
CRUISE = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 100.0, "ic/psi-true-deg": 90.0}
HOLDING = {"ap/altitude_setpoint": 4000.0, "ap/heading_setpoint": 90.0}
ENGAGED = {"ap/altitude_hold": 1.0, "ap/heading_hold": 1.0}
CLIMB = ENGAGED | {"ap/altitude_setpoint": 4150.0, "ap/heading_setpoint": 110.0}


def tracking(p):
    return ((p[ALTITUDE] - p["ap/altitude_setpoint"]) / 100) ** 2 + p["attitude/phi-rad"] ** 2


@pytest.fixture
def compilations():
    events = []

    def listen(event, _seconds, **_):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.slow_except("fused")
def test_gradients_agree_with_finite_differences(c172x, engine, float64):
    rng = np.random.default_rng(0)
    point = {
        "params": c172x.params("fcs/altitude-hold-pid/*", "fcs/heading-pi-controller/*"),
        "inputs": {
            "ap/altitude_setpoint": 4060.0,
            "fcs/aileron-cmd-norm": rng.normal(0, 0.1, 1200),
        },
        "start": c172x.trim(CRUISE | HOLDING),
        "weight": 0.7,
    }

    @jax.jit
    def loss(point):
        flight = simulate(
            c172x,
            point["start"],
            seconds=10,
            params=point["params"],
            inputs=CLIMB | point["inputs"],
            record=["velocities/vc-kts"],
            every=7,
            cost=lambda p: point["weight"] * tracking(p),
            engine=engine,
        )
        return (
            flight.cost + flight["velocities/vc-kts"].std() + flight.final["point-mass/q-rad_sec"]
        )

    gradient = jax.grad(loss)(point)
    for part in point:
        direction = jax.tree.map(lambda x: x * rng.uniform(0.5, 1, np.shape(x)), point[part])

        def along(step, part=part, direction=direction):
            moved = jax.tree.map(lambda x, d: x + step * d, point[part], direction)
            return loss(point | {part: moved})

        slope = sum(jax.tree.leaves(jax.tree.map(jnp.vdot, gradient[part], direction)))
        assert slope == approx((along(1e-8) - along(-1e-8)) / 2e-8, rel=1e-4), part


@pytest.mark.slow
def test_float32_gradients_are_those_of_float64(c172x, engine):
    def slopes():
        start = c172x.trim(CRUISE | HOLDING)
        options = {"seconds": 60, "inputs": CLIMB, "cost": tracking, "engine": engine}
        gradient = jax.grad(lambda p: simulate(c172x, start, params=p, **options).cost)
        return np.array(list(gradient(c172x.params("fcs/altitude-hold-pid/*")).values()))

    single = slopes()
    with jax.enable_x64():
        np.testing.assert_allclose(single, slopes(), rtol=0.01)


@pytest.mark.slow
def test_forward_mode_and_second_derivatives(trainer, engine, float64):
    start = trainer.trim(CRUISE | HOLDING)

    @jax.jit
    def cost(kp):
        options = {"seconds": 3, "inputs": CLIMB, "cost": tracking, "engine": engine}
        return simulate(trainer, start, params={"ap/bank-pid/kp": kp}, **options).cost

    slope = jax.jit(jax.grad(cost))
    assert jax.jacfwd(cost)(0.3) == approx(slope(0.3), rel=1e-10)
    expected = (slope(0.3001) - slope(0.2999)) / 0.0002
    assert jax.hessian(cost)(0.3) == approx(expected, rel=1e-5)


def test_it_compiles_once_for_any_gains_inputs_and_start(trainer, engine, compilations):
    def fly(kp, target):
        return simulate(
            trainer,
            trainer.trim(CRUISE | {"ic/h-sl-ft": target - 50}),
            seconds=5,
            params={"ap/climb-pid/kp": kp},
            inputs=CLIMB | {"ap/altitude_setpoint": target},
            cost=lambda p: (p[ALTITUDE] - target) ** 2,
            engine=engine,
        ).cost

    first = fly(0.001, 4100.0)
    assert compilations
    compilations.clear()
    assert float(fly(0.004, 6000.0)) < float(first)
    assert not compilations


@pytest.mark.slow
def test_a_changed_cost_is_not_taken_for_an_earlier_one(trainer, engine):
    start = trainer.trim(CRUISE)
    costs = [
        lambda p: p[ALTITUDE] ** 2,
        lambda p: p[ALTITUDE] ** 3,
        lambda p: p[ALTITUDE] * np.arange(3),
    ]
    for cost, expected in zip(costs, [4000**2, 4000**3, [0, 4000, 8000]], strict=True):
        flight = simulate(trainer, start, seconds=2, cost=cost, engine=engine)
        np.testing.assert_allclose(flight.cost, 2 * np.array(expected), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "every"), [(1, 1), (97, 1), (211, 12), (240, 240), (5, 9), (130, 61)]
)
def test_rows_line_up_with_frames(steps, every, system, engine):
    aircraft = jaxsim.load(
        system('<summer name="t/sum"><input>t/sum</input><input>t/a</input></summer>')
    )
    ramp = np.arange(steps, dtype=float)
    flight = simulate(
        aircraft,
        aircraft.trim(CRUISE),
        seconds=steps / 120,
        inputs={"t/a": ramp},
        record=["t/sum", "simulation/sim-time-sec"],
        every=every,
        engine=engine,
    )
    np.testing.assert_array_equal(flight["t/sum"], ramp.cumsum()[every - 1 :: every])
    np.testing.assert_allclose(flight.time, (ramp + 1)[every - 1 :: every] / 120, rtol=1e-6)
    np.testing.assert_allclose(flight["simulation/sim-time-sec"], flight.time, rtol=1e-6)
    assert (flight.final["t/sum"], flight.final["t/a"]) == (ramp.sum(), ramp[-1])


@pytest.mark.slow_except("fused")
def test_a_resumed_flight_is_the_same_flight(c172x, engine, float64):
    start = c172x.trim(CRUISE | HOLDING)
    record = [ALTITUDE, "fcs/attitude/sensor/phi-rad"]  # that one has noise and a delay of 2 s
    options = {"record": record, "engine": engine}
    given = {"inputs": CLIMB, "params": {"fcs/altitude-hold-pid/kp": 0.02}}
    whole = simulate(c172x, start, seconds=6, **given, **options)
    first = simulate(c172x, start, seconds=3, **given, **options)
    second = simulate(c172x, first.final, seconds=3, **options)
    for name in record:
        np.testing.assert_allclose(second[name], whole[name][360:], rtol=1e-12)
    np.testing.assert_allclose(second.time, whole.time[360:])


@pytest.mark.slow
def test_switching_on_what_was_left_out_needs_keep_all(c172x, engine, float64):
    start = c172x.trim(CRUISE | HOLDING)
    options = {"record": [ALTITUDE], "engine": engine}
    stick = {"fcs/elevator-cmd-norm": -0.15}
    lean = simulate(c172x, start, seconds=2, inputs=stick, **options)
    with pytest.raises(jaxsim.ModelError, match=r"needs fcs/.*keep_all=True"):
        simulate(c172x, lean.final, seconds=2, inputs=ENGAGED, **options)

    kept = simulate(c172x, start, seconds=2, inputs=stick, keep_all=True, **options)
    resumed = simulate(c172x, kept.final, seconds=2, inputs=ENGAGED, **options)
    late = dict.fromkeys(ENGAGED, np.arange(480) >= 240)
    whole = simulate(c172x, start, seconds=4, inputs=stick | late, **options)
    np.testing.assert_allclose(resumed[ALTITUDE], whole[ALTITUDE][240:], rtol=1e-12)


def test_a_state_from_another_model_is_refused(trainer, c172x):
    for other in (c172x, jaxsim.load("trainer", dt=1 / 60)):
        with pytest.raises(ValueError, match="other controls, dynamics or dt"):
            simulate(other, trainer.trim(CRUISE), seconds=1)


@pytest.mark.slow
def test_inputs_override_params_which_override_the_state(trainer, engine):
    name = "ap/altitude_setpoint"
    start = trainer.trim(CRUISE | {name: 1.0})
    for given, expected in [
        ({}, 1),
        ({"params": {name: 2}}, 2),
        ({"params": {name: 2}, "inputs": {name: 3}}, 3),
    ]:
        flight = simulate(trainer, start, seconds=0.1, record=[name], engine=engine, **given)
        assert flight[name][-1] == flight.final[name] == expected


def test_a_tunable_number_acts_from_trim_from_params_and_as_an_input(trainer, engine):
    key, record = "fcs/elevator-demand-rad/gain", ["fcs/elevator-demand-rad", "fcs/elevator-demand"]

    def gains(start, **given):
        flight = simulate(trainer, start, seconds=3 / 120, record=record, engine=engine, **given)
        return (flight[record[0]] / flight[record[1]]).tolist()

    plain, halved = trainer.trim(CRUISE), trainer.trim(CRUISE, {key: 0.2})
    lever = "fcs/pitch-trim-cmd-norm"
    assert halved[lever] == approx(2 * plain[lever], rel=1e-4)
    assert gains(halved) == gains(plain, params={key: 0.2}) == approx([0.2] * 3)
    assert gains(plain, inputs={key: [1, 2, 3]}) == approx([1, 2, 3])


@pytest.mark.slow
def test_an_aircraft_that_stops_is_flagged_and_spoils_nobody(trainer, engine):
    start = trainer.trim(CRUISE | {"ic/h-sl-ft": 300.0})

    def fly(gain, stick, path, speed):
        upset = {"point-mass/flight-path-rad": path, "point-mass/airspeed-fps": speed}
        return simulate(
            trainer,
            start,
            seconds=10,
            params={"fcs/elevator-demand-rad/gain": gain} | upset,
            inputs={"fcs/elevator-cmd-norm": stick},
            record=[ALTITUDE],
            cost=lambda p: (p[ALTITUDE] / 300 - 1) ** 2,
            engine=engine,
        )

    late_nan = np.where(np.arange(1200) < 600, 0.02, np.nan)
    sticks = jnp.array([np.full(1200, x) for x in (0.01, 0.3, -0.4, 0.0, np.nan)] + [late_nan])
    cases = (sticks, jnp.array([0, 0, 1.4, 0, 0, 0]), jnp.array([170, 170, 200, 1, 170, 170.0]))
    flights = jax.vmap(fly, (None, 0, 0, 0))(0.4, *cases)
    stops = [Status.GROUND, Status.VERTICAL, Status.TOO_SLOW, Status.DIVERGED, Status.DIVERGED]
    assert flights.status.tolist() == [Status.FLYING, *stops]
    landing = int(np.argmax(flights[ALTITUDE][1] <= 0))
    assert flights.stop_time[np.array([0, 1, 5])].tolist() == approx(
        [np.inf, (landing + 1) / 120, 5]
    )
    assert np.ptp(flights[ALTITUDE][1, landing:]) == 0
    assert flights.cost[1] > 10 - flights.stop_time[1]  # it goes on costing, from where it lies

    alone = jax.value_and_grad(lambda gain: fly(gain, sticks[0], 0.0, 170.0).cost)(0.4)

    def costs(gain, weights):
        found = jax.vmap(fly, (None, 0, 0, 0))(gain, *cases).cost
        return jnp.where(weights > 0, found, 0.0).sum()

    both = jax.jit(jax.value_and_grad(costs))
    assert both(0.4, jnp.eye(6)[0]) == approx(alone, rel=1e-3)
    total, slope = both(0.4, jnp.ones(6))
    assert np.isposinf(total) and np.isfinite(slope)  # one diverges in its first frame


def test_the_clock_counts_past_the_last_integer_of_float32(trainer, engine):
    start = trainer.trim(CRUISE)
    late = replace(start, values=start.values | {"clock frames": jnp.array(2.0**24)})
    final = simulate(trainer, late, seconds=1, engine=engine).final
    assert int(final["clock frames"]) - int(final["clock excess"]) == 2**24 + 120


@pytest.mark.slow
def test_gradient_memory_grows_as_the_root_of_the_length(c172x):
    start = c172x.trim(CRUISE | HOLDING)

    def mean_cost(params, targets):
        def cost(target):
            inputs = CLIMB | {"ap/altitude_setpoint": target}
            return simulate(
                c172x, start, seconds=60, params=params, inputs=inputs, cost=tracking, engine="scan"
            ).cost

        return jax.vmap(cost)(targets).mean()

    params = c172x.params("fcs/altitude-hold-pid/*")
    compiled = jax.jit(jax.grad(mean_cost)).lower(params, jnp.zeros(1024)).compile()
    # Keeping the carry of every frame would take 1,500 MB.
    assert compiled.memory_analysis().temp_size_in_bytes < 100e6


def test_what_is_not_supported_is_refused_only_when_it_matters(system):
    down = "".join(f"<setting><position>{p}</position><time>1</time></setting>" for p in (0, -1))
    path = system(
        f"""<kinematic name="t/k"><input>t/a</input><traverse>{down}</traverse></kinematic>
        <switch name="ap/rudder_cmd"><test value="t/k">t/flag eq 1</test></switch>"""
    )
    with pytest.warns(jaxsim.ModelWarning, match="reverse them"):
        aircraft = jaxsim.load(path, dynamics="rigid-body")
    start = aircraft.trim(CRUISE)
    assert not simulate(aircraft, start, seconds=1).stopped
    with pytest.raises(jaxsim.ModelError, match="xml:3: a <traverse> whose positions descend"):
        simulate(aircraft, start, seconds=1, inputs={"t/flag": 1}, record=["ap/rudder_cmd"])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"record": ["position/h-sl-fet"]}, jaxsim.ModelError, "nearest are position/h-sl-ft"),
        ({"inputs": {"ap/altitude-hold": 1}}, jaxsim.ModelError, "nearest are ap/altitude_hold"),
        ({"params": {"ap/climb-pid/Kp": 1}}, jaxsim.ModelError, "nearest are ap/climb-pid/kp"),
        ({"cost": lambda p: p["aero/alpha"]}, jaxsim.ModelError, "nearest are aero/alpha-"),
        ({"inputs": {ALTITUDE: 1}}, jaxsim.ModelError, "can't be set"),
        ({"inputs": {"ap/altitude_hold": [1, 1]}}, ValueError, "each of the 120 steps"),
        ({"seconds": 0}, ValueError, "at least one frame"),
        ({"every": 0.1}, ValueError, "whole number"),
        ({"engine": "warp"}, ValueError, "engine is 'warp'"),
        ({"inputs": {"fcs/elevator-demand": 1}}, jaxsim.ModelWarning, "has no effect"),
        ({"params": {"fcs/spoiler-cmd-norm": 1}}, jaxsim.ModelWarning, "nothing reads it"),
    ],
)
def test_mistakes_are_named(options, error, message, trainer):
    with pytest.raises(error, match=message):
        simulate(trainer, trainer.trim(CRUISE), **{"seconds": 1} | options)

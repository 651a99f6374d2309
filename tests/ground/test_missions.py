"""Take-offs, landings and parking in float32, against JSBSim and finite differences."""

import jax
import numpy as np
import pytest

import jaxsim
from tests.ground import missions
from tests.ground.missions import EAST, NORTH, SINK, SPEED, distance

pytestmark = pytest.mark.filterwarnings("ignore::jaxsim.ModelWarning")
ORIGIN = {NORTH: 0.0, EAST: 0.0}
STOCK = pytest.mark.parametrize("name", ["c172x", "737"])


def fly_both(name, mission, seconds):
    settings, start, events = mission(name)
    flight = jaxsim.simulate(missions.load(name), start, seconds=seconds, events=events)
    assert flight.ended
    fdm = missions.in_jsbsim(name, settings, start)
    return flight.events, missions.fly_jsbsim(fdm, events, seconds)


@pytest.mark.slow
@STOCK
def test_the_take_off_distance_is_jsbsims(name):
    ours, theirs = (each["airborne"] for each in fly_both(name, missions.take_off, 60))
    assert distance(ours, theirs) < 0.005 * distance(theirs, ORIGIN)


@pytest.mark.slow_except("737")
@STOCK
def test_a_braked_crosswind_landing_is_jsbsims(name):
    ours, theirs = fly_both(name, missions.landing, 60)
    roll = distance(theirs["stop"], theirs["touch-down"])
    assert ours["touch-down"][SINK] == pytest.approx(theirs["touch-down"][SINK], abs=0.1)
    assert distance(ours["stop"], theirs["stop"]) < 0.005 * roll


@pytest.mark.slow
@STOCK
@pytest.mark.parametrize("elevation", [0.0, 8000.0])
def test_a_parked_aircraft_stays_still(name, elevation):
    settings = missions.brakes(1.0) | missions.throttles(name, 0.2)
    settings |= {"atmosphere/wind-north-fps": -15.0, "atmosphere/wind-east-fps": 10.0}
    start = missions.load(name).trim({"ic/terrain-elevation-ft": elevation} | settings)
    record = [NORTH, EAST, "position/h-agl-ft", "attitude/theta-deg", "velocities/vg-fps"]
    flight = jaxsim.simulate(missions.load(name), start, seconds=120, record=record)
    assert all(np.ptp(flight[each]) < 0.05 for each in record[:4])
    assert flight["velocities/vg-fps"][600:].max() < 0.01


def slope_and_gradients(function, values):
    """Return the trend of a function over some values, and its gradient at each."""
    results, gradients = jax.jit(jax.vmap(jax.value_and_grad(function)))(values)
    return np.polyfit(values, results, 1)[0], np.asarray(gradients)


@pytest.mark.slow
@STOCK
def test_the_gradient_of_the_take_off_distance_follows_the_trend(name):
    _, start, events = missions.take_off(name)
    aircraft = missions.load(name).with_events(events)
    late = jaxsim.simulate(aircraft, start, seconds=60).events["airborne"][SPEED]

    def run(params):
        return jaxsim.simulate(aircraft, start, seconds=60, params=params).events["airborne"][NORTH]

    pounds = {"c172x": 50, "737": 2000}[name]
    for key, values in (
        ("inertia/empty-weight-offset-lbs", np.linspace(-pounds, pounds, 32)),
        ("rotate:threshold", float(late) + np.linspace(0, 2, 32)),
    ):
        trend, gradients = slope_and_gradients(lambda x, key=key: run({key: x}), values)
        assert gradients.mean() == pytest.approx(trend, rel=0.1)


@pytest.mark.slow
@STOCK
def test_the_gradient_of_the_touch_down_point_follows_the_trend(name):
    settings, conditions = missions.approach(name)
    events = missions.landing_events(name)

    def point(gamma):
        start = missions.load(name).trim(conditions | settings | {"ic/gamma-deg": gamma})
        flight = jaxsim.simulate(missions.load(name), start, seconds=20, events=events)
        return flight.events["touch-down"][NORTH]

    trend, gradients = slope_and_gradients(point, np.linspace(-2.03, -1.97, 32))
    assert gradients == pytest.approx(trend, rel=0.1)

"""``PointMass`` against closed forms and SciPy, in all twelve option sets."""

from itertools import product

import jax
import jax.flatten_util
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from jaxsim import PointMass
from tests.compare import approx

KNOT = 1852 / 3600 / 0.3048
MASS = 12.0


@pytest.fixture(
    params=list(product(["metric", "english", "english-kts"], ["NED", "ENU"], [6, 4])),
    ids=lambda options: "-".join(map(str, options)),
)
def block(request, float64):
    units, frame, order = request.param
    return PointMass(mass=MASS, units=units, frame=frame, order=order)


def conventions(block):
    """Gravity, length a second in one unit of speed, and which way the third axis points."""
    return (
        9.80665 if block.units == "metric" else 32.174,
        KNOT if block.units == "english-kts" else 1.0,
        1.0 if block.frame == "ENU" else -1.0,
    )


def fly(block, state, seconds, steps=400, **inputs):
    return jax.lax.fori_loop(0, steps, lambda _, s: block.step(s, seconds / steps, **inputs), state)


def test_steady_turn(block):
    g, unit, up = conventions(block)
    bank, alpha, thrust, seconds = 0.6, 0.1, 30.0, 8.0
    forces = {
        "lift": MASS * g / np.cos(bank) - thrust * np.sin(alpha),
        "drag": thrust * np.cos(alpha),
        "weight": MASS * g,
    }
    start = block.init(airspeed=60.0, altitude=500.0)
    out = block.outputs(fly(block, start, seconds, thrust=thrust, bank=bank, alpha=alpha, **forces))
    rate = g * np.tan(bank) / (60 * unit)
    radius, angle = 60 * unit / rate, rate * seconds
    if block.order == 6:
        expected = [radius * np.sin(angle), radius * (1 - np.cos(angle)), up * 500]
        assert (out.air_heading, out.heading) == approx((angle, angle))
    else:
        expected = [60 * unit * seconds, 0, up * 500]
        assert (out.air_heading, out.heading) == (None, None)
    np.testing.assert_allclose(out.position, expected, atol=1e-7)


@pytest.mark.slow
def test_glide_in_wind(block):
    g, unit, up = conventions(block)
    path, weight, wind = -np.arctan(1 / 12), MASS * g, np.array([-8.0, 5.0, up * 1.5])
    start = block.init(
        airspeed=40.0, altitude=900.0, downrange=7.0, crossrange=-3.0, flight_path=path
    )
    forces = {"lift": weight * np.cos(path), "drag": -weight * np.sin(path), "weight": weight}
    out = block.outputs(fly(block, start, 20.0, wind=wind, **forces), wind=wind)
    air = 40 * np.array([np.cos(path), 0, up * np.sin(path)])
    ground = air + wind
    np.testing.assert_allclose(out.position, [7, -3, up * 900] + 20 * unit * ground, atol=1e-9)
    np.testing.assert_allclose([out.air_velocity, out.velocity], [air, ground], atol=1e-11)
    assert (out.airspeed, out.air_flight_path) == approx((40, path))
    assert out.ground_speed == approx(np.hypot(*ground[:2]))
    assert out.flight_path == approx(np.arcsin(up * ground[2] / np.linalg.norm(ground)))
    if block.order == 6:
        assert out.heading == approx(np.arctan2(ground[1], ground[0]))


@pytest.mark.slow
def test_ballistic_arc_converges_at_fourth_order(block):
    g, unit, up = conventions(block)
    start = block.init(airspeed=70.0, flight_path=0.8)
    exact = [70 * unit * np.cos(0.8) * 5, 0, up * (70 * unit * np.sin(0.8) * 5 - g * 25 / 2)]
    coarse, fine = (
        np.linalg.norm(
            fly(block, start, 5.0, n, lift=0, drag=0, weight=MASS * g).position - np.array(exact)
        )
        for n in (40, 80)
    )
    assert fine < 1e-5
    assert np.log2(coarse / fine) == approx(4, abs=0.2)


def test_agrees_with_newtons_law_in_cartesian_axes(block):
    """SciPy integrates the ground velocity, so the wind's rate has no term of its own there."""
    g, unit, up = conventions(block)
    lift, drag, thrust, alpha = 1.2 * MASS * g, 9.0, 25.0, 0.12
    bank = 0.5 if block.order == 6 else 0.0
    calm, gain = np.array([3.0, 0.0, -1.0]), np.array([0.7, 0.9 * (block.order == 6), 0.4])

    def cartesian(t, y):
        along = y[3:] - unit * (calm + gain * t)
        along /= np.linalg.norm(along)
        side = np.cross([0, 0, 1], along) / np.hypot(*along[:2])
        normal = np.cos(bank) * up * np.cross(along, side) + np.sin(bank) * side
        force = (thrust * np.cos(alpha) - drag) * along + (lift + thrust * np.sin(alpha)) * normal
        return [*y[3:], *(force / MASS - [0, 0, up * g])]

    start = block.init(airspeed=155.0, altitude=300.0, flight_path=0.1)
    initial = [*start.position, *(unit * block.outputs(start, wind=calm).velocity)]
    expected = solve_ivp(cartesian, (0, 6), initial, "DOP853", rtol=1e-12, atol=1e-12).y[:, -1]

    flat, unflatten = jax.flatten_util.ravel_pytree(start)
    forces = {"lift": lift, "drag": drag, "thrust": thrust, "weight": MASS * g, "alpha": alpha}

    @jax.jit
    def rates(t, y):
        found = block.rates(unflatten(y), bank=bank, wind=calm + gain * t, wind_rate=gain, **forces)
        return jax.flatten_util.ravel_pytree(found)[0]

    end = unflatten(solve_ivp(rates, (0, 6), flat, "DOP853", rtol=1e-12, atol=1e-12).y[:, -1])
    out = block.outputs(end, wind=calm + gain * 6)
    np.testing.assert_allclose([*out.position, *(unit * out.velocity)], expected, atol=1e-7)

    gain = np.zeros(3)  # `step` holds its inputs
    expected = solve_ivp(cartesian, (0, 6), initial, "DOP853", rtol=1e-12, atol=1e-12).y[:3, -1]
    end = fly(block, start, 6.0, bank=bank, wind=calm, **forces)
    np.testing.assert_allclose(end.position, expected, atol=1e-7)


def test_the_flight_path_input_resolves_the_weight():
    block = PointMass()
    rates = block.rates(block.init(), lift=0.0, drag=0.0, weight=100.0, flight_path=0.5)
    assert (rates.airspeed, rates.flight_path) == approx(
        (-10 * np.sin(0.5), -10 * np.cos(0.5) / 50)
    )


def test_singular_aircraft_leave_the_batch_and_its_gradient_finite():
    block = PointMass()

    def height(lift, airspeed, flight_path):
        start = block.init(airspeed=airspeed, flight_path=flight_path)
        out = block.outputs(fly(block, start, 2.0, lift=lift, drag=0.0, weight=98.0, bank=0.3))
        return out.position[2] + out.heading + out.flight_path + out.ground_speed

    def total(lift):
        speeds, paths = jnp.array([50.0, 0.0, 50.0, 5.0]), jnp.array([0, 0, np.pi / 2, np.pi / 2])
        return jax.vmap(height, (None, 0, 0))(lift, speeds, paths).sum()

    assert np.isfinite(jax.value_and_grad(total)(20.0)).all()


def test_float32_keeps_a_slow_climb_at_altitude():
    block = PointMass(units="english")
    path = 1e-4  # each step adds a twentieth of float32's spacing at this height
    start = block.init(airspeed=100.0, altitude=30_000.0, flight_path=path)
    end = fly(block, start, 100.0, 10_000, lift=0.0, drag=0.0, weight=0.0)
    assert -end.position[2] == approx(30_001, abs=0.004)


def test_float32_keeps_slow_changes_of_speed_and_heading():
    block = PointMass(mass=1000.0)
    forces = {
        "lift": 9800 / np.cos(0.002),
        "weight": 9800.0,
        "drag": 0.0,
        "thrust": 5.0,
        "bank": 0.002,
    }
    end = fly(block, block.init(airspeed=250.0, heading=3.0), 60.0, 60_000, **forces)
    assert (end.airspeed - 250, end.heading - 3) == approx((0.3, 9.8 * 0.002 * 60 / 250), rel=2e-3)


def test_an_unknown_option_is_named():
    with pytest.raises(ValueError, match="units is 'si'; expected one of"):
        PointMass(units="si")

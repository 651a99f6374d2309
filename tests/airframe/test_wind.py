"""Wind, shear, gusts and turbulence."""

import jax
import numpy as np
import pytest
from scipy import signal

import jaxsim
from tests import oracle, stock
from tests.compare import approx

LEVEL = {"ic/h-sl-ft": 6000.0, "ic/vc-kts": 100.0, "ic/psi-true-deg": 0.0}
NED = ("north", "east", "down")
TOTAL = [f"atmosphere/total-wind-{axis}-fps" for axis in NED]
ROUGH = [f"atmosphere/turb-{axis}-fps" for axis in NED]
SIGMA, MILSPEC = "atmosphere/turbulence/sigma-fps", "atmosphere/turbulence/milspec/"
HELD = {"ap/altitude_hold": 1.0, "ap/heading_hold": 1.0, "ap/airspeed_hold": 1.0}


@pytest.mark.parametrize("frame", [1, 2, 3])
def test_a_cosine_gust_agrees_with_jsbsim(frame, engine):
    gust = {"X-velocity-ft_sec": 1, "Y-velocity-ft_sec": 2, "Z-velocity-ft_sec": -2, "frame": frame}
    gust |= {"magnitude-ft_sec": 12, "startup-duration-sec": 1, "steady-duration-sec": 0.5}
    inputs = {f"atmosphere/cosine-gust/{name}": float(x) for name, x in gust.items()}
    aircraft, conditions = stock.load("trainer"), LEVEL | {"ic/psi-true-deg": 70.0}
    record, trigger = [*TOTAL, "aero/alpha-deg", "aero/beta-deg"], "atmosphere/cosine-gust/start"
    fdm = oracle.trimmed("trainer", conditions)
    fdm[trigger] = 1
    theirs = oracle.run(fdm, inputs, record, 720)
    ours = jaxsim.simulate(
        aircraft,
        aircraft.trim(conditions),
        seconds=6,
        inputs=inputs | {trigger: 1.0},
        record=record,
        engine=engine,
    )
    for name, expected in theirs.items():
        np.testing.assert_allclose(
            ours[name], expected, atol=0.005 * np.ptp(expected), err_msg=name
        )


@pytest.mark.parametrize("dynamics", ["point-mass", "rigid-body"])
def test_shear_follows_the_height(dynamics):
    aircraft = stock.load("trainer", dynamics)
    wind = {"atmosphere/wind-north-fps": 10.0, "atmosphere/shear/exponent": 1 / 7}
    wind |= {"atmosphere/shear/east-fps_ft": 0.05, "ic/roc-fpm": 300.0, "ic/h-sl-ft": 500.0}
    record = ["position/h-sl-ft", *TOTAL[:2]]
    flight = jaxsim.simulate(aircraft, aircraft.trim(LEVEL | wind), seconds=20, record=record)
    height, north, east = (flight[name] for name in record)
    assert height[-1] > 580
    np.testing.assert_allclose(north, 10 * (height / 20) ** (1 / 7), rtol=1e-4)
    np.testing.assert_allclose(east, 0.05 * (height - 500), atol=1e-3)


def in_turbulence(dynamics, settings, conditions, engine, flights=128):
    """North, east and down by flight and time, after it has built up; and the airspeed."""
    aircraft = stock.load("trainer", dynamics)
    setpoints = {"ap/altitude_setpoint": conditions["ic/h-sl-ft"], "ap/airspeed_setpoint": 100.0}
    start = aircraft.trim(conditions | setpoints)

    def fly(key):
        return jaxsim.simulate(
            aircraft,
            start,
            seconds=260,
            inputs=HELD | settings,
            record=[*ROUGH, "velocities/vt-fps"],
            every=6,
            key=key,
            engine=engine,
        )

    found = jax.vmap(fly)(jax.random.split(jax.random.key(0), flights))
    assert not found.status.any()
    return np.array([found[name][:, -4096:] for name in ROUGH]), found["velocities/vt-fps"].mean()


@pytest.mark.slow
@pytest.mark.parametrize(("dynamics", "engine"), [("point-mass", "scan"), ("rigid-body", "fused")])
def test_turbulence_has_drydens_spectrum_and_variance(dynamics, engine):
    sigma, length = 3.0, 600.0
    settings = {SIGMA: sigma, "atmosphere/turbulence/scale-ft": length}
    winds, speed = in_turbulence(dynamics, settings, LEVEL, engine)
    assert winds.var(axis=(1, 2)).tolist() == approx([sigma**2] * 3, rel=0.06)
    assert abs(np.corrcoef(winds.reshape(3, -1)) - np.eye(3)).max() < 0.04

    hertz, found = signal.welch(winds, fs=20, nperseg=2048, detrend=False)
    x = (2 * np.pi * hertz * length / float(speed)) ** 2
    along, across = 2 / (1 + x), (1 + 3 * x) / (1 + x) ** 2
    expected = np.array([along, across, across]) * (2 * sigma**2 * length / float(speed))
    for low in (2, 4, 8, 16, 32, 64, 128):  # octaves, from 0.02 to 2.5 Hz
        ratio = (found.mean(axis=1) / expected)[:, low : 2 * low].mean(axis=1)
        assert ratio.tolist() == approx([1, 1, 1], abs=0.1), low


@pytest.mark.parametrize(
    ("feet", "deviations"),
    [(7500.0, [6.7, 6.7, 6.7]), (600.0, [3 / 0.6708**0.4, 3 / 0.6708**0.4, 3])],
)
def test_a_severity_has_the_standards_intensity(feet, deviations):
    settings = {f"{MILSPEC}severity": 3.0, f"{MILSPEC}windspeed_at_20ft_AGL-fps": 30.0}
    winds, _ = in_turbulence("point-mass", settings, LEVEL | {"ic/h-sl-ft": feet}, "auto")
    assert winds.std(axis=(1, 2)).tolist() == approx(deviations, rel=0.05)

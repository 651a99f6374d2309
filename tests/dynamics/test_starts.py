"""``<initialize>`` files and ``ic/`` conditions against JSBSim."""

import math
import random
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxsim
from jaxsim.airframe.motion import ORIGIN_LATITUDE, ORIGIN_LONGITUDE
from jaxsim.dynamics import quaternion
from jaxsim.dynamics.initial_conditions import RATES, is_rival
from jaxsim.graph.vectors import NED, Axes, Vector
from tests import oracle
from tests.compare import approx

EULER = [f"attitude/{angle}-rad" for angle in ("phi", "theta", "psi")]
WINDS = ["atmosphere/wind-north-fps", "atmosphere/wind-east-fps"]
SIGNALS = ["position/h-sl-ft", "aero/alpha-rad", "aero/beta-rad", *WINDS]
SIGNALS += [f"velocities/{axis}-rad_sec" for axis in "pqr"] + ["velocities/vt-fps"]
# Each set of names is a new problem for `start` to build, so the defaults are always given.
ZEROS = dict.fromkeys(["ic/phi-rad", "ic/beta-deg", "ic/long-gc-rad", *RATES, *WINDS], 0.0)
ZEROS["ic/terrain-elevation-ft"] = 0.0
HEIGHT = {"ic/h-sl-ft": 4000.0}

BODY = """<fdm_config name="body" version="2.0" release="PRODUCTION">
  <metrics><wingarea>1</wingarea><wingspan>1</wingspan><chord>1</chord></metrics>
  <mass_balance><ixx>1</ixx><iyy>1</iyy><izz>1</izz><emptywt>1</emptywt>
    <location name="CG" unit="IN"><x>0</x><y>0</y><z>0</z></location></mass_balance>
  <ground_reactions/><aerodynamics/></fdm_config>"""


@pytest.fixture(scope="module")
def body(tmp_path_factory):
    """An aircraft with no forces, which is quick to load and to start."""
    path = tmp_path_factory.mktemp("body") / "body.xml"
    path.write_text(BODY)
    return jaxsim.load(path, dynamics="rigid-body")


def tags(**values):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())


def vector(tag, frame, x, y, z):
    return f'<{tag} frame="{frame}">{tags(x=x, y=y, z=z)}</{tag}>'


def first(extra="", **values):
    place = {"altitude": 4000, "latitude": 0.8, "longitude": -2, "psi": 3.5}
    return f"<initialize>{tags(**place | values)}\n{extra}</initialize>"


def second(*parts, position=None):
    place = tags(altitudeMSL=5000, latitude=0.8, longitude=-2)
    position = f'<position frame="ECEF">{place}</position>' if position is None else position
    return f'<initialize version="2.0">{position}\n{"".join(parts)}</initialize>'


def written(text, folder):
    (path := folder / "start.xml").write_text(text)
    return path


def ground_velocity(start):
    return [float(start[f"rigid-body/v-{axis}-fps"]) for axis in NED]


def assert_same_start(start, fdm):
    ours = quaternion.to_axes([float(start[f"rigid-body/q{index}"]) for index in range(4)])
    theirs = Axes.turned(*(fdm[name] for name in EULER))
    axes = 1 if abs(theirs.x.z) > 1 - 1e-12 else 3  # a vertical nose has no defined roll or heading
    np.testing.assert_allclose([*map(list, ours)][:axes], [*map(list, theirs)][:axes], atol=1e-6)
    uvw = [fdm[f"velocities/{axis}-fps"] for axis in "uvw"]
    error = math.dist(ours.resolve(Vector(*ground_velocity(start))), uvw)
    assert error < 1e-6 * (1 + math.hypot(*uvw))

    held = dict(start.constants) | dict(start.values)  # a state omits what is at its default
    for slot, name in ((ORIGIN_LATITUDE, "lat-geod"), (ORIGIN_LONGITUDE, "long-gc")):
        assert held.get(slot, 0.0) == approx(fdm[f"position/{name}-rad"], abs=1e-9)
    # At rest, jaxsim reports an airspeed of 0.001 ft/s.
    for name in SIGNALS if fdm["velocities/vt-fps"] > 0.01 else SIGNALS[:-1]:
        assert held.get(name, 0.0) == approx(fdm[name], rel=1e-6, abs=1e-6), name


def assert_file_starts_as_in_jsbsim(body, path):
    fdm = oracle.load(body.model.description.path)
    assert fdm.load_ic(str(path), False)
    fdm.run_ic()
    conditions = ZEROS | (in_file := body.conditions(path, trim=False))
    if "ic/vg-fps" in in_file:  # the sideslip then follows from the wind
        del conditions["ic/beta-deg"]
    assert_same_start(body.start(conditions), fdm)


FRAMES = ("LOCAL", "ECEF", "ECI")
MOVING = vector("orientation", "LOCAL", 0.3, 0.1, 2) + vector("velocity", "BODY", 400, 9, 20)
POINT = (9e6, -1.2e7, 1.456e7)
FILES = {
    "vground": first(vground=90, theta=0.1),
    "vground levels a climb": first(vt=70, gamma=5, vground=90),
    "vground after a climb at rest": first(theta=0.2, gamma=5, vground=90),
    "vground with alpha": first(vground=90, alpha=4, phi=0.4),
    "hwind": first(vt=90, hwind=12),
    "xwind": first(vt=90, xwind=12, beta=3),
    "hwind replaces a part of vwind": first(vt=90, vwind=15, winddir=70, hwind=0),
    "negative vwind": first(vt=90, vwind=-15, winddir=70),
    "wind at rest": first(hwind=20, xwind=-5),
    "angles at rest": first(theta=0.2, beta=0, hwind=20),
    "negative speed": first(vt=-90, theta=0.1),
    "pitch past the vertical": first(vt=90, theta=2, hwind=9),
    "alpha while flying backwards": first(vnorth=100, veast=20, alpha=5),
    "targetNlf": first(vt=90, targetNlf=2),
    "radius": second(
        MOVING, position=f'<position frame="ECEF">{tags(radius=2.093e7, latitude=0.9)}</position>'
    ),
    "ECEF position": second(MOVING, position=vector("position", "ECEF", *POINT)),
    **{
        tag: second(MOVING, tags(**{tag: 0.7}), position=vector("position", "eci", *POINT))
        for tag in ("earth_position_angle", "planet_position_angle")
    },
    "Earth's rotation": second(MOVING, tags(planet_rotation_rate=7.292115e-5)),
    "vertical nose": second(
        vector("orientation", "ECEF", 0.4, 0, 0),
        vector("velocity", "LOCAL", 30, 40, -50),
        position=vector("position", "ECEF", 2.093e7, 0, 0),
    ),
    **{
        f"{frame} motion": second(
            vector("orientation", frame, 0.3, -0.2, 1),
            vector("velocity", frame, 300, -200, 100),
            vector("attitude_rate", frame, 0.1, 0.2, -0.3),
        )
        for frame in FRAMES
    },
    "no rate in ECI": second(MOVING, vector("attitude_rate", "ECI", 0, 0, 0)),
}


@pytest.mark.parametrize("name", FILES)
def test_each_element_means_what_it_does_in_jsbsim(name, body, tmp_path, float64):
    assert_file_starts_as_in_jsbsim(body, written(FILES[name], tmp_path))


def random_file(seed):
    draw = random.Random(seed)

    def some(chance, **ranges):
        return {tag: draw.uniform(*r) for tag, r in ranges.items() if draw.random() < chance}

    def within(tag, frames, size):
        parts = (draw.uniform(-size, size) for _ in "xyz")
        return vector(tag, draw.choice(frames), *parts) if draw.random() < 0.85 else ""

    kind = draw.choice(["", ' type="geodetic"'])
    place = f'<latitude unit="DEG"{kind}>{draw.uniform(-85, 85)}</latitude>'
    place += tags(**some(0.8, longitude=(-3, 3)))
    elevation, height = tags(**some(0.5, elevation=(0, 900))), draw.uniform(1000, 40_000)
    if draw.random() < 0.6:
        values = {draw.choice(["altitude", "altitudeAGL", "altitudeMSL"]): height}
        heading = draw.uniform(-3, 6)
        values |= {"psi": heading, "ubody": draw.uniform(150, 400)}
        if draw.random() < 0.3:
            course = heading + draw.uniform(-0.3, 0.3)
            values |= {"vnorth": 200 * math.cos(course), "veast": 200 * math.sin(course)}
        values |= some(0.5, phi=(-1, 1), theta=(-0.3, 0.3))
        values |= some(0.3, vbody=(-20, 20), wbody=(-20, 20), vdown=(-20, 20), roc=(-30, 30))
        values |= some(0.2, vc=(80, 300), vt=(80, 300), mach=(0.2, 1.5), vground=(80, 300))
        values |= some(0.3, gamma=(-20, 20), alpha=(-5, 15), beta=(-9, 9), winddir=(0, 360))
        values |= some(0.3, vwind=(0, 30), hwind=(-30, 30), xwind=(-30, 30))
        shuffled = dict(draw.sample(list(values.items()), len(values)))
        return f"<initialize>{place}{elevation}{tags(**shuffled)}</initialize>"
    heights = {"altitudeAGL": height, "altitudeMSL": height, "radius": height + 2.0926e7}
    place += tags(**dict([draw.choice(list(heights.items()))]))
    position = f'<position frame="ECEF">{place}</position>'
    if draw.random() < 0.5:
        point = Axes.turned(0.0, draw.uniform(-1.4, 1.4), draw.uniform(-3, 3)).x * heights["radius"]
        position = vector("position", draw.choice(FRAMES[1:]), *point)
    return second(
        elevation + tags(**some(0.5, earth_position_angle=(-3, 3))),
        within("orientation", FRAMES, 3),
        within("velocity", ("BODY", *FRAMES), 500),
        within("attitude_rate", ("BODY", *FRAMES), 0.5),
        position=position,
    )


@pytest.mark.filterwarnings("ignore:.*an ECI <velocity> is not rotated")
@settings(max_examples=settings.default.max_examples * 3)
@given(st.integers(0, 2**32))
def test_a_random_file_starts_as_in_jsbsim(body, tmp_path, float64, seed):
    assert_file_starts_as_in_jsbsim(body, written(random_file(seed), tmp_path))


def test_every_stock_file_is_read(body):
    paths = [p for p in oracle.STOCK.glob("aircraft/*/*.xml") if b"<initialize" in p.read_bytes()]
    assert len(paths) > 50
    with warnings.catch_warnings(action="ignore", category=jaxsim.ModelWarning):
        for path in paths:
            assert np.isfinite(list(body.conditions(path).values())).all(), path


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (first("<vgrund>5</vgrund>"), ":2: <vgrund> has no effect.*did you mean <vground>"),
        (first("<p>0</p>"), ":2: <p> has no effect in <initialize>; it takes <alpha>"),
        (first("<psi>1</psi>"), ":2: only the first <psi>"),
        (first("<altitudeMSL>9</altitudeMSL>"), ":2: <altitudeMSL> has no effect beside"),
        (second("<vc>80</vc>"), ":2: <vc> has no effect in <initialize>"),
        (second(vector("attitude_rate", "", 1, 0, 0)), ":2: an <attitude_rate> with no frame"),
        (
            second(tags(earth_position_angle=1), vector("velocity", "ECI", 1, 0, 0)),
            ":2: as in JSBSim, an ECI <velocity> is not rotated",
        ),
    ],
    ids=range(7),
)
def test_what_jsbsim_ignores_gives_a_warning(text, message, body, tmp_path):
    with pytest.warns(jaxsim.ModelWarning, match=f"start.xml{message}"):
        body.conditions(written(text, tmp_path))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<system/>", ":1: expected <initialize>, found <system>"),
        ('<initialize version="3"/>', ":1: the version of <initialize> is 3"),
        (first(latitude=47), ':1: the <latitude> 47 RAD is beyond ±90°.*give unit="DEG"'),
        (first(vt=90, roc=900), ": no flight has this speed"),
        (first(vt=90, gamma=80, beta=40), ": no flight has this speed"),
        (second(tags(planet_rotation_rate=0)), ":2: <planet_rotation_rate> is supported only"),
        (second(position=""), ":1: <initialize> needs a <position>"),
        (second(position='<position frame="ECEF"/>'), ":1: <position> needs an <altitudeMSL>"),
        (second(vector("velocity", "NED", 1, 0, 0)), ":2: the frame of <velocity> is 'NED'"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_refused_by_name(text, message, body, tmp_path):
    with pytest.raises(jaxsim.ModelError, match=f"start.xml{message}"):
        body.conditions(written(text, tmp_path))


def test_zero_rates_in_another_frame_are_not_given_to_trim(body, tmp_path):
    assert body.conditions(written(FILES["no rate in ECI"], tmp_path)).keys().isdisjoint(RATES)


ATTITUDE = {"ic/phi-deg": 20, "ic/theta-deg": 4, "ic/psi-true-deg": 110}
LOCAL = {"ic/vn-fps": -60, "ic/ve-fps": 140, "ic/vd-fps": -8}
WIND = {"ic/vw-mag-fps": 20, "ic/vw-dir-deg": 200}


@pytest.mark.parametrize(
    "conditions",
    [
        ATTITUDE | LOCAL | WIND,
        ATTITUDE | LOCAL | {"ic/alpha-deg": 6},
        ATTITUDE | LOCAL | {"ic/beta-deg": 3},
        ATTITUDE | {"ic/vg-kts": 90} | WIND,
        {"ic/vg-fps": 150, "ic/vd-fps": 9, "ic/vw-mag-fps": 20, "ic/targetNlf": 1},
        {"ic/vd-fps": 50},
    ],
    ids=range(6),
)
def test_conditions_over_the_ground_start_as_in_jsbsim(conditions, body, float64):
    fdm = oracle.load(body.model.description.path)
    for name, value in (HEIGHT | conditions).items():
        fdm[name] = value
    fdm.run_ic()
    assert_same_start(body.start(dict(reversed((HEIGHT | conditions).items()))), fdm)


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        (LOCAL | {"ic/phi-deg": 20}, [-60, 140, -8]),
        ({"ic/vg-fps": 150, "ic/psi-true-deg": 90, "ic/roc-fpm": 300}, [0, 150, -5]),
    ],
)
def test_trim_keeps_the_velocity_over_the_ground_in_a_wind(conditions, expected, float64):
    start = jaxsim.load("trainer", dynamics="rigid-body").trim(HEIGHT | WIND | conditions)
    assert ground_velocity(start) == approx(expected, abs=1e-9)
    assert start["aero/beta-rad"] == approx(0, abs=1e-9)


@pytest.mark.parametrize("how", ["trim", "start"])
def test_a_point_mass_turns_into_the_wind(how, trainer, float64):
    start = getattr(trainer, how)(HEIGHT | WIND | LOCAL | {"ic/psi-true-deg": 110})
    path, heading = (float(start[f"point-mass/{name}-rad"]) for name in ("flight-path", "heading"))
    air = Axes.turned(0.0, path, heading).x * float(start["velocities/vt-fps"])
    assert list(air + Vector(*(float(start[n]) for n in WINDS))) == approx(list(LOCAL.values()))


def test_a_descent_over_the_ground_goes_with_an_airspeed(body):
    sinking = {"ic/vt-fps": 150, "ic/vd-fps": 9, "atmosphere/wind-down-fps": 4}
    assert ground_velocity(body.start(HEIGHT | sinking))[2] == approx(9, rel=1e-5)


def test_conditions_over_the_ground_work_under_vmap_and_grad(body):
    def airspeed(north, wind):
        conditions = {"ic/vn-fps": north, "ic/vw-mag-fps": wind, "ic/vw-dir-deg": 180.0}
        return body.start(HEIGHT | conditions)["velocities/vt-fps"]

    gradients = jax.jit(jax.vmap(jax.grad(airspeed, (0, 1))))
    np.testing.assert_allclose(gradients(jnp.array([90.0, 150]), jnp.array([0.0, 20])), 1, 1e-5)


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"ic/vn-fps": 9, "ic/vc-kts": 90}, "ic/vn-fps and ic/vc-kts both give the velocity"),
        ({"ic/vn-fps": 9, "ic/vg-kts": 90}, "ic/vn-fps and ic/vg-kts both give the velocity"),
        ({"ic/vd-fps": 9, "ic/u-fps": 90}, "ic/u-fps and ic/vd-fps both give the velocity"),
        ({"ic/vg-fps": 9, "ic/vg-kts": 90}, "both give the ground speed"),
        (LOCAL | {"ic/gamma-deg": 3}, "ic/gamma-deg and ic/vd-fps both give the climb"),
        (LOCAL | WIND | {WINDS[1]: 3}, "and atmosphere/wind-east-fps both give the wind"),
        (LOCAL | {"ic/vw-dir-deg": 3}, "ic/vw-dir-deg has no effect without ic/vw-mag-fps"),
        (LOCAL | {"ic/targetNlf": 2}, "ic/targetNlf is 2; only 1 is supported"),
    ],
)
def test_conflicting_conditions_are_named(conditions, message, body):
    with pytest.raises(jaxsim.ModelError, match=message):
        body.start(HEIGHT | conditions)


def test_a_scenarios_conditions_replace_their_rivals_in_a_file():
    assert is_rival("ic/vc-kts", "ic/vn-fps")
    assert is_rival(WINDS[0], "ic/vw-mag-fps")
    assert not is_rival("ic/vn-fps", "ic/ve-fps")
    assert not is_rival(*WINDS)


def test_an_idling_engine_runs_after_an_untrimmed_start_at_any_speed(trainer):
    """A propeller at rest is always in balance, but a start must find the engine's idle."""
    knots, rpm = np.linspace(50, 130, 9), "propulsion/engine/propeller-rpm"
    starts = [trainer.start({"ic/h-sl-ft": 8000.0, "ic/vc-kts": x}) for x in knots]
    found = [float(jaxsim.Case(trainer, start, 1.0).at_rest([rpm])[rpm]) for start in starts]
    assert min(found) > 600
    assert found[5] == pytest.approx(716, abs=3)  # JSBSim settles at 715 rpm at 97 kt


def test_a_constant_speed_propeller_idles_where_its_governor_begins_to_act():
    aircraft, rpm = jaxsim.load("c310"), "propulsion/engine/propeller-rpm"
    starts = [aircraft.start({"ic/h-sl-ft": 8000.0, "ic/vc-kts": x}) for x in (82.0, 90.0)]
    for start in starts:
        flight = jaxsim.simulate(aircraft, start, seconds=0.2, record=[rpm])
        assert flight[rpm].min() > 600 and np.ptp(flight[rpm]) < 5

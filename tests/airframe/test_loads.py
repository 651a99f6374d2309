"""Atmosphere, air data, mass, engines and aerodynamics, on states from JSBSim's own manoeuvres."""

import shutil

import numpy as np
import pytest

import jaxsim
from jaxsim.airframe.atmosphere import standard_air
from jaxsim.airframe.pitot import calibrated_speed, true_speed
from jaxsim.loading import locate
from tests import oracle, stock
from tests.airframe.shadow import Shadow
from tests.compare import approx

pytestmark = pytest.mark.filterwarnings("ignore::jaxsim.ModelWarning")

STICK = {"fcs/elevator-cmd-norm": -0.2, "fcs/aileron-cmd-norm": 0.2, "fcs/rudder-cmd-norm": 0.3}
TOTALS = [f"forces/fb{x}-total-lbs" for x in "xyz"] + [f"moments/{x}-total-lbsft" for x in "lmn"]


def assert_shadows(aircraft, fdm, inputs, frames=12, tolerance=1e-6):
    found = Shadow(aircraft, fdm).differences(inputs, frames)
    assert found.keys() >= set(TOTALS)
    assert not {name: share for name, share in found.items() if not share < tolerance}


@pytest.mark.parametrize("name", stock.TRIMS)
def test_every_property_agrees_with_jsbsim_in_a_manoeuvre(name):
    fdm = oracle.trimmed(name, stock.cruise(name))
    oracle.run(fdm, STICK, [], 120)
    assert_shadows(stock.load(name), fdm, stock.on_each_engine(name, throttle=0.4))


@pytest.mark.parametrize(
    "settings",
    [
        {"fcs/flap-cmd-norm": 0.5},
        {"fcs/mixture-cmd-norm": 0.75},
        {"fcs/mixture-cmd-norm": 0.3},
        {"fcs/mixture-cmd-norm": 0.0},
        {"atmosphere/delta-T": 30},
        {"atmosphere/wind-north-fps": 20, "atmosphere/gust-down-fps": 5},
        {"position/terrain-elevation-asl-ft": 3980},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_settings_act_as_in_jsbsim(settings):
    fdm = oracle.trimmed("c172r", stock.cruise("c172r"))
    oracle.run(fdm, STICK | {"inertia/pointmass-weight-lbs[1]": 20}, [], 60)
    assert_shadows(stock.load("c172r"), fdm, settings)


@pytest.mark.parametrize("frame", ["BODY", "LOCAL", "WIND", "INERTIAL"])
def test_external_loads_and_forces_at_the_cg_agree_with_jsbsim(frame, tmp_path):
    direction = "<direction><x>1</x><y>-2</y><z>0.5</z></direction>"
    loads = f"""<external_reactions>
      <force name="tug" frame="{frame}">{direction}
        <location unit="IN"><x>10</x><y>20</y><z>30</z></location>
        <function><product><p>aero/qbar-psf</p><v>3</v></product></function></force>
      <moment name="twist" frame="{frame}">{direction}</moment></external_reactions>"""
    at_cg = '<function name="aero/extra" apply_at_cg="true"><v>80</v></function>'
    path = shutil.copytree(locate("trainer").parent, tmp_path / "trainer") / "trainer.xml"
    text = path.read_text().replace("</fdm_config>", f"{loads}</fdm_config>")
    path.write_text(text.replace('<axis name="LIFT">', f'<axis name="LIFT">{at_cg}'))
    fdm = oracle.trimmed(path, {"ic/lat-geod-deg": 40, "ic/h-sl-ft": 4000, "ic/vc-kts": 90})
    oracle.run(fdm, STICK | {"external_reactions/twist/magnitude-lbsft": 150}, [], 60)
    assert fdm["aero/extra"] == 80
    assert np.hypot(fdm["forces/fby-external-lbs"], fdm["forces/fbx-external-lbs"]) > 10
    assert_shadows(jaxsim.load(path, dynamics="rigid-body"), fdm, {})


@pytest.mark.parametrize(
    "feet", [-500, 0, 4000, 36_500, 70_000, 120_000, 160_000, 200_000, 260_000]
)
@pytest.mark.parametrize(("mach", "warmer"), [(0.05, 0.0), (0.8, 0.0), (0.8, 25.0), (2.5, 0.0)])
def test_atmosphere_and_calibrated_speed_agree_with_jsbsim(feet, mach, warmer):
    fdm = oracle.load("trainer")
    fdm["atmosphere/delta-T"] = warmer
    fdm["ic/terrain-elevation-ft"], fdm["ic/h-sl-ft"], fdm["ic/mach"] = -1000, feet, mach
    fdm.run_ic()
    air = standard_air(float(feet), warmer)
    found = [
        air.temperature,
        air.pressure,
        air.density,
        air.sound_speed,
        calibrated_speed(mach, air),
    ]
    names = ["atmosphere/T-R", "atmosphere/P-psf", "atmosphere/rho-slugs_ft3", "atmosphere/a-fps"]
    assert found == approx([fdm[n] for n in (*names, "velocities/vc-fps")], rel=1e-7)
    assert true_speed(found[-1], air) == approx(fdm["velocities/vt-fps"], rel=1e-4)

"""FMPy accepts an exported FMU, and flies it as jaxsim does."""

import subprocess
import zipfile
from pathlib import Path

import fmpy
import numpy as np
import pytest
from fmpy.fmi1 import FMICallException
from fmpy.fmi2 import FMU2Slave
from fmpy.validation import validate_fmu

import jaxsim
from jaxsim.export import export_fmu
from tests import oracle
from tests.controls.samples import A, each
from tests.export.test_controllers import CRUISE, STICK, TARGET, recurrent

pytestmark = pytest.mark.slow
DT = 1 / 120
SUMMING = """<system name="s"><property>t/a</property><channel name="c">
    <pure_gain name="t/scaled"><input>t/a</input><gain>2</gain></pure_gain>
    <summer name="t/sum"><input>t/scaled</input><input>t/sum</input></summer>
    <sensor name="t/noisy"><input>t/a</input><noise variation="ABSOLUTE">1</noise></sensor>
    </channel></system>"""


class Instance:
    """One running instance of a unit, whose Real variables are items."""

    def __init__(self, folder, start=0.0, seed=0):
        description = fmpy.read_model_description(folder)
        self.ids = {x.name: [x.valueReference] for x in description.modelVariables}
        identifier = description.coSimulation.modelIdentifier
        self.fmu = FMU2Slave(
            guid=description.guid, unzipDirectory=folder, modelIdentifier=identifier
        )
        self.fmu.instantiate()
        self.fmu.setInteger(self.ids["noise seed"], [seed])
        self.begin(start)

    def begin(self, start):
        self.time = start
        self.fmu.setupExperiment(startTime=start)
        self.fmu.enterInitializationMode()
        self.fmu.exitInitializationMode()

    def __getitem__(self, name):
        return self.fmu.getReal(self.ids[name])[0]

    def __setitem__(self, name, value):
        self.fmu.setReal(self.ids[name], [value])

    def step(self, frames, value):
        self["t/a"] = value
        self.fmu.doStep(self.time, frames * DT)
        self.time += frames * DT
        return self["t/sum"]


@pytest.fixture(scope="module")
def summing(tmp_path_factory):
    """The folder of an unpacked unit that adds twice its input to a sum in every frame."""
    folder = tmp_path_factory.mktemp("summing")
    (folder / "summing.xml").write_text(SUMMING)
    path = export_fmu(jaxsim.load_controls(folder / "summing.xml"), folder)
    assert validate_fmu(str(path)) == []
    return fmpy.extract(path, folder / "unit")


def test_an_aircraft_flies_as_in_jaxsim_and_reports_its_stop(trainer, tmp_path, float64):
    conditions, inputs = CRUISE | {"ic/h-sl-ft": 300.0}, {STICK[0]: 0.5}
    path = str(export_fmu(trainer, tmp_path, conditions=conditions))
    assert validate_fmu(path) == []
    messages = []
    ours = fmpy.simulate_fmu(
        path,
        stop_time=20,
        output_interval=12 * DT,
        start_values=inputs,
        logger=lambda *arguments: messages.append(arguments[-1]),
    )
    names = [name for name in ours.dtype.names if "/" in name]
    flight = jaxsim.simulate(
        trainer, trainer.trim(conditions), seconds=20, inputs=inputs, record=names, engine="scan"
    )
    last = round(float(flight.stop_time) / DT) - 1
    frames = np.array([*range(11, last, 12), last])
    oracle.assert_agree(ours[1:], {name: np.asarray(flight[name])[frames] for name in names})
    assert ours["position/h-sl-ft"][0] == pytest.approx(300)
    assert ours["time"][-1] == pytest.approx(float(flight.stop_time))
    assert ours["flight status"][-2:].tolist() == [0, jaxsim.Status.GROUND]
    assert messages[-1].endswith(b"GROUND")


def test_a_policy_flies_within_the_unit(trainer, tmp_path, float64):
    options = {"controller": recurrent(), "controller_every": 4}
    options["record"] = [*STICK, "position/h-sl-ft"]
    path = str(export_fmu(trainer, tmp_path / "a.fmu", conditions=CRUISE, **options))
    assert validate_fmu(path) == []
    inputs = {TARGET: 4100.0}
    ours = fmpy.simulate_fmu(path, stop_time=3, output_interval=DT, start_values=inputs)
    flight = jaxsim.simulate(
        trainer, trainer.trim(CRUISE), seconds=3, inputs=inputs, engine="scan", **options
    )
    oracle.assert_agree(ours[1:], flight.records)


def test_a_frame_takes_the_inputs_at_its_start_and_shows_its_outputs_at_its_end(summing):
    unit = Instance(summing, start=1000.0)
    steps = [(0.5, 1), (0.25, 99), (0.25, 99), (0, 99), (2.5, 10), (0.75, 100), (0.75, 99)]
    assert [unit.step(*step) for step in steps] == [0, 0, 2, 2, 42, 62, 262]
    assert [unit.step(1 / 3, 1) for _ in range(3000)][-1] == 2262


def test_instances_keep_their_own_parameters_seeds_and_states(summing):
    first, second, third = (Instance(summing, seed=seed) for seed in (0, 0, 1))
    second["t/scaled/gain"] = 5
    assert [unit.step(3, 1) for unit in (first, second, third)] == [6, 15, 6]
    assert first["t/noisy"] == second["t/noisy"] != third["t/noisy"]
    second.fmu.reset()
    second.begin(0.0)
    assert second.step(1, 1) == 2


def test_a_state_from_the_middle_of_a_frame_is_restored_in_any_instance(summing):
    unit, other = Instance(summing), Instance(summing)
    unit.step(1.5, 1)
    saved, time = unit.fmu.getFMUstate(), unit.time
    serialised = unit.fmu.serializeFMUstate(saved)
    expected = unit.step(1.5, 10), unit["t/noisy"]
    for instance, state in ((unit, saved), (other, other.fmu.deSerializeFMUstate(serialised))):
        instance.fmu.setFMUstate(state)
        instance.fmu.freeFMUstate(state)
        instance.time = time
        assert (instance.step(1.5, 10), instance["t/noisy"]) == expected
    with pytest.raises(FMICallException):
        other.fmu.deSerializeFMUstate(bytes(len(serialised)))


def test_a_wrong_call_is_an_error(summing):
    for call in (
        lambda unit: unit.fmu.doStep(0.0, -DT),
        lambda unit: unit.fmu.doStep(1.0, DT),
        lambda unit: unit.fmu.getReal([1000]),
        lambda unit: unit.fmu.setReal(unit.ids["t/sum"], [1.0]),
        lambda unit: unit.fmu.setInteger(unit.ids["noise seed"], [1]),
        lambda unit: unit.fmu.enterInitializationMode(),
    ):
        unit = Instance(summing)
        with pytest.raises(FMICallException):
            call(unit)


def test_the_listed_sources_build_strictly(summing, tmp_path):
    files = fmpy.read_model_description(summing).buildConfigurations[0].sourceFileSets[0]
    flags = ["-std=c99", "-Wall", "-Werror", "-pedantic", "-shared", "-fPIC"]
    command = ["cc", *flags, "-DFMI2_FUNCTION_PREFIX=mine_", *files.sourceFiles, "-lm"]
    subprocess.run([*command, "-o", tmp_path / "a"], cwd=Path(summing, "sources"), check=True)
    assert b"mine_fmi2DoStep" in (tmp_path / "a").read_bytes()


def test_a_models_text_stays_text_and_a_recorded_input_has_its_own_name(system, tmp_path):
    path = system(each("summer", A)).rename(tmp_path / '9 "<a>&\x01 %s.xml')
    unit = str(export_fmu(jaxsim.load_controls(path), tmp_path / "a.fmu", record=["t/a"]))
    assert validate_fmu(unit) == []
    assert fmpy.read_model_description(unit).modelName == '9 "<a>&_ %s'
    assert fmpy.simulate_fmu(unit, stop_time=DT, start_values={"t/a": 3})["t/a#output"][-1] == 3


def test_the_command_keeps_a_users_file_and_needs_a_compiler(system, jaxsim_command, monkeypatch):
    command = ("export", system(each("summer", A)), "--fmu", "-o")
    Path("mine.fmu").write_text("mine")
    assert "not as jaxsim left it" in jaxsim_command(*command, "mine.fmu", code=2).err
    assert Path("mine.fmu").read_text() == "mine"
    jaxsim_command(*command, "mine.fmu", "--force")
    assert zipfile.is_zipfile("mine.fmu")
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "no-such-compiler" in jaxsim_command(*command, "units", code=2).err
    assert not Path("units").exists()

"""Memory slots, parameter keys, status codes and graph nodes."""

import jax
import numpy as np
import pytest

import jaxsim
from jaxsim.core.frame import Frame
from jaxsim.core.layout import UndeclaredSlotError
from jaxsim.core.memory import Memory
from jaxsim.core.parameter_keys import ParameterKey
from jaxsim.core.status import Status, is_trim_failure
from jaxsim.graph.nodes import Input
from jaxsim.graph.ops import where
from jaxsim.graph.program import Program


@pytest.mark.parametrize("before", [lambda name: None, Input], ids=["defaults", "inputs"])
def test_a_misspelt_slot_raises(trainer, before):
    frame = Frame(trainer.model.layout, before)
    memory = Memory(frame, "ap/climb-pid")
    memory["integral"] = 2.0
    assert memory["integral"] == 2.0
    with pytest.raises(UndeclaredSlotError, match=r"no memory slot 'integal'.* integral"):
        memory["integal"]
    with pytest.raises(UndeclaredSlotError):
        memory["integal"] = 1.0
    with pytest.raises(UndeclaredSlotError):
        Memory(frame, "ap/clim-pid")["integral"]


@pytest.mark.parametrize(
    ("key", "parts"),
    [
        ("fcs/pid/kp", ("fcs/pid", "kp", False)),
        ("fcs/name#2/gain#setting", ("fcs/name#2", "gain", False)),
        ("fcs/name:threshold#2", ("fcs/name", "threshold", True)),
        ("a/b:table#2(-0.5,1e+04)", ("a/b", "table", True, "a/b:table#2", (-0.5, 1e4))),
    ],
)
def test_a_key_comes_apart(key, parts):
    assert ParameterKey.parse(key) == ParameterKey(*parts)


def test_every_key_of_a_stock_aircraft_names_its_owner(c172x):
    labels = {component.label for component in c172x.model.description.components}
    owners = {ParameterKey.parse(key).owner for key in c172x.params("*:*")}
    assert len(owners) > 30
    assert owners <= labels | set(c172x.properties)


def test_a_status_knows_whether_it_is_a_failed_trim():
    expected = [status.name.startswith("TRIM_") for status in Status]
    assert [status.is_trim_failure for status in Status] == expected
    assert jax.jit(is_trim_failure)(np.array(list(Status), float)).tolist() == expected
    assert jaxsim.Status is Status


@pytest.mark.parametrize("run", [Program.__call__, Program.eager])
def test_nodes_compare_as_arrays_do(run):
    x = Input("x")
    program = Program.of(
        {
            "equal": where(x == 0.0, 1.0, 2.0),
            "unequal": where(x != 0.0, 1.0, 2.0),
            "flag": where(where(x < 0.0, True, x > 1.0), 1.0, 2.0),
            "flag or value": where(x < 0.0, True, x),
        }
    )
    for value, expected in ((0.0, [1, 2, 2, 0]), (-3.0, [2, 1, 1, 1]), (3.0, [2, 1, 1, 3])):
        assert [float(y) for y in run(program, {"x": np.float32(value)}).values()] == expected
    with pytest.raises(TypeError, match="where"):
        bool(x == 0.0)

"""The evaluation of ``<function>`` elements, for both the controls and the aerodynamics."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import repeat

from jaxsim.controls.operators import RULES
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.memory import Memory
from jaxsim.core.slots import cell_slot
from jaxsim.graph.lookup import interpolate_with
from jaxsim.graph.nodes import Refusal, Value, is_exactly
from jaxsim.graph.ops import times, where
from jaxsim.parsers import expressions as f
from jaxsim.parsers.errors import ModelError, Source
from jaxsim.parsers.grids import Table


def evaluate(
    expression: f.Expression, frame: Frame, finite: bool = False, argument: Value = None
) -> Value:
    """Return the value of an expression. ``argument`` is the argument of a template function.

    ``finite`` promises that no factor is inf or NaN, so a constant zero eliminates its product.
    """
    match expression:
        case f.Operation(name, operands):
            rule = times if finite and name == "product" else RULES[name]
            return rule(*[evaluate(operand, frame, finite, argument) for operand in operands])
        case Table(axes, grid):
            cells = ((i, frame.visible(cell_slot(key))) for key, i in expression.cells.items())
            given = {index: value for index, value in cells if value is not None}
            return interpolate_with(given, grid, *map(frame.param, axes))
        case f.Random(stream, gaussian, offset, scale):
            return offset + scale * frame.random(stream, gaussian)
        case f.Argument():
            return argument
        case f.Applied(template, ref):
            return evaluate(template.body, frame, finite, frame.param(ref))
        case f.Copied(body, target):
            value = evaluate(body, frame, finite)
            if expression not in frame.layout.idle_copies:
                frame.output(target, value)
            return value
        case f.Unsupported():
            return refuse(expression)
    return frame.param(expression)


def declare_functions(functions: Iterable[f.Function], layout: Layout) -> None:
    """Declare the slots in which ``latch`` keeps these functions' values."""
    for function in functions:
        if function.name:
            layout.declare_memory(function.name, ("latched", "is-latched"))


def latch(
    functions: Iterable[f.Function],
    frame: Frame,
    finite: bool = False,
    factors: Iterable[Value] = repeat(1.0),
) -> list[Value]:
    """Evaluate each function in turn, and store its value for later reads of its name."""
    values = []
    for function, factor in zip(functions, factors, strict=False):
        with bounded_nesting(function.source):
            values.append(evaluate(function.expression, frame, finite) * factor)
        if function.name:
            memory = Memory(frame, function.name)
            memory["latched"], memory["is-latched"] = values[-1], 1.0
    return values


def latched_value(function: f.Function, frame: Frame) -> Value:
    """Return a function's stored value. Until it has one, evaluate it at each read, like JSBSim."""
    memory = Memory(frame, str(function.name))
    if is_exactly(memory["is-latched"], 1.0):
        return memory["latched"]
    is_latched, fresh = memory["is-latched"] > 0.0, frame.branch()
    value = evaluate(function.expression, fresh)
    frame.merge(memory["is-latched"] <= 0.0, fresh)
    return where(is_latched, memory["latched"], value)


def refuse(unsupported: f.Unsupported) -> Refusal:
    cause = f"{unsupported.what} is not supported, and the result depends on it"
    return Refusal(lambda: ModelError(cause, unsupported.source))


@contextmanager
def bounded_nesting(source: Source) -> Iterator[None]:
    """Turn a ``RecursionError`` into a ``ModelError`` at ``source``."""
    try:
        yield
    except RecursionError:
        cause = "this element reads too long a chain of named functions; make some into components"
        raise ModelError(cause, source) from None

"""The properties that loading a control system creates, in the order that JSBSim creates them."""

from collections.abc import Callable, Iterable
from functools import partial

from jaxsim.controls.built_ins import declare_built_ins, initial_values, set_flag
from jaxsim.controls.delay import LINE, line_length
from jaxsim.controls.functions import declare_functions, evaluate, latched_value
from jaxsim.controls.pid import INTEGRAL
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.memory import Memory
from jaxsim.core.slots import slot_name
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import indicator
from jaxsim.parsers import components as c
from jaxsim.parsers.description import Description
from jaxsim.parsers.document import Ref
from jaxsim.parsers.errors import Diagnostic, Source
from jaxsim.parsers.expressions import Copied, Expression, Function
from jaxsim.parsers.names import branches
from jaxsim.parsers.sections import Declaration


def declare_properties(model: Description, layout: Layout) -> None:
    """Add the properties of a model's controls, and its named functions, to ``layout``."""
    _PropertyTree(model, layout)


class _PropertyTree:
    """A model of JSBSim's loader, whose behaviour depends on whether a property exists yet."""

    def __init__(self, model: Description, layout: Layout) -> None:
        self.layout = layout
        declare_built_ins(model.equipment, layout)
        self._initial = initial_values(model.equipment)
        self._existing: set[str] = set()
        self._early_copies: list[Copied] = []
        for name in (*layout.defaults, *layout.derived, *layout.conversions, *self._initial):
            if name not in layout.created_on_demand:
                self._mark_existing(name)
        # The host creates its properties before the model loads, so its values take precedence.
        self._from_host = model.host_values.keys() - self._existing - layout.read_only
        for name in sorted(self._from_host):
            self._mark_existing(name)
            layout.defaults[name] = model.host_values[name]
        layout.defaults |= model.host_settings
        for name, expression in model.definitions.items():
            layout.derived[name] = partial(evaluate, expression)

        self._declare(model.equipment.early_declarations)
        for engine in model.airframe.engines if model.airframe else ():
            self._declare(engine.declarations)
        for section in model.sections:
            self._declare(section.declarations)
            self._add_functions(section.pre_functions)
            for channel in section.channels:
                for component in channel.components:
                    self._add_component(component, channel.rate * layout.dt)
            self._add_functions(section.post_functions)
        self._declare(model.equipment.late_declarations)
        if model.airframe:
            self._add_functions(model.airframe.all_functions)
        for copy in self._early_copies:
            # A target that this model never creates may belong to another file or to the host.
            if copy.target in self._existing:
                layout.idle_copies.add(copy)
                cause = f"copyto is ignored, as {copy.target} is only created later; declare it"
                self._report(copy.source, cause)
            self._create(copy.target)

    def _report(self, source: Source, cause: str) -> None:
        self.layout.diagnostics.append(Diagnostic(source, cause))

    def _mark_existing(self, name: str) -> None:
        self._existing.update([name, *branches(name)])
        self.layout.branches.update(branches(name))

    def _create(self, name: str) -> None:
        self._mark_existing(name)
        self.layout.defaults.setdefault(name, self._initial.get(name, 0.0))

    def _declare(self, declarations: Iterable[Declaration]) -> None:
        layout = self.layout
        for declaration in declarations:
            name, value = declaration.name, declaration.value
            if name in self._existing and not declaration.overrides:
                self._create(name)
                if value and value != layout.defaults.get(name) and name not in self._from_host:
                    cause = f"{name} exists already, so its value here is ignored, as in JSBSim"
                    self._report(declaration.source, f"{cause}; give it as a param")
            else:
                # With no airframe, the declaration replaces the value that JSBSim would compute.
                if name in layout.read_only:
                    cause = f"JSBSim computes {name}, and ignores this declaration; remove it"
                    self._report(declaration.source, cause)
                self._mark_existing(name)
                layout.defaults[name], layout.declarations[name] = value, declaration

    def _add_functions(self, functions: Iterable[Function]) -> None:
        for function in functions:
            self._add_copy(function.expression)
            if function.name:
                self._mark_existing(function.name)
                declare_functions([function], self.layout)
                self.layout.derived[function.name] = partial(latched_value, function)

    def _add_copy(self, expression: Expression) -> None:
        if isinstance(expression, Copied) and expression.target not in self._existing:
            self._early_copies.append(expression)

    def _add_component(self, component: c.Component, h: float) -> None:
        rule, layout = component.rule, self.layout
        if isinstance(rule, c.Actuator | c.Sensor | c.Switch) and rule.delay:
            amount = rule.delay.amount
            if isinstance(amount, Ref) and amount.name not in layout.defaults:
                cause = (
                    f"there is no delay: <delay> is read once, at load time, when {amount.name} "
                    "has no value; declare that property with a value"
                )
                self._report(amount.source, cause)
            length = line_length(rule.delay, h, layout.defaults)
            layout.lengths[slot_name(component.label, LINE)] = length
        for target in component.writes:
            is_derived = target in layout.derived and target not in layout.setters
            if target in layout.read_only or (is_derived and target != component.name):
                cause = f"{target} is read-only, so the write to it is dropped, as in JSBSim"
                self._report(component.source, f"{cause} (with no airframe it reads 0); rename it")
        for target in component.targets:
            self._create(target)
        if isinstance(rule, c.FcsFunction):
            self._add_copy(rule.expression)
        elif isinstance(rule, c.Pid):
            setter = partial(_set_integral, component.label)
            self._attach(component, f"{component.name}/initial-integrator-value", setter)
        elif isinstance(rule, c.Actuator):
            self._attach(component, f"{component.name}/saturated", None)
            self._attach_failures(component, ("zero", "hardover", "stuck"))
        elif isinstance(rule, c.Sensor):
            self._attach(component, f"{component.name}/randomseed", lambda *_: None)
            self._attach_failures(component, ("low", "high", "stuck"))
            if rule.quantization and rule.quantization.level_name:
                self._attach(component, rule.quantization.level_name, None)
            if component.tag == "magnetometer":
                layout.replaceable.add(component.name)

    def _attach_failures(self, component: c.Component, failures: tuple[str, ...]) -> None:
        setter = set_flag if isinstance(component.rule, c.Actuator) else _set_if_positive
        for name in (f"{component.name}/malfunction/fail_{how}" for how in failures):
            self._attach(component, name, partial(setter, name))

    def _attach(
        self, component: c.Component, name: str, setter: Callable[[Frame, Value], None] | None
    ) -> None:
        """Create a property that belongs to a component, discarding any declared value.

        If components share a name, the first gets the property. With no ``setter`` it is read-only.
        """
        layout = self.layout
        if layout.owners.setdefault(name, component.label) != component.label:
            return
        if (declared := layout.declarations.pop(name, None)) and declared.value:
            cause = f"this value is lost when its <{component.tag}> loads; give it as an input"
            self._report(declared.source, cause)
        self._mark_existing(name)
        layout.defaults[name] = 0.0
        if setter:
            layout.setters[name] = setter
        else:
            layout.read_only.add(name)


def _set_integral(owner: str, frame: Frame, value: Value) -> None:
    Memory(frame, owner).reset(INTEGRAL, value)


def _set_if_positive(name: str, frame: Frame, value: Value) -> None:
    frame.values[name] = indicator(value > 0.0)

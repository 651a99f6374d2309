"""The text of an exported model's header, its source and its ``main.c``."""

import re

import jax
import numpy as np

from jaxsim.compiler.c_syntax import c_number
from jaxsim.compiler.code import Code
from jaxsim.compiler.scalarise import scalar_inputs, scalarise
from jaxsim.core.slots import STATUS
from jaxsim.core.state import State
from jaxsim.export.c_controller import ControllerSources
from jaxsim.export.c_expressions import c_statements, definitions
from jaxsim.export.c_interface import Interface
from jaxsim.export.c_text import (
    field_names,
    from_template,
    function_lines,
    identifier,
    sanitised,
    struct_lines,
)
from jaxsim.graph.noise import KEY_WORDS
from jaxsim.model.base import Model
from jaxsim.model.specialise import input_name, output_name


class Sources:
    """The generator of a model's C files."""

    def __init__(self, model: Model, interface: Interface) -> None:
        self.model, self.interface = model, interface
        self.prefix = re.sub(r"^(?![a-z])|^(?=main$)", "model_", identifier(model.name).lower())
        self.parts = {
            "inputs": interface.inputs,
            "gains": interface.gains,
            "state": interface.state,
            "outputs": interface.outputs,
        }
        self.fields = {part: field_names(names) for part, names in self.parts.items()}
        self.controller = interface.controller and ControllerSources(
            interface.controller, f"{self.prefix}_controller", model.dt
        )

    def files(self) -> dict[str, str]:
        """Return the text of the model's files, and then its controller's, by file name."""
        files = {f"{self.prefix}.h": self._header(), f"{self.prefix}.c": self._source()}
        return files | (self.controller.files() if self.controller else {})

    def _header(self) -> str:
        prefix, guard = self.prefix, f"{self.prefix.upper()}_MODEL_H"
        lines = [f"#ifndef {guard}", f"#define {guard}", "", "#include <stdint.h>", ""]
        loop = []
        if self.controller:
            lines += [f'#include "{self.controller.name}.h"', ""]
            loop = [f"  {self.controller.name} controller;", "  long frames_until_call;"]
        lines += [f"#define {prefix.upper()}_DT {c_number(self.model.dt)} /* seconds a step */", ""]
        for part, fields in self.fields.items():
            members = (
                (f"double {field}{self._extent(name) if part == 'state' else ''}", name)
                for name, field in fields.items()
            )
            lines += struct_lines(f"{prefix}_{part}", members)
        return "\n".join(
            [
                *lines,
                "typedef struct {",
                *(f"  {prefix}_{part} {part};" for part in self.fields),
                "  uint32_t seed[2]; /* of the noise */",
                *loop,
                f"}} {prefix}_model;",
                "",
                "/* Gives the inputs, the gains and the state their starting values. */",
                f"void {prefix}_init({prefix}_model *model);",
                "",
                "/* One step: set the inputs, call this, and read the outputs. */",
                f"void {prefix}_step({prefix}_model *model);",
                "",
                "#endif",
                "",
            ]
        )

    def _source(self) -> str:
        prefix = self.prefix
        tables, step = self._step()
        start = ["memset(model, 0, sizeof *model);"]
        if self.controller:
            start.append(f"{self.controller.name}_init(&model->controller);")
        for part, values in self.parts.items():
            for name, value in values.items():
                location, length = f"model->{part}.{self.fields[part][name]}", self._length(name)
                if value and length:
                    start.append(
                        f"for (int i = 0; i < {length}; i++) {location}[i] = {c_number(value)};"
                    )
                elif value:
                    start.append(f"{location} = {c_number(value)};")
        return "\n".join(
            [
                f'#include "{prefix}.h"\n\n#include <math.h>\n#include <string.h>\n',
                *definitions(tables, step),
                *function_lines(f"void {prefix}_init({prefix}_model *model)", start),
                *(self._control(self.controller) if self.controller else ()),
                *function_lines(f"void {prefix}_step({prefix}_model *model)", step),
            ]
        )

    def main(self) -> str:
        """Return the text of ``main.c``."""
        locations = {
            n: f"{part}.{f}"
            for part in ("inputs", "gains", "state")
            for n, f in self.fields[part].items()
        }
        settings = []
        for key in dict.fromkeys([*self.model.tunables, *self.model.properties]):
            if key not in self.model.computed and key not in self.model.layout.derived:
                touched = State({}).assign(self.model.settings({key: 1.0}), self.model.layout)
                is_required = int(key in self.model.missing)
                for name in sorted(touched.values.keys() & locations.keys()):
                    location = f"&model.{locations[name]}, {c_number(float(touched.values[name]))}"
                    settings.append(f'  {{"{sanitised(key)}", {location}, {is_required}}},\n')

        outputs = (
            f'  {{"{sanitised(name)}", &model.outputs.{self.fields["outputs"][name]}}},\n'
            for name in self.interface.printed
        )
        commands = self.controller.commands if self.controller else ()
        stopped = (
            f"model.outputs.{self.fields['outputs'][STATUS]}"
            if STATUS in self.fields["outputs"]
            else "0.0"
        )
        return from_template(
            "main.c",
            dt=f"{self.prefix.upper()}_DT",
            commands="".join(f'"{sanitised(name)}", ' for name in commands),
            prefix=self.prefix,
            settings="".join(settings),
            outputs="".join(outputs),
            stopped=stopped,
        )

    def _control(self, controller: ControllerSources) -> list[str]:
        """Define the function that calls the controller when it is due, ahead of a frame."""
        body = [
            "if (model->frames_until_call-- > 0) return;",
            f"model->frames_until_call = {controller.traced.every - 1};",
        ]
        for name, field in controller.reads.items():
            value = f"model->outputs.{self.fields['outputs'][name]}"
            for part in ("inputs", "gains"):  # no frame has shown these to the first call
                if given := self.fields[part].get(name):
                    value = f"model->controller.has_run ? {value} : model->{part}.{given}"
            body.append(f"model->controller.reads.{field} = {value};")
        body.append(f"{controller.name}_step(&model->controller);")
        return function_lines(f"static void control({self.prefix}_model *model)", body)

    def _step(self) -> tuple[list[str], list[str]]:
        """Return the table declarations, and the body of the step function."""
        program, fields = self.interface.program, self.fields
        code, locations = Code(np.dtype(np.float64)), {}
        where = {name: f"model->seed[{i}]" for i, name in enumerate(KEY_WORDS)}
        for part, pointer in (("inputs", "in->"), ("gains", "gains->"), ("state", "old.")):
            where |= {name: pointer + field for name, field in fields[part].items()}
        if self.controller:
            for key, (name, sign) in self.controller.traced.commands.items():
                command = f"model->controller.commands.{self.controller.commands[key]}"
                where[input_name(name)] = command if sign > 0 else f"(-{command})"
        kinds = {
            name: jax.ShapeDtypeStruct(self._shape(name), np.uint32 if name in KEY_WORDS else float)
            for name in sorted(program.inputs)
        }
        arguments = {name: scalar_inputs(code, name, kind) for name, kind in kinds.items()}
        for name, value_ids in arguments.items():
            for i, value_id in enumerate(value_ids.ravel().tolist()):
                locations[value_id] = f"{where[name]}[{i}]" if value_ids.shape else where[name]
        jaxpr = jax.make_jaxpr(program)(kinds)
        found = scalarise(code, jaxpr, list(arguments.values()), is_large=True)
        results = dict(zip(sorted(dict(program.outputs)), found, strict=True))

        assignments = [
            (f"out->{f}", int(results[output_name(n)])) for n, f in fields["outputs"].items()
        ]
        shifts = []
        for name, field in fields["state"].items():
            new = np.broadcast_to(results[name], self._shape(name)).ravel().tolist()
            targets = [
                f"next->{field}[{i}]" if self._length(name) else f"next->{field}"
                for i in range(len(new))
            ]
            moves = list(zip(targets, new, strict=True))
            if len(new) > 1 and name in arguments and new[:-1] == arguments[name][1:].tolist():
                shifts.append(
                    f"memcpy(next->{field}, old.{field} + 1, {len(new) - 1} * sizeof(double));"
                )
                moves = moves[-1:]
            assignments += moves
        tables, lines = c_statements(code, locations, assignments)
        lines += shifts
        views = {
            "in->": f"const {self.prefix}_inputs *in = &model->inputs;",
            "gains->": f"const {self.prefix}_gains *gains = &model->gains;",
            "old.": f"const {self.prefix}_state old = model->state;",
            "next->": f"{self.prefix}_state *next = &model->state;",
            "out->": f"{self.prefix}_outputs *out = &model->outputs;",
        }
        head = [line for view, line in views.items() if view in "".join(lines)]
        if STATUS in fields["outputs"]:
            head.append(f"if (out->{fields['outputs'][STATUS]} != 0) return; /* it has stopped */")
        if self.controller:
            head.append("control(model);")
        return tables, [*head, "", *lines]

    def _length(self, name: str) -> int:
        return self.model.layout.lengths.get(name, 0)

    def _shape(self, name: str) -> tuple[int, ...]:
        return (self._length(name),) * bool(self._length(name))

    def _extent(self, name: str) -> str:
        return "".join(f"[{size}]" for size in self._shape(name))

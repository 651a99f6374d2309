"""The text of an exported model's header, its source and its ``main.c``."""

import re
import textwrap
from collections.abc import Iterable
from pathlib import Path
from string import Template

import jax
import numpy as np

from jaxsim.compiler.c_syntax import c_number
from jaxsim.compiler.code import Code
from jaxsim.compiler.scalarise import scalar_inputs, scalarise
from jaxsim.core.slots import STATUS, display_name
from jaxsim.core.state import State
from jaxsim.export.c_expressions import HELPERS, c_statements
from jaxsim.export.c_interface import Interface
from jaxsim.graph.noise import KEY_WORDS
from jaxsim.model.base import Model
from jaxsim.model.specialise import output_name

# Names that C may reserve: any with no underscore, as most keywords are; any that doesn't begin
# with a lower-case letter, as most macros don't; and the few exceptions.
_RESERVED = re.compile(r"[^_]*|[^a-z].*|math_errhandling|static_assert|thread_local|typeof_unqual")


class Sources:
    """The generator of the three C files.

    Text from the model's XML reaches the C only through ``_identifier`` or ``_sanitised``.
    """

    def __init__(self, model: Model, interface: Interface) -> None:
        self.model, self.interface = model, interface
        self.prefix = re.sub(r"^(?![a-z])|^(?=main$)", "model_", _identifier(model.name).lower())
        self.parts = {
            "inputs": interface.inputs,
            "gains": interface.gains,
            "state": interface.state,
            "outputs": dict.fromkeys(interface.outputs, 0.0),
        }
        self.fields = {part: _fields(names) for part, names in self.parts.items()}

    def header(self) -> str:
        prefix, guard = self.prefix, f"{self.prefix.upper()}_MODEL_H"
        lines = [f"#ifndef {guard}", f"#define {guard}", "", "#include <stdint.h>", ""]
        lines += [f"#define {prefix.upper()}_DT {c_number(self.model.dt)} /* seconds a step */", ""]
        for part, fields in self.fields.items():
            members = [
                f"  double {field}{self._extent(name) if part == 'state' else ''};"
                f" /* {_sanitised(display_name(name))} */"
                for name, field in fields.items()
            ]
            lines += [
                "typedef struct {",
                *(members or ["  char none;"]),
                f"}} {prefix}_{part};",
                "",
            ]
        return "\n".join(
            [
                *lines,
                "typedef struct {",
                *(f"  {prefix}_{part} {part};" for part in self.fields),
                "  uint32_t seed[2]; /* of the noise */",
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

    def source(self) -> str:
        prefix = self.prefix
        tables, step = self._step()
        start = ["memset(model, 0, sizeof *model);"]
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
                *(f"{_wrapped(table, '')}\n" for table in tables),
                *(
                    f"{helper}\n"
                    for helper in HELPERS
                    if f"{_helper_name(helper)}(" in "".join(step)
                ),
                f"void {prefix}_init({prefix}_model *model) {{",
                *(_wrapped(line) for line in start),
                "}\n",
                f"void {prefix}_step({prefix}_model *model) {{",
                *(_wrapped(line) for line in step),
                "}\n",
            ]
        )

    def main(self) -> str:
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
                    settings.append(f'  {{"{_sanitised(key)}", {location}, {is_required}}},\n')

        outputs = (
            f'  {{"{_sanitised(name)}", &model.outputs.{self.fields["outputs"][name]}}},\n'
            for name in self.interface.printed
        )
        template = Template(Path(__file__).with_name("main.c.in").read_text())
        stopped = (
            f"model.outputs.{self.fields['outputs'][STATUS]}"
            if STATUS in self.fields["outputs"]
            else "0.0"
        )
        return template.substitute(
            prefix=self.prefix,
            settings="".join(settings),
            outputs="".join(outputs),
            stopped=stopped,
        )

    def _step(self) -> tuple[list[str], list[str]]:
        """Return the table declarations, and the body of the step function."""
        program, fields = self.interface.program, self.fields
        code, locations = Code(np.dtype(np.float64)), {}
        where = {name: f"model->seed[{i}]" for i, name in enumerate(KEY_WORDS)}
        for part, pointer in (("inputs", "in->"), ("gains", "gains->"), ("state", "old.")):
            where |= {name: pointer + field for name, field in fields[part].items()}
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
        return tables, [*head, "", *lines]

    def _length(self, name: str) -> int:
        return self.model.layout.lengths.get(name, 0)

    def _shape(self, name: str) -> tuple[int, ...]:
        return (self._length(name),) * bool(self._length(name))

    def _extent(self, name: str) -> str:
        return "".join(f"[{size}]" for size in self._shape(name))


def _fields(names: Iterable[str]) -> dict[str, str]:
    """Return a unique, unreserved C field name for each property."""
    fields: dict[str, str] = {}
    taken = set()
    for name in names:
        field = _identifier(display_name(name))
        field = f"p_{field}" if _RESERVED.fullmatch(field) else field
        while field in taken:
            field += "_"
        fields[name] = field
        taken.add(field)
    return fields


def _identifier(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")


def _sanitised(text: str) -> str:
    """Replace each character that is unsafe in a C comment or string with an underscore."""
    return re.sub(r"[^A-Za-z0-9_./\[\]# -]", "_", text)


def _helper_name(helper: str) -> str:
    return helper.partition("(")[0].split()[-1]


def _wrapped(line: str, indent: str = "  ") -> str:
    return textwrap.fill(
        line,
        100,
        initial_indent=indent,
        subsequent_indent=indent + "    ",
        break_long_words=False,
        break_on_hyphens=False,
    )

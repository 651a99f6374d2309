"""The text of an exported controller's header and source, which need none of the model's files."""

import jax
import numpy as np

from jaxsim.compiler.c_syntax import c_number
from jaxsim.compiler.code import UnsupportedError
from jaxsim.compiler.scalarise import scalar_inputs
from jaxsim.export.c_expressions import C_TYPES, c_literal, c_statements, definitions
from jaxsim.export.c_text import field_names, function_lines, struct_lines
from jaxsim.export.controller_tracing import TracedController
from jaxsim.export.network_code import NetworkCode, write_network
from jaxsim.parsers.errors import ModelError


class ControllerSources:
    """The generator of a controller's two C files. ``name`` begins each of its C names."""

    def __init__(self, traced: TracedController, name: str, dt: float) -> None:
        self.traced, self.name, self.interval = traced, name, traced.every * dt
        self.reads, self.commands = field_names(traced.reads), field_names(traced.commands)
        labels = (path.removeprefix("memory") or "value" for path, _ in traced.memory)
        self._memory = list(field_names(labels).values())
        self._code = NetworkCode()

    def files(self) -> dict[str, str]:
        """Return the text of the header and the source, by file name."""
        try:
            return {f"{self.name}.h": self._header(), f"{self.name}.c": self._source()}
        except UnsupportedError as reason:
            raise ModelError(f"can't export the controller: it uses {reason}") from None

    def _header(self) -> str:
        name, macro = self.name, self.name.upper()
        memory = []
        for field, (path, value) in zip(self._memory, self.traced.memory, strict=True):
            extent = f"[{max(value.size, 1)}]" if value.shape else ""
            type = C_TYPES[self._code.type_of(value.dtype)]
            memory.append((f"{type} {field}{extent}", path.replace("'", "")))
        parts = {
            "reads": [(f"double {field}", key) for key, field in self.reads.items()],
            "commands": [(f"double {field}", key) for key, field in self.commands.items()],
            "memory": memory,
            "previous": [(f"double {self.reads[key]}", key) for key in self.traced.rates],
        }
        return "\n".join(
            [
                f"#ifndef {macro}_H\n#define {macro}_H\n\n#include <stdint.h>\n",
                f"#define {macro}_DT {c_number(self.interval)} /* seconds between calls */\n",
                *(line for part in parts for line in struct_lines(f"{name}_{part}", parts[part])),
                "typedef struct {",
                *(f"  {name}_{part} {part};" for part in parts),
                "  int has_run; /* rates are zero until there is a previous call */",
                f"}} {name};\n",
                "/* Gives the memory its first value, and forgets any previous call. */",
                f"void {name}_init({name} *controller);\n",
                "/* One call: set the reads, call this, and apply the commands. */",
                f"void {name}_step({name} *controller);\n",
                "#endif\n",
            ]
        )

    def _source(self) -> str:
        name, (tables, step) = self.name, self._step()
        start = ["memset(controller, 0, sizeof *controller);"]
        for places, (_, value) in zip(self._memory_places(), self.traced.memory, strict=True):
            type = self._code.type_of(value.dtype)
            start += [
                f"controller->{place} = {c_literal(type, x)};"
                for place, x in zip(places, value.ravel().tolist(), strict=True)
                if x
            ]
        return "\n".join(
            [
                f'#include "{name}.h"\n\n#include <math.h>\n#include <string.h>\n',
                *definitions(tables, step),
                *function_lines(f"void {name}_init({name} *controller)", start),
                *function_lines(f"void {name}_step({name} *controller)", step),
            ]
        )

    def _step(self) -> tuple[list[str], list[str]]:
        """Return the table declarations, and the body of the step function."""
        code, traced, memory = self._code, self.traced, self._memory_places()
        rates = [self.reads[name] for name in traced.rates]
        sources = [[f"reads.{field}"] for field in self.reads.values()]
        sources += [*([f"previous.{field}"] for field in rates), ["has_run"], *memory]
        arguments, locations = [], dict[int, str]()
        for i, (places, aval) in enumerate(zip(sources, traced.jaxpr.in_avals[:-1], strict=True)):
            arguments.append(ids := scalar_inputs(code, i, aval))
            locations |= {
                x: f"old.{at}" for x, at in zip(ids.ravel().tolist(), places, strict=True)
            }
        found = write_network(code, traced.jaxpr, [*arguments, np.array(code.random)])

        targets = [*([f"commands.{field}"] for field in self.commands.values()), *memory]
        results = [ids.ravel().tolist() for ids in found]
        labels = [*traced.commands, *(path for path, _ in traced.memory)]
        random = code.dependents([code.random])
        if drawn := [x for x, ids in zip(labels, results, strict=True) if random & {*ids}]:
            raise ModelError(
                f"can't export the controller: it uses a random key for {', '.join(drawn)}; "
                "export a version that draws nothing, such as the policy's mean"
            )
        moves = zip(*map(jax.tree.leaves, (targets, results)), strict=True)
        tables, lines = c_statements(code, locations, [(f"controller->{at}", x) for at, x in moves])
        lines += [f"controller->previous.{field} = old.reads.{field};" for field in rates]
        head = [f"const {self.name} old = *controller;", ""] * ("old." in "".join(lines))
        return tables, [*head, *lines, "controller->has_run = 1;"]

    def _memory_places(self) -> list[list[str]]:
        """Return the place of each element of each leaf of the memory, within the struct."""
        return [
            [f"memory.{field}[{i}]" for i in range(x.size)] if x.shape else [f"memory.{field}"]
            for field, (_, x) in zip(self._memory, self.traced.memory, strict=True)
        ]

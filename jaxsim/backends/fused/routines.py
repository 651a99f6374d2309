"""Straight-line C functions, called routines, from which a kernel's loops are built.

A routine reads values from slot arrays and buffers, and writes its results to others. A long
routine is split into several functions, because a C compiler's time grows as the square of a
function's length.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

from jaxsim.backends.fused.buffers import SlotArray
from jaxsim.backends.fused.guards import Segment, segments
from jaxsim.backends.fused.schedule import schedule
from jaxsim.backends.fused.statements import StatementWriter
from jaxsim.backends.fused.table_search import IntervalCache
from jaxsim.compiler.code import Code

_CHUNK_SIZE = 150  # statements in each function of a split routine

Sources = Mapping[int, str]  # maps a value id to the C expression that reads it
Sinks = Sequence[tuple[int, str]]  # value ids, each with a C statement that uses it as {}


@dataclass(frozen=True)
class CodegenOptions:
    """The code-generation choices that suit a target. None of them changes a result."""

    # Reorder operations, for a compiler that keeps them in source order. Also skip long
    # computations that no aircraft of a vector needs.
    schedules_operations: bool = False
    # Cache each table's interval between steps, where a look-up costs more than a branch.
    caches_intervals: bool = False
    # Split a step that runs only once into short functions, which compile faster.
    splits_single_calls: bool = False
    # Store tables row by row, where loading a row is faster than gathering each value.
    interleaves_tables: bool = False
    # Tape every value that the backward pass reads. Otherwise the tape holds only the carry, and
    # the backward pass recomputes each step from it.
    tapes_intermediates: bool = False


class Routines:
    """The routines of one kernel.

    A scalar that is not in ``varying`` is loop-invariant, and ``prologue`` computes it once.
    """

    def __init__(
        self,
        code: Code,
        inputs: Sources,
        varying: set[int],
        options: CodegenOptions,
        is_split: bool,
    ) -> None:
        self.code, self.inputs, self.varying = code, inputs, varying
        self.is_split = is_split
        self._options = options
        self._writer = StatementWriter(code, options.interleaves_tables)
        self._invariants, self.temporaries = SlotArray("invariants"), SlotArray("temporaries")
        self._intervals = IntervalCache(
            self._writer, varying, self._invariants, options.caches_intervals
        )
        self.slot_arrays = [self._invariants, self._intervals.cached, self.temporaries]
        self._functions: list[str] = []
        self._serial = count()

    def needed(self, results: Iterable[int], sources: Sources) -> list[int]:
        """Return the sorted ids of the varying scalars that a routine must compute."""
        required, pending = set(), list(results)
        while pending:
            value_id = pending.pop()
            if value_id in self.varying and value_id not in required and value_id not in sources:
                required.add(value_id)
                pending += self._dependencies(value_id)
        return sorted(required)

    def compute(self, sinks: Sinks, sources: Sources, qualifier: str = "HOT") -> list[str]:
        """Write a routine that computes ``sinks`` from ``sources``; return the calls to it."""
        ids = self.needed((value_id for value_id, _ in sinks), sources)
        if not self._options.schedules_operations or self.is_split:
            return self._write(list(map(Segment, self._chunks(ids))), sinks, sources, qualifier)
        parts = segments(self.code, ids, [value_id for value_id, _ in sinks], self._dependencies)
        scheduled = [Segment(self._scheduled(part.ids), part.guard) for part in parts]
        return self._write(scheduled, sinks, sources, qualifier)

    def _scheduled(self, ids: list[int]) -> list[int]:
        members = set(ids)
        return schedule(self.code, {n: members.intersection(self._dependencies(n)) for n in ids})

    def wrap(self, statements: Sequence[str]) -> list[str]:
        """Put statements that only copy values into a routine, and return the calls to it."""
        return [self._function(chunk, "COLD") for chunk in self._chunks(statements) if chunk]

    def prologue(self) -> list[str]:
        """Return the calls that compute the loop invariants and reset the interval cache.

        Call this after all other routines are written, because they decide which invariants are
        needed.
        """
        searches, resets = self._intervals.functions()
        self._functions[:0] = searches
        wanted = [value_id for value_id in self._invariants.indices if isinstance(value_id, int)]
        sinks = [(n, f"{self._invariants.at(n, self.code[n].type)} = {{}};") for n in wanted]
        ids = [n for n in self.code.needed(wanted) if self.code[n].op != "constant"]
        chunks = list(map(Segment, self._chunks(ids)))
        return [*self._write(chunks, sinks, {}, "COLD"), *self.wrap(resets)]

    def definitions(self) -> list[str]:
        return [*self._writer.tables(), *self._functions]

    def _dependencies(self, value_id: int) -> Iterable[int]:
        return self._intervals.keys_of.get(value_id, self.code[value_id].operands)

    def _write(
        self, parts: list[Segment], sinks: Sinks, sources: Sources, qualifier: str
    ) -> list[str]:
        """Write one function for each segment, and return the calls.

        A value that a later one reads is passed to it in ``temporaries``.
        """
        code, intervals = self.code, self._intervals
        chunks = [part.ids for part in parts]
        chunk_of = {value_id: index for index, chunk in enumerate(chunks) for value_id in chunk}
        exported: set[int] = set()

        def name(index: int, value_id: int) -> str:
            if code[value_id].op == "constant":
                return self._writer.constant(value_id)
            if value_id in sources:
                return sources[value_id]
            if value_id not in chunk_of:
                return self._invariants.at(value_id, code[value_id].type)
            if value_id in intervals.keys_of:
                return intervals.read(value_id)
            if chunk_of[value_id] == index:
                return f"v{value_id}"
            slot = self.temporaries.at(value_id, code[value_id].type)
            if value_id not in exported:
                exported.add(value_id)
                bodies[chunk_of[value_id]].append(f"{slot} = v{value_id};")
            return slot

        writes = defaultdict(list)
        for value_id, statement in sinks:
            writes[value_id].append(statement)
        bodies: list[list[str]] = [[] for _ in chunks]
        bodies[0] += [line.format(name(0, n)) for n, line in sinks if n not in chunk_of]
        checked: set[int] = set()
        for index, (chunk, body) in enumerate(zip(chunks, bodies, strict=True)):
            name_in_chunk = partial(name, index)
            if (guard := parts[index].guard) is not None:
                body.append(f"if (!any({name_in_chunk(guard)})) return;")
            computed = [value_id for value_id in chunk if value_id not in intervals.keys_of]
            declarations = self._writer.statements(computed, name_in_chunk, self.inputs)
            for value_id in chunk:
                if value_id in intervals.keys_of:
                    keys = sorted(intervals.keys_of[value_id] - checked)
                    body += [intervals.check(key, name_in_chunk(key)) for key in keys]
                    checked.update(keys)
                else:
                    body += next(declarations)
                body += [line.format(name_in_chunk(value_id)) for line in writes[value_id]]
        return [self._function(body, qualifier) for body in bodies if body]

    def _chunks(self, items: Sequence) -> list[list]:
        size = _CHUNK_SIZE if self.is_split else len(items) + 1
        return [list(items[first : first + size]) for first in range(0, len(items) or 1, size)]

    def _function(self, body: Sequence[str], qualifier: str) -> str:
        name = f"routine{next(self._serial)}"
        self._functions += block(f"{qualifier} void {name}(PARAMETERS)", body)
        return f"{name}(ARGUMENTS);"


def block(head: str, lines: Iterable[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *(f"  {line}" for line in lines), "}"]

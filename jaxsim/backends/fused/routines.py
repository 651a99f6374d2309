"""Straight-line C functions, from which a kernel's loops are built.

A routine reads values from areas and buffers, and writes its results to others. A long one is cut
into pieces, because a C compiler's time grows as the square of a function's length.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

from jaxsim.backends.fused.buffers import Area
from jaxsim.backends.fused.schedule import schedule
from jaxsim.backends.fused.statements import Writer
from jaxsim.backends.fused.table_search import Searches
from jaxsim.compiler.code import Code

_PIECE = 150  # statements

Sources = Mapping[int, str]  # by scalar: the C expression that reads it
Sinks = Sequence[tuple[int, str]]  # a scalar, and a C statement with {} where its value goes


@dataclass(frozen=True)
class Style:
    """What suits a target. None of it changes a result."""

    is_scheduled: bool = False  # its compiler keeps to the order that operations are written in
    remembers_intervals: bool = False  # its look-ups cost more than a branch
    cuts_lone_calls: bool = False  # what runs only once goes in pieces, which compile sooner
    interleaves_tables: bool = False  # it loads a row of tables faster than it gathers each value
    # The tape holds every value that unwinding reads; else the carry, and steps are run once more.
    tapes_everything: bool = False


class Routines:
    """The functions of one kernel. What is not ``varying`` is computed once, by ``prepare``."""

    def __init__(
        self, code: Code, inputs: Sources, varying: set[int], style: Style, is_in_pieces: bool
    ) -> None:
        self.code, self.inputs, self.varying = code, inputs, varying
        self.is_in_pieces = is_in_pieces
        self._style = style
        self._writer = Writer(code, style.interleaves_tables)
        self._fixed, self.passed = Area("fixed"), Area("passed")
        self._searches = Searches(self._writer, varying, self._fixed, style.remembers_intervals)
        self.areas = [self._fixed, self._searches.kept, self.passed]
        self._functions: list[str] = []
        self._serial = count()

    def needed(self, results: Iterable[int], sources: Sources) -> list[int]:
        """The varying scalars that a routine computes, in order."""
        found, pending = set(), list(results)
        while pending:
            number = pending.pop()
            if number in self.varying and number not in found and number not in sources:
                found.add(number)
                pending += self._needs(number)
        return sorted(found)

    def compute(self, sinks: Sinks, sources: Sources, kind: str = "OFTEN") -> list[str]:
        """Writes a routine, and returns the statements that call it."""
        numbers = self.needed((number for number, _ in sinks), sources)
        if self._style.is_scheduled and not self.is_in_pieces:
            own = set(numbers)
            numbers = schedule(self.code, {n: own.intersection(self._needs(n)) for n in numbers})
        return self._write(numbers, sinks, sources, kind)

    def run(self, statements: Sequence[str]) -> list[str]:
        """Like ``compute``, for statements that only copy values."""
        return [self._function(piece, "SELDOM") for piece in self._pieces(statements) if piece]

    def prepare(self) -> list[str]:
        """Call it last: it computes whatever the other routines have asked for."""
        searches, resets = self._searches.functions()
        self._functions[:0] = searches
        wanted = [number for number in self._fixed.places if isinstance(number, int)]
        sinks = [(n, f"{self._fixed.at(n, self.code[n].type)} = {{}};") for n in wanted]
        numbers = [n for n in self.code.needed(wanted) if self.code[n].op != "constant"]
        return [*self._write(numbers, sinks, {}, "SELDOM"), *self.run(resets)]

    def definitions(self) -> list[str]:
        return [*self._writer.tables(), *self._functions]

    def _needs(self, number: int) -> Iterable[int]:
        return self._searches.keys_of.get(number, self.code[number].operands)

    def _write(self, numbers: list[int], sinks: Sinks, sources: Sources, kind: str) -> list[str]:
        code, searches = self.code, self._searches
        pieces = self._pieces(numbers)
        home = {number: place for place, piece in enumerate(pieces) for number in piece}
        passed: set[int] = set()

        def name(place: int, number: int) -> str:
            if code[number].op == "constant":
                return self._writer.constant(number)
            if number in sources:
                return sources[number]
            if number not in home:
                return self._fixed.at(number, code[number].type)
            if number in searches.keys_of:
                return searches.read(number)
            if home[number] == place:
                return f"v{number}"
            slot = self.passed.at(number, code[number].type)
            if number not in passed:
                passed.add(number)
                bodies[home[number]].append(f"{slot} = v{number};")
            return slot

        writes = defaultdict(list)
        for number, statement in sinks:
            writes[number].append(statement)
        bodies: list[list[str]] = [[] for _ in pieces]
        bodies[0] += [line.format(name(0, n)) for n, line in sinks if n not in home]
        checked: set[int] = set()
        for place, (piece, body) in enumerate(zip(pieces, bodies, strict=True)):
            here = partial(name, place)
            computed = [number for number in piece if number not in searches.keys_of]
            declarations = self._writer.statements(computed, here, self.inputs)
            for number in piece:
                if number in searches.keys_of:
                    keys = sorted(searches.keys_of[number] - checked)
                    body += [searches.check(key, here(key)) for key in keys]
                    checked.update(keys)
                else:
                    body += next(declarations)
                body += [line.format(here(number)) for line in writes[number]]
        return [self._function(body, kind) for body in bodies if body]

    def _pieces(self, items: Sequence) -> list[Sequence]:
        size = _PIECE if self.is_in_pieces else len(items) + 1
        return [items[first : first + size] for first in range(0, len(items) or 1, size)]

    def _function(self, body: Sequence[str], kind: str) -> str:
        name = f"routine{next(self._serial)}"
        self._functions += block(f"{kind} void {name}(PARAMETERS)", body)
        return f"{name}(ARGUMENTS);"


def block(head: str, lines: Iterable[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *(f"  {line}" for line in lines), "}"]

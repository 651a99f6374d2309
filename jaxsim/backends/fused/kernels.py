"""The loop over time, around a step's routines. One text serves the CPU and CUDA.

Every buffer has the aircraft on its last axis. A kernel's operands are the job's, and going
backwards also the checkpoints and the results' cotangents.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from jaxsim.backends.fused.buffers import Area, swap
from jaxsim.backends.fused.job import KernelStep, StepCode, step_code
from jaxsim.backends.fused.routines import Routines, Sinks, Sources, Style, block
from jaxsim.compiler.code import MASK

_WORTH_A_BRANCH = 8  # selects
_LONGEST_FUNCTION = 12_000  # scalars

Moves = Mapping[int, int]  # by carried scalar: its value in the next turn of the loop


@dataclass(frozen=True)
class Kernel:
    text: str
    buffers: int
    slots: int  # of all its areas
    tape_width: int  # slots that the backward pass keeps for each step of a block
    is_double: bool
    is_in_pieces: bool


def forward_kernel(step: KernelStep, wanted: tuple[int, ...], style: Style) -> Kernel:
    """``wanted`` are the results to write, by their places in ``Job.result_shapes``."""
    text = KernelText(step, step_code(step), style)
    run, now = text.routines.run, text.area("now")
    carried, count = len(step.carried), len(step.watched)
    buffers = {result: len(step.types) + place for place, result in enumerate(wanted)}
    finals = {place: buffers[place] for place in range(carried) if place in buffers}
    samples = {
        w: buffers[carried + i] for i, w in enumerate(step.watched) if carried + i in buffers
    }
    checkpoints = buffers.get(carried + count)
    stored = range(carried) if checkpoints else (*finals, *samples)
    moves = text.reached(text.moves, [v for place in stored for v in text.carry[place]])

    def store(buffer: int, counter: str, numbers: Sequence[int]) -> list[str]:
        return [
            f"store(job, {buffer}, {row(counter, numbers, element)}, lane, {now.at(v)});"
            for element, v in enumerate(numbers)
        ]

    start, loop = run([f"{now.at(v)} = {text.inputs[v]};" for v in moves]), []
    if checkpoints:
        loop += block("if (k == b * job->block)", [*run(store(checkpoints, "b", [*moves])), "b++;"])
    loop += text.advance(moves, now, {})
    sample = [line for w, buffer in samples.items() for line in store(buffer, "b", text.carry[w])]
    due = ["const int64_t b = sample++;", *run(sample), "due = job->every;"]
    loop += block("if (--due == 0)", due)
    finish = [line for i, buffer in finals.items() for line in store(buffer, "0", text.carry[i])]
    body = [
        *start,
        "int64_t sample = 0, due = job->every;",
        *block("for (k = 0; k < job->steps; k++)", loop),
        *run(finish),
    ]
    return text.kernel(body, len(step.types) + len(wanted))


def row(counter: str, array: Sequence[int], element: int) -> str:
    """Where an element is, in a buffer that holds the array for each value of a counter."""
    return f"{counter} * {len(array)} + {element}"


class KernelText:
    """What the forward and the backward kernel share: the carry, and a loop's turn."""

    def __init__(self, step: KernelStep, both: StepCode, style: Style) -> None:
        self.step, self.code = step, both.code
        self.carry = [both.operands[place] for place in step.carried]
        pairs = zip(self.carry, both.next_carry, strict=True)
        self.moves = {v: new for old, news in pairs for v, new in zip(old, news, strict=True)}
        self.inputs = {
            v: f"load_{self.code[v].type}(job, {operand}, "
            f"{row('k', numbers, element) if operand in step.rows else element}, lane)"
            for operand, numbers in enumerate(both.operands)
            for element, v in enumerate(numbers)
        }
        rows = (v for place in step.rows for v in both.operands[place])
        cotangents = (v for numbers in both.cotangents for v in numbers)
        self.varying = self.code.dependents([*self.moves, *rows, *cotangents])
        is_long = step.is_large or len(self.code.scalars) > _LONGEST_FUNCTION
        is_long |= style.cuts_lone_calls and self.varying.isdisjoint(self.moves.values())
        self.routines = Routines(self.code, self.inputs, self.varying, style, is_long)
        self.tape = Area("tape", macro="TAPED")
        self.usual = self._usual_mask()

    def area(self, name: str, like: Area | None = None) -> Area:
        self.routines.areas.append(like.twin(name) if like else Area(name))
        return self.routines.areas[-1]

    def reached(self, moves: Moves, roots: Iterable[int]) -> dict[int, int]:
        """Those of ``moves`` that ``roots`` depend on, over any number of steps."""
        seen: set[int] = set()
        pending = list(roots)
        while pending:
            reached = self.code.needed(pending, seen)
            seen.update(reached)
            pending = [moves[v] for v in reached if v in moves]
        return {v: new for v, new in moves.items() if v in seen}

    def advance(self, moves: Moves, now: Area, given: Sources, also: Sinks = ()) -> list[str]:
        """One turn, which moves the carry in ``now``.

        An aircraft that has stopped keeps its carry. The turn supposes that none has, and a second
        routine corrects it when one has: that is cheaper than a select for each carried value.
        """
        routines, code = self.routines, self.code
        sources = {**given, **{v: now.at(v) for v in moves}}
        next = self.area(f"{now.name}_next", now)
        usual = {v: self._usually(new) for v, new in moves.items()}
        sinks = [*((new, f"{next.at(v)} = {{}};") for v, new in usual.items()), *also]
        if self.usual is None or usual == moves:
            return [*routines.compute(sinks, sources), swap(now, next)]

        computed = set(routines.needed([self.usual, *(number for number, _ in sinks)], sources))
        known = {new: next.at(v) for v, new in usual.items() if new in computed} | sources
        rare = routines.needed(moves.values(), dict.fromkeys(computed, "") | sources)
        for number in {o for n in rare for o in code[n].operands} & computed - known.keys():
            known[number] = routines.passed.at(number, code[number].type)
            sinks.append((number, f"{known[number]} = {{}};"))
        verdict = routines.passed.at("usual", MASK)
        corrected = self.area(f"{now.name}_corrected", now)
        corrections = [(new, f"{corrected.at(v)} = {{}};") for v, new in moves.items()]
        correct = [*routines.compute(corrections, known, "SELDOM"), swap(next, corrected)]
        return [
            *routines.compute([*sinks, (self.usual, f"{verdict} = {{}};")], sources),
            *block(f"if (!in_every_lane({verdict}))", correct),
            swap(now, next),
        ]

    def kernel(self, body: list[str], buffers: int) -> Kernel:
        routines = self.routines
        prepare = routines.prepare()
        names = [area.name for area in (*routines.areas, self.tape)]
        sizes = [len(area.places) or 1 for area in routines.areas]
        *offsets, slots = accumulate(sizes, initial=0)
        counters = ("lane", "k", "b")
        parameters = [*(f"const int64_t {n}" for n in counters), *map("AREA {}".format, names)]
        declarations = [
            *map("DECLARE({}, {}, {});".format, names, offsets, sizes),
            "slot *tape = TAPE_ROW(0);",
            "int64_t k = 0, b = 0;",
        ]
        lines = [
            f"#define PARAMETERS const job_t *job, {', '.join(parameters)}",
            f"#define ARGUMENTS job, {', '.join([*counters, *names])}",
            *routines.definitions(),
            *block(
                "KERNEL void fly(const job_t *job, const int64_t lane, slot *const scratch)",
                [*declarations, *prepare, *body],
            ),
        ]
        is_double, width = self.step.real.itemsize == 8, len(self.tape.places)
        return Kernel("\n".join(lines), buffers, slots, width, is_double, routines.is_in_pieces)

    def _usual_mask(self) -> int | None:
        """The mask that decides whether much of the carry moves, if there is one."""
        masks = Counter(
            self.code[new].operands[0]
            for v, new in self.moves.items()
            if self.code[new].op == "select" and self.code[new].operands[2] == v
        )
        return next((m for m, count in masks.most_common(1) if count >= _WORTH_A_BRANCH), None)

    def _usually(self, number: int) -> int:
        """A scalar that equals this one wherever the usual mask is true."""
        op, _, operands, _ = self.code[number]
        if op == "select" and self.usual is not None and self._implies(self.usual, operands[0]):
            return self._usually(operands[1])
        if op == "add":
            for kept, dropped in (operands, operands[::-1]):
                is_select = self.code[dropped].op == "select"
                if is_select and self.code.value(self._usually(dropped)) == 0:
                    return self._usually(kept)
        return number

    def _implies(self, mask: int, other: int) -> bool:
        op, _, operands, _ = self.code[mask]
        return mask == other or (op == "and" and any(self._implies(o, other) for o in operands))

"""The loops over time, around a step's statements. One text serves the CPU and CUDA.

Every buffer has the aircraft on its last axis. A kernel's operands are the job's, and going
backwards also the checkpoints and the results' cotangents.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from jaxsim.engines.fused.job import Step, StepCode, step_code
from jaxsim.engines.fused.pieces import in_pieces
from jaxsim.engines.fused.statements import Writer

_WORTH_A_BRANCH = 8  # selects
_LONGEST_FUNCTION = 12_000  # lines


@dataclass(frozen=True)
class Style:
    """What suits a target. Neither changes a result."""

    interleaves_tables: bool
    # The tape holds every value that unwinding reads; else the carry, and steps are run once more.
    tapes_everything: bool


@dataclass(frozen=True)
class Kernel:
    text: str
    buffers: int
    tape_width: int  # values that the backward pass keeps for each step of a block
    is_double: bool
    is_in_pieces: bool = False


def forward_kernel(step: Step, wanted: tuple[int, ...], style: Style) -> Kernel:
    """``wanted`` are the results to write, by their places in ``Job.result_shapes``."""
    text = _Text(step, step_code(step), style)
    carried, count = len(step.carried), len(step.watched)
    buffers = {result: len(step.types) + place for place, result in enumerate(wanted)}
    finals = {place: buffers[place] for place in range(carried) if place in buffers}
    samples = {
        w: buffers[carried + i] for i, w in enumerate(step.watched) if carried + i in buffers
    }
    checkpoints = buffers.get(carried + count)
    roots = [
        v
        for place in (range(carried) if checkpoints else (*finals, *samples))
        for v in text.carry[place]
    ]
    moves = _closed(text, text.moves, roots)

    loop = []
    if checkpoints:
        stores = [
            f"store(job, {checkpoints}, b * {step.carry_size} + {i}, lane, v{v});"
            for i, v in enumerate(text.moves)
        ]
        loop += _block("if (k == b * job->block)", [*stores, "b++;"])
    loop += text.advance(moves)
    stores = [
        f"store(job, {buffer}, {_row('sample', text.carry[place], element)}, lane, v{v});"
        for place, buffer in samples.items()
        for element, v in enumerate(text.carry[place])
    ]
    loop += _block("if (--due == 0)", [*stores, "due = job->every, sample++;"])
    body = [
        *(text.load(v, "real") for v in moves),
        "int64_t b = 0, sample = 0, due = job->every;",
        *_block("for (int64_t k = 0; k < job->steps; k++)", loop),
        *(
            f"store(job, {buffer}, {element}, lane, v{v});"
            for place, buffer in finals.items()
            for element, v in enumerate(text.carry[place])
        ),
    ]
    return text.kernel(body, len(step.types) + len(wanted), tape_width=0)


def backward_kernel(
    step: Step, given: tuple[int, ...], differentiated: tuple[int, ...], style: Style
) -> Kernel:
    """Each block is flown again from its checkpoint onto a tape, and then unwound.

    ``given`` are the results that have cotangents.
    """
    both = step_code(step, differentiated)
    text, checkpoints = _Text(step, both, style), len(step.types)
    cotangents = {result: checkpoints + 1 + place for place, result in enumerate(given)}
    outputs = {
        operand: checkpoints + 1 + len(given) + i for i, operand in enumerate(differentiated)
    }
    back_moves, results, taped = _plan_unwinding(text, both, differentiated, style)
    moves = _closed(text, text.moves, taped)
    replay = text.advance(moves, taped)
    restore = [
        f"real v{v} = load_real(job, {checkpoints}, b * {step.carry_size} + {i}, lane);"
        for i, v in enumerate(text.moves)
        if v in moves
    ]
    first, seeds = _load_cotangents(step, both, cotangents, back_moves)
    zeros, gather, finish = _store_gradients(text, both, outputs)
    unwind = [
        *_block("if (k + 1 == (sample + 1) * job->every)", [*seeds, "sample--;"]),
        *(f"recall(tape, k - first, {i}, {text.code[v].type}, v{v});" for i, v in enumerate(taped)),
        *text.compute(results, given=taped),
        *gather,
        *text.assign(back_moves),
    ]
    each_block = [
        "const int64_t first = b * job->block;",
        "const int64_t end = first + job->block < job->steps ? first + job->block : job->steps;",
        *_block("", [*restore, *_block("for (int64_t k = first; k < end; k++)", replay)]),
        *_block("for (int64_t k = end - 1; k >= first; k--)", unwind),
    ]
    body = [
        *first,
        *zeros,
        "int64_t sample = job->steps / job->every - 1;",
        *_block("for (int64_t b = (job->steps - 1) / job->block; b >= 0; b--)", each_block),
        *finish,
    ]
    return text.kernel(body, checkpoints + 1 + len(given) + len(differentiated), len(taped))


def _plan_unwinding(
    text: "_Text", both: StepCode, differentiated: tuple[int, ...], style: Style
) -> tuple[dict[int, int], list[int], list[int]]:
    """The cotangents that move from step to step, all that unwinding computes, and the tape."""
    step, code = text.step, text.code
    results = [g for operand in differentiated for g in both.gradients[operand]]
    all_moves = {
        cotangent: gradient
        for place, operand in enumerate(step.carried)
        for cotangent, gradient in zip(both.cotangents[place], both.gradients[operand], strict=True)
    }
    returned = [
        cotangent
        for operand in differentiated
        if operand in step.carried
        for cotangent in both.cotangents[operand - step.carried.start]
    ]
    back_moves = _closed(text, all_moves, [*results, *returned])
    results += back_moves.values()
    needed = code.needed(results)
    if not style.tapes_everything:
        return back_moves, results, [v for v in needed if v in text.moves]
    backward = code.dependents(all_moves)
    read = {operand for v in needed if v in backward for operand in code[v].operands}
    return back_moves, results, sorted({*read, *results} & text.varying - backward)


def _load_cotangents(
    step: Step, both: StepCode, buffers: Mapping[int, int], moving: Mapping[int, int]
) -> tuple[list[str], list[str]]:
    """Those of the last carry, and those that each sample adds."""
    first, seeds = [], []
    for place, numbers in enumerate(both.cotangents):
        for element, v in enumerate(numbers):
            loaded = f"load_real(job, {buffers.get(place)}, {element}, lane)"
            if v in moving:
                first.append(f"real v{v} = {loaded if place in buffers else 'splat_real(0)'};")
    for result, place in enumerate(step.watched, start=len(step.carried)):
        numbers = both.cotangents[place]
        seeds += [
            f"v{v} += load_real(job, {buffers[result]}, {_row('sample', numbers, element)}, lane);"
            for element, v in enumerate(numbers)
            if result in buffers and v in moving
        ]
    return first, seeds


def _store_gradients(
    text: "_Text", both: StepCode, buffers: Mapping[int, int]
) -> tuple[list[str], list[str], list[str]]:
    """The lines ahead of the loops, within them, and after them."""
    step = text.step
    zeros, gather, finish = [], [], []
    for operand, buffer in buffers.items():
        numbers = both.gradients[operand]
        for element, gradient in enumerate(map(text.writer.name, numbers)):
            if operand in step.rows:
                row = _row("k", numbers, element)
                gather.append(f"store(job, {buffer}, {row}, lane, {gradient});")
                continue
            total = f"total{operand}_{element}"
            if operand in step.carried:
                total = f"v{both.cotangents[operand - step.carried.start][element]}"
            else:
                zeros.append(f"real {total} = splat_real(0);")
                gather.append(f"{total} += {gradient};")
            finish.append(f"store(job, {buffer}, {element}, lane, {total});")
    return zeros, gather, finish


def _row(counter: str, array: Sequence[int], element: int) -> str:
    """Where an element is, in a buffer that holds the array for each value of a counter."""
    return f"{counter} * {len(array)} + {element}"


class _Text:
    """Writes the parts of one kernel, and gathers what they need that doesn't change in time."""

    def __init__(self, step: Step, both: StepCode, style: Style) -> None:
        self.step, self.code, self.operands = step, both.code, both.operands
        self.writer = Writer(both.code, style.interleaves_tables)
        self.carry = [both.operands[place] for place in step.carried]
        pairs = zip(self.carry, both.next_carry, strict=True)
        self.moves = {v: new for old, news in pairs for v, new in zip(old, news, strict=True)}
        self.rows = {v for place in step.rows for v in both.operands[place]}
        cotangents = (v for numbers in both.cotangents for v in numbers)
        self.varying = self.code.dependents([*self.moves, *self.rows, *cotangents])
        self.hoisted: set[int] = set()

    def load(self, number: int, declaration: str) -> str:
        (operand, element), type = self.code[number].detail, self.code[number].type
        element = _row("k", self.operands[operand], element) if number in self.rows else element
        return f"{declaration} v{number} = load_{type}(job, {operand}, {element}, lane);"

    def compute(self, results: Iterable[int], given: Iterable[int] = ()) -> list[str]:
        needed = self.code.needed(results, set(given))
        self.hoisted.update(v for v in needed if v not in self.varying)
        loads = [self.load(v, "const real") for v in needed if v in self.rows]
        return loads + self.writer.statements([v for v in needed if v in self.varying])

    def advance(self, moves: Mapping[int, int], taped: Sequence[int] = ()) -> list[str]:
        """One step. Where one mask decides whether much of the carry moves, a branch is cheaper."""
        code = self.code
        guarded = {
            v: code[new].operands
            for v, new in moves.items()
            if code[new].op == "select" and code[new].operands[2] == v
        }
        mask, count = (Counter(g[0] for g in guarded.values()).most_common(1) or [(0, 0)])[0]
        records = [
            f"record(tape, k - first, {i}, {code[v].type}, v{v});" for i, v in enumerate(taped)
        ]
        if count < _WORTH_A_BRANCH:
            return [*self.compute([*moves.values(), *taped]), *records, *self.assign(moves)]
        usual = {**moves, **{v: new for v, (chooser, new, _) in guarded.items() if chooser == mask}}
        results = [mask, *usual.values(), *taped]
        rare = self.compute(moves.values(), given=code.needed(results))
        return [
            *self.compute(results),
            *records,
            *_block(f"if (in_every_lane({self.writer.name(mask)}))", self.assign(usual)),
            *_block("else", [*rare, *self.assign(moves)]),
        ]

    def assign(self, moves: Mapping[int, int]) -> list[str]:
        """All at once: one value's next may be another's present."""
        held = [f"const real next{v} = {self.writer.name(new)};" for v, new in moves.items()]
        return [*held, *(f"v{v} = next{v};" for v in moves)]

    def kernel(self, body: list[str], buffers: int, tape_width: int) -> Kernel:
        hoisted = sorted(self.hoisted)
        loads = [
            self.load(v, f"const {self.code[v].type}")
            for v in hoisted
            if self.code[v].op == "input"
        ]
        body = [*loads, *self.writer.statements(hoisted), *body]
        is_long = self.step.is_large or len(body) > _LONGEST_FUNCTION
        pieces, body = in_pieces(body) if is_long else ([], body)
        head = "KERNEL void fly(const job_t *job, const int64_t lane, const tape_t tape)"
        text = "\n".join([*self.writer.tables(), *pieces, *_block(head, body), ""])
        return Kernel(text, buffers, tape_width, self.step.real.itemsize == 8, is_long)


def _closed(text: _Text, moves: Mapping[int, int], roots: Iterable[int]) -> dict[int, int]:
    """Those of ``moves`` that ``roots`` depend on, over any number of steps."""
    seen: set[int] = set()
    pending = list(roots)
    while pending:
        reached = text.code.needed(pending, seen)
        seen.update(reached)
        pending = [moves[v] for v in reached if v in moves]
    return {v: new for v, new in moves.items() if v in seen}


def _block(head: str, lines: list[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *(f"  {line}" for line in lines), "}"]

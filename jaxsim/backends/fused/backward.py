"""The backward kernel: each block is flown again from its checkpoint onto a tape, and unwound."""

from collections.abc import Mapping

from jaxsim.backends.fused.buffers import Area
from jaxsim.backends.fused.job import KernelStep, StepCode, step_code
from jaxsim.backends.fused.kernels import Kernel, KernelText, row
from jaxsim.backends.fused.routines import Sinks, Style, block


def backward_kernel(
    step: KernelStep, given: tuple[int, ...], differentiated: tuple[int, ...], style: Style
) -> Kernel:
    """``given`` are the results that have cotangents."""
    both = step_code(step, differentiated)
    text, checkpoints = KernelText(step, both, style), len(step.types)
    run, now, back = text.routines.run, text.area("now"), text.area("back")
    cotangents = {result: checkpoints + 1 + place for place, result in enumerate(given)}
    outputs = {
        operand: checkpoints + 1 + len(given) + i for i, operand in enumerate(differentiated)
    }
    back_moves, taped = _plan(text, both, differentiated, style)
    moves = text.reached(text.moves, taped)
    tape = {v: text.tape.at(v, text.code[v].type) for v in taped}
    restore = [
        f"{now.at(v)} = load_real(job, {checkpoints}, b * {step.carry_size} + {i}, lane);"
        for i, v in enumerate(text.moves)
        if v in moves
    ]
    first, seeds = _load_cotangents(step, both, cotangents, back_moves, back)
    zeros, gather, finish = _store_gradients(step, both, outputs, back, text.area("sums"))
    record = [(v, f"{slot} = {{}};") for v, slot in tape.items()]
    replay = ["tape = TAPE_ROW(k - first);", *text.advance(moves, now, {}, record)]
    seed = ["const int64_t b = sample--;", *run(seeds)]
    unwind = [
        *block("if (k + 1 == (sample + 1) * job->every)", seed),
        "tape = TAPE_ROW(k - first);",
        *text.advance(back_moves, back, tape, gather),
    ]
    each_block = [
        "const int64_t first = b * job->block;",
        "const int64_t end = first + job->block < job->steps ? first + job->block : job->steps;",
        *run(restore),
        *block("for (k = first; k < end; k++)", replay),
        *block("for (k = end - 1; k >= first; k--)", unwind),
    ]
    body = [
        *run([*first, *zeros]),
        "int64_t sample = job->steps / job->every - 1;",
        *block("for (b = (job->steps - 1) / job->block; b >= 0; b--)", each_block),
        *run(finish),
    ]
    return text.kernel(body, checkpoints + 1 + len(given) + len(differentiated))


def _plan(
    text: KernelText, both: StepCode, differentiated: tuple[int, ...], style: Style
) -> tuple[dict[int, int], list[int]]:
    """Returns the cotangents that move from step to step, and the values to put on the tape."""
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
    back_moves = text.reached(all_moves, [*results, *returned])
    results += [*back_moves.values(), *([] if text.usual is None else [text.usual])]
    needed = code.needed(results)
    if not style.tapes_everything:
        return back_moves, [v for v in needed if v in text.moves]
    backward = code.dependents(all_moves)
    read = {operand for v in needed if v in backward for operand in code[v].operands}
    return back_moves, sorted({*read, *results} & text.varying - backward)


def _load_cotangents(
    step: KernelStep,
    both: StepCode,
    buffers: Mapping[int, int],
    moving: Mapping[int, int],
    back: Area,
) -> tuple[list[str], list[str]]:
    """Returns the statements for the last carry's cotangents, and for those of each sample."""
    first, seeds = [], []
    for place, numbers in enumerate(both.cotangents):
        for element, v in enumerate(numbers):
            loaded = f"load_real(job, {buffers.get(place)}, {element}, lane)"
            if v in moving:
                first.append(f"{back.at(v)} = {loaded if place in buffers else 'splat_real(0)'};")
    for result, place in enumerate(step.watched, start=len(step.carried)):
        numbers = both.cotangents[place]
        seeds += [
            f"{back.at(v)} += load_real(job, {buffers[result]}, {row('b', numbers, i)}, lane);"
            for i, v in enumerate(numbers)
            if result in buffers and v in moving
        ]
    return first, seeds


def _store_gradients(
    step: KernelStep, both: StepCode, buffers: Mapping[int, int], back: Area, sums: Area
) -> tuple[list[str], Sinks, list[str]]:
    """Returns what comes ahead of the loops, within them, and after them."""
    zeros, gather, finish = [], [], []
    for operand, buffer in buffers.items():
        numbers = both.gradients[operand]
        for element, gradient in enumerate(numbers):
            if operand in step.rows:
                place = row("k", numbers, element)
                gather.append((gradient, f"store(job, {buffer}, {place}, lane, {{}});"))
                continue
            if operand in step.carried:
                total = back.at(both.cotangents[operand - step.carried.start][element])
            else:
                total = sums.at((operand, element))
                zeros.append(f"{total} = splat_real(0);")
                gather.append((gradient, f"{total} += {{}};"))
            finish.append(f"store(job, {buffer}, {element}, lane, {total});")
    return zeros, gather, finish

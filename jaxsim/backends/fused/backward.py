"""Generation of the backward kernel, which computes a reverse-mode gradient.

The kernel takes the blocks of steps from last to first. It flies each block again from its
checkpoint to fill a tape, and then propagates the cotangents back through the tape.
"""

from collections.abc import Mapping

from jaxsim.backends.fused.buffers import SlotArray
from jaxsim.backends.fused.job import KernelStep, StepCode, step_code
from jaxsim.backends.fused.kernels import Kernel, KernelBuilder, buffer_row
from jaxsim.backends.fused.routines import CodegenOptions, Sinks, block


def backward_kernel(
    step: KernelStep,
    seeded: tuple[int, ...],
    differentiated: tuple[int, ...],
    options: CodegenOptions,
) -> Kernel:
    """Generate the kernel for the gradients with respect to the ``differentiated`` operands.

    ``seeded`` holds the indices of the results that have cotangents.
    """
    scalars = step_code(step, differentiated)
    builder, checkpoints = KernelBuilder(step, scalars, options), len(step.types)
    wrap = builder.routines.wrap
    # `current` holds the carry, and `adjoints` holds its cotangents.
    current, adjoints = builder.new_slots("carry"), builder.new_slots("cotangents")
    # The buffers are the operands, the checkpoints, the cotangents and the gradients, in order.
    cotangent_buffers = {result: checkpoints + 1 + index for index, result in enumerate(seeded)}
    gradient_buffers = {
        operand: checkpoints + 1 + len(seeded) + i for i, operand in enumerate(differentiated)
    }
    cotangent_updates, taped = _plan(builder, scalars, differentiated, options)
    updates = builder.live_updates(builder.updates, taped)
    tape = {v: builder.tape.at(v, builder.code[v].type) for v in taped}
    restore = [
        f"{current.at(v)} = load_real(job, {checkpoints}, b * {step.carry_size} + {i}, flight);"
        for i, v in enumerate(builder.updates)
        if v in updates
    ]
    final_seeds, sample_seeds = _load_cotangents(
        step, scalars, cotangent_buffers, cotangent_updates, adjoints
    )
    initialise, accumulate, finish = _store_gradients(
        step, scalars, gradient_buffers, adjoints, builder.new_slots("sums")
    )
    record = [(v, f"{slot} = {{}};") for v, slot in tape.items()]
    replay = ["tape = TAPE_ROW(k - first);", *builder.advance(updates, current, {}, record)]
    seed = ["const int64_t b = sample--;", *wrap(sample_seeds)]
    reverse = [
        *block("if (k + 1 == (sample + 1) * job->every)", seed),
        "tape = TAPE_ROW(k - first);",
        *builder.advance(cotangent_updates, adjoints, tape, accumulate),
    ]
    each_block = [
        "const int64_t first = b * job->block_size;",
        "const int64_t end = "
        "first + job->block_size < job->steps ? first + job->block_size : job->steps;",
        *wrap(restore),
        *block("for (k = first; k < end; k++)", replay),
        *block("for (k = end - 1; k >= first; k--)", reverse),
    ]
    body = [
        *wrap([*final_seeds, *initialise]),
        "int64_t sample = job->steps / job->every - 1;",
        *block("for (b = (job->steps - 1) / job->block_size; b >= 0; b--)", each_block),
        *wrap(finish),
    ]
    return builder.kernel(body, checkpoints + 1 + len(seeded) + len(differentiated))


def _plan(
    builder: KernelBuilder,
    scalars: StepCode,
    differentiated: tuple[int, ...],
    options: CodegenOptions,
) -> tuple[dict[int, int], list[int]]:
    """Return the updates of the cotangents carried between steps, and the value ids to tape."""
    step, code = builder.step, builder.code
    results = [g for operand in differentiated for g in scalars.gradients[operand]]
    all_updates = {
        cotangent: gradient
        for index, operand in enumerate(step.carried)
        for cotangent, gradient in zip(
            scalars.cotangents[index], scalars.gradients[operand], strict=True
        )
    }
    returned = [
        cotangent
        for operand in differentiated
        if operand in step.carried
        for cotangent in scalars.cotangents[operand - step.carried.start]
    ]
    cotangent_updates = builder.live_updates(all_updates, [*results, *returned])
    results += cotangent_updates.values()
    if builder.update_mask is not None:
        results.append(builder.update_mask)
    needed = code.needed(results)
    if not options.tapes_intermediates:
        return cotangent_updates, [v for v in needed if v in builder.updates]
    backward = code.dependents(all_updates)
    read = {operand for v in needed if v in backward for operand in code[v].operands}
    return cotangent_updates, sorted({*read, *results} & builder.varying - backward)


def _load_cotangents(
    step: KernelStep,
    scalars: StepCode,
    buffers: Mapping[int, int],
    live: Mapping[int, int],
    adjoints: SlotArray,
) -> tuple[list[str], list[str]]:
    """Return the statements that load the final carry's cotangents, and those of each sample."""
    final_seeds, sample_seeds = [], []
    for index, ids in enumerate(scalars.cotangents):
        for element, v in enumerate(ids):
            loaded = f"load_real(job, {buffers.get(index)}, {element}, flight)"
            if v in live:
                seed = loaded if index in buffers else "splat_real(0)"
                final_seeds.append(f"{adjoints.at(v)} = {seed};")
    for result, index in enumerate(step.recorded, start=len(step.carried)):
        ids = scalars.cotangents[index]
        sample_seeds += [
            f"{adjoints.at(v)} += "
            f"load_real(job, {buffers[result]}, {buffer_row('b', ids, i)}, flight);"
            for i, v in enumerate(ids)
            if result in buffers and v in live
        ]
    return final_seeds, sample_seeds


def _store_gradients(
    step: KernelStep,
    scalars: StepCode,
    buffers: Mapping[int, int],
    adjoints: SlotArray,
    sums: SlotArray,
) -> tuple[list[str], Sinks, list[str]]:
    """Return the code that stores gradients: its parts before, inside and after the loops."""
    initialise, accumulate, finish = [], [], []
    for operand, buffer in buffers.items():
        ids = scalars.gradients[operand]
        for element, gradient in enumerate(ids):
            if operand in step.rows:
                position = buffer_row("k", ids, element)
                accumulate.append((gradient, f"store(job, {buffer}, {position}, flight, {{}});"))
                continue
            if operand in step.carried:
                total = adjoints.at(scalars.cotangents[operand - step.carried.start][element])
            else:
                total = sums.at((operand, element))
                initialise.append(f"{total} = splat_real(0);")
                accumulate.append((gradient, f"{total} += {{}};"))
            finish.append(f"store(job, {buffer}, {element}, flight, {total});")
    return initialise, accumulate, finish

"""Generation of the forward kernel: the loop over time around a step's routines.

The same source serves the CPU and CUDA. Every buffer has the batch on its last axis. A kernel's
operands are those of its job; a backward kernel also takes the checkpoints and the cotangents of
the results. In the generated C, ``k`` counts steps, and ``b`` counts blocks or samples.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from jaxsim.backends.fused.buffers import SlotArray, move_slots
from jaxsim.backends.fused.job import KernelStep, StepCode, step_code
from jaxsim.backends.fused.routines import CodegenOptions, Routines, Sinks, Sources, block
from jaxsim.compiler.code import MASK

_MIN_SELECTS_FOR_BRANCH = 8  # fewer selects on one mask cost less than a branch
_MAX_UNSPLIT_SCALARS = 12_000  # the routines of a longer step are split

Updates = Mapping[int, int]  # maps each carried value's id to the id of its next value


@dataclass(frozen=True)
class Kernel:
    """A kernel's generated source, and the sizes that the runtime headers need."""

    text: str
    buffers: int
    slots: int  # the total size of the slot arrays
    tape_width: int  # slots that the backward pass keeps for each step of a block
    is_double: bool
    is_split: bool


def forward_kernel(step: KernelStep, wanted: tuple[int, ...], options: CodegenOptions) -> Kernel:
    """Generate the forward kernel. ``wanted`` holds indices into ``KernelJob.result_shapes``."""
    builder = KernelBuilder(step, step_code(step), options)
    wrap, current = builder.routines.wrap, builder.new_slots("carry")
    carried, count = len(step.carried), len(step.recorded)
    buffers = {result: len(step.types) + index for index, result in enumerate(wanted)}
    finals = {index: buffers[index] for index in range(carried) if index in buffers}
    samples = {
        w: buffers[carried + i] for i, w in enumerate(step.recorded) if carried + i in buffers
    }
    checkpoints = buffers.get(carried + count)
    stored_indices = range(carried) if checkpoints else (*finals, *samples)
    stored_ids = [v for index in stored_indices for v in builder.carry[index]]
    updates = builder.live_updates(builder.updates, stored_ids)

    def store(buffer: int, counter: str, ids: Sequence[int]) -> list[str]:
        return [
            f"store(job, {buffer}, {buffer_row(counter, ids, element)}, flight, {current.at(v)});"
            for element, v in enumerate(ids)
        ]

    start, loop = wrap([f"{current.at(v)} = {builder.inputs[v]};" for v in updates]), []
    if checkpoints:
        on_checkpoint = [*wrap(store(checkpoints, "b", [*updates])), "b++;"]
        loop += block("if (k == b * job->block_size)", on_checkpoint)
    loop += builder.advance(updates, current, {})
    stores = [
        line for w, buffer in samples.items() for line in store(buffer, "b", builder.carry[w])
    ]
    on_sample = ["const int64_t b = sample++;", *wrap(stores), "countdown = job->every;"]
    loop += block("if (--countdown == 0)", on_sample)
    finish = [line for i, buffer in finals.items() for line in store(buffer, "0", builder.carry[i])]
    body = [
        *start,
        "int64_t sample = 0, countdown = job->every;",
        *block("for (k = 0; k < job->steps; k++)", loop),
        *wrap(finish),
    ]
    return builder.kernel(body, len(step.types) + len(wanted))


def buffer_row(counter: str, array: Sequence[int], element: int) -> str:
    """Return the C index of an element in a buffer that holds ``array`` for each ``counter``."""
    return f"{counter} * {len(array)} + {element}"


class KernelBuilder:
    """The parts of code generation that the forward and the backward kernel share."""

    def __init__(self, step: KernelStep, scalars: StepCode, options: CodegenOptions) -> None:
        self.step, self.code = step, scalars.code
        self.carry = [scalars.operands[index] for index in step.carried]
        pairs = zip(self.carry, scalars.next_carry, strict=True)
        self.updates = {
            v: new for old, new_ids in pairs for v, new in zip(old, new_ids, strict=True)
        }
        self.inputs = {
            v: f"load_{self.code[v].type}(job, {operand}, "
            f"{buffer_row('k', ids, element) if operand in step.rows else element}, flight)"
            for operand, ids in enumerate(scalars.operands)
            for element, v in enumerate(ids)
        }
        rows = (v for index in step.rows for v in scalars.operands[index])
        cotangents = (v for ids in scalars.cotangents for v in ids)
        self.varying = self.code.dependents([*self.updates, *rows, *cotangents])
        is_long = step.is_large or len(self.code.scalars) > _MAX_UNSPLIT_SCALARS
        is_long |= options.splits_single_calls and self.varying.isdisjoint(self.updates.values())
        self.routines = Routines(self.code, self.inputs, self.varying, options, is_long)
        self.tape = SlotArray("tape", macro="TAPED")
        self.update_mask = self._find_update_mask()

    def new_slots(self, name: str, like: SlotArray | None = None) -> SlotArray:
        self.routines.slot_arrays.append(like.with_same_layout(name) if like else SlotArray(name))
        return self.routines.slot_arrays[-1]

    def live_updates(self, updates: Updates, roots: Iterable[int]) -> dict[int, int]:
        """Return the ``updates`` that ``roots`` depend on, over any number of steps."""
        seen: set[int] = set()
        pending = list(roots)
        while pending:
            reached = self.code.needed(pending, seen)
            seen.update(reached)
            pending = [updates[v] for v in reached if v in updates]
        return {v: new for v, new in updates.items() if v in seen}

    def advance(
        self, updates: Updates, current: SlotArray, given: Sources, extra_sinks: Sinks = ()
    ) -> list[str]:
        """Return the statements of one iteration, which updates the carry in ``current``.

        An aircraft that has stopped keeps its carry. The main routine assumes that none has
        stopped, and a second routine corrects the result when one has. That is cheaper than a
        select for each carried value.
        """
        routines, code = self.routines, self.code
        sources = {**given, **{v: current.at(v) for v in updates}}
        following = self.new_slots(f"{current.name}_next", current)
        assumed = {v: self._assuming_update(new) for v, new in updates.items()}
        sinks = [*((new, f"{following.at(v)} = {{}};") for v, new in assumed.items()), *extra_sinks]
        if self.update_mask is None or assumed == updates:
            return [*routines.compute(sinks, sources), move_slots(current, following)]

        computed = set(routines.needed([self.update_mask, *(v for v, _ in sinks)], sources))
        known = {new: following.at(v) for v, new in assumed.items() if new in computed} | sources
        correction_ids = routines.needed(updates.values(), dict.fromkeys(computed, "") | sources)
        correction_reads = {operand for v in correction_ids for operand in code[v].operands}
        for value_id in correction_reads & computed - known.keys():
            known[value_id] = routines.temporaries.at(value_id, code[value_id].type)
            sinks.append((value_id, f"{known[value_id]} = {{}};"))
        mask_slot = routines.temporaries.at("update_mask", MASK)
        corrected = self.new_slots(f"{current.name}_corrected", current)
        corrections = [(new, f"{corrected.at(v)} = {{}};") for v, new in updates.items()]
        correct = [*routines.compute(corrections, known, "COLD"), move_slots(following, corrected)]
        return [
            *routines.compute([*sinks, (self.update_mask, f"{mask_slot} = {{}};")], sources),
            *block(f"if (!in_every_lane({mask_slot}))", correct),
            move_slots(current, following),
        ]

    def kernel(self, body: list[str], buffers: int) -> Kernel:
        """Return the finished kernel, whose entry point runs the prologue and then ``body``."""
        routines = self.routines
        prologue = routines.prologue()
        names = [slot_array.name for slot_array in (*routines.slot_arrays, self.tape)]
        sizes = [len(slot_array.indices) or 1 for slot_array in routines.slot_arrays]
        *offsets, slots = accumulate(sizes, initial=0)
        counters = ("flight", "k", "b")
        parameters = [
            *(f"const int64_t {n}" for n in counters),
            *map("SLOT_ARRAY {}".format, names),
        ]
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
                "KERNEL void fly(const job_t *job, const int64_t flight, slot *const scratch)",
                [*declarations, *prologue, *body],
            ),
        ]
        is_double, width = self.step.real.itemsize == 8, len(self.tape.indices)
        return Kernel("\n".join(lines), buffers, slots, width, is_double, routines.is_split)

    def _find_update_mask(self) -> int | None:
        """Return the mask that selects between the new and old values of much of the carry.

        Return None if no mask does so often enough to be worth a branch.
        """
        masks = Counter(
            self.code[new].operands[0]
            for v, new in self.updates.items()
            if self.code[new].op == "select" and self.code[new].operands[2] == v
        )
        return next(
            (m for m, count in masks.most_common(1) if count >= _MIN_SELECTS_FOR_BRANCH), None
        )

    def _assuming_update(self, value_id: int) -> int:
        """Return a simpler scalar that equals this one wherever the update mask is true."""
        op, _, operands, _ = self.code[value_id]
        mask = self.update_mask
        if op == "select" and mask is not None and self._implies(mask, operands[0]):
            return self._assuming_update(operands[1])
        if op == "add":
            for kept, dropped in (operands, operands[::-1]):
                is_select = self.code[dropped].op == "select"
                if is_select and self.code.value(self._assuming_update(dropped)) == 0:
                    return self._assuming_update(kept)
        return value_id

    def _implies(self, mask: int, other: int) -> bool:
        op, _, operands, _ = self.code[mask]
        return mask == other or (op == "and" and any(self._implies(o, other) for o in operands))

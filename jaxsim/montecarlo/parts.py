"""Runs a function of one case over a batch of any size, in parts, on every device and process."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from operator import methodcaller
from typing import Any

import jax
import numpy as np

from jaxsim.backends.devices import device_of, local_devices
from jaxsim.compiler.jax_internals import from_every_process

_VALUES_PER_STATE = 1000  # including the working memory of its trim


def in_chunks(count: int, size: int) -> Iterator[np.ndarray]:
    """Yield indices of one size, so that one compilation serves. The last repeats as padding."""
    for first in range(0, count, size):
        yield np.arange(first, first + size).clip(0, count - 1)


def take(tree: Any, rows: Any) -> Any:
    return jax.tree.map(lambda x: np.asarray(x)[rows], tree)


def joined(parts: list[Any], count: int | None = None) -> Any:
    return jax.tree.map(lambda *each: np.concatenate(list(map(np.asarray, each)))[:count], *parts)


def device_count() -> int:
    return len(local_devices()) * jax.process_count()


def most_that_fit(values: int) -> int:
    """Return how many cases fit in one part, if each has this many values beside its state.

    The limit is higher on a GPU, which needs about 50,000 aircraft to stay busy.
    """
    memory = (device_of().memory_stats() or {}).get("bytes_limit")
    per_device = min(memory // 32, 2**29) if memory else 2**25
    return max(per_device // (values + _VALUES_PER_STATE), 1) * device_count()


def part_size(cases: int, most: int) -> int:
    """Return the size of equal parts, which need the least padding."""
    return -(-cases // -(-cases // most))


class PartRunner:
    """A function of one case, compiled once for parts of one ``size``.

    Each device runs the program that a lone one would. A sharded program would round differently.
    Under ``jax.distributed`` every process must make the same calls. Each computes its own share of
    a part, and all get the whole result.
    """

    def __init__(self, function: Callable[..., Any], size: int) -> None:
        self.size, self._devices = size + -size % device_count(), local_devices()
        self._function = jax.jit(jax.vmap(function, (0, None)))
        self._programs: list[Any] = []

    def __call__(self, batch: Any, shared: Any = None) -> Iterator[Any]:
        """Yield ``function(case, shared)`` for the cases of a batch, as parts of NumPy arrays."""
        count = len(jax.tree.leaves(batch)[0])
        for rows in in_chunks(count, self.size):
            own = rows.reshape(jax.process_count(), len(self._devices), -1)[jax.process_index()]
            shares = jax.device_put([take(batch, each) for each in own], self._devices)
            if not self._programs:
                lowered = [self._function.lower(share, shared) for share in shares]
                with ThreadPoolExecutor() as threads:
                    self._programs = list(threads.map(methodcaller("compile"), lowered))
            running = [run(x, shared) for run, x in zip(self._programs, shares, strict=True)]
            found = joined(running) if running[1:] else running[0]
            found = _gathered(found) if jax.process_count() > 1 else found
            yield take(found, np.s_[: count - rows[0]])


def _gathered(own: Any) -> Any:
    """Join every process's arrays. They travel as one, as many gathers can deadlock on CPUs."""
    leaves, structure = jax.tree.flatten(jax.device_get(own))
    shares = from_every_process(np.frombuffer(b"".join(x.tobytes() for x in leaves), np.uint8))
    pieces = np.split(shares, np.cumsum([x.nbytes for x in leaves])[:-1], axis=1)
    return jax.tree.unflatten(
        structure,
        [
            np.frombuffer(piece.tobytes(), x.dtype).reshape(len(x) * len(shares), *x.shape[1:])
            for piece, x in zip(pieces, leaves, strict=True)
        ],
    )

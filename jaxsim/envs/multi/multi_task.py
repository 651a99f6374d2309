"""``MultiTask``: a ``Task`` for each of several aircraft, and how they start together."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from jaxsim.envs.multi.relative_geometry import POSE_READS
from jaxsim.envs.multi.scene import SEPARATOR, Scene
from jaxsim.envs.task import Task, Values, observations

ALL = "__all__"  # JaxMARL's key for the whole episode


@dataclass(frozen=True)
class MultiTask:
    """The definition of a task for several aircraft.

    A role's functions take a ``p`` that holds its own properties and targets, and these:

    - ``local/north-ft``, ``local/east-ft`` and ``local/down-ft``: its place in the local frame.
    - ``local/active``: whether it is still in the episode.
    - ``NAME:relative/range-ft`` and the other ``relative/`` properties: where the aircraft
      ``NAME`` is, as seen from this one.
    - ``NAME:`` and any other name: that entry of the ``p`` of the aircraft ``NAME``.

    Attributes:
        roles: each aircraft's ``Task``, by the aircraft's name. One with no actions is no agent,
            and flies on its inputs, its targets and its own controls. Targets are drawn in this
            order, so a role's may depend on those before it. A role's ``seconds`` is unused,
            and its ``params`` keep their default values.
        start: a function from a key to conditions for ``trim``, by aircraft. It gives what the
            aircraft have in common, such as a height. Each role's own ``start`` is drawn
            independently, and this overrides its conditions of the same name.
        place: a function from a key and each aircraft's first ``p``, by name, to where aircraft
            start: ``(north, east)`` in feet, by name. Any that it leaves out start at the origin.
        seconds: the time after which an episode is truncated.

    Raises:
        ValueError: if no role has actions, or a name holds a colon or is ``"__all__"``.
    """

    roles: Mapping[str, Task]
    start: Callable[[jax.Array], Mapping[str, Values]] | None = None
    place: Callable[[jax.Array, Mapping[str, Values]], Mapping[str, Any]] | None = None
    seconds: float = 60.0

    def __post_init__(self) -> None:
        for name in self.roles:
            if SEPARATOR in name or name == ALL:
                raise ValueError(f"an aircraft can't be named {name!r}: avoid colons and {ALL}")
        if not any(role.actions for role in self.roles.values()):
            raise ValueError("no role has actions, so the task has no agent")


def refuse_strangers(names: Iterable[str], task: MultiTask, source: str) -> None:
    """Raise if any of the names is not one of the task's aircraft."""
    if unknown := [name for name in names if name not in task.roles]:
        raise ValueError(
            f"{source} names {', '.join(unknown)}, but the aircraft are {', '.join(task.roles)}"
        )


def opening_scene(task: MultiTask, key: jax.Array, read: Callable[[str, str], Any]) -> Scene:
    """Place the aircraft, and then draw their targets."""
    active = dict.fromkeys(task.roles, jnp.ones((), bool))
    unplaced = Scene(task.roles, read, dict.fromkeys(task.roles, jnp.zeros(2)), {}, active)
    views = {name: unplaced.view(name) for name in task.roles}
    key, *keys = jax.random.split(key, 1 + len(task.roles))
    places = task.place(key, views) if task.place else {}
    refuse_strangers(places, task, "the task's place")
    offsets = {}
    for name, p in views.items():
        if (place := jnp.asarray(places.get(name, (0, 0)), float)).shape != (2,):
            raise ValueError(f"the place of {name} must be (north, east); its start has its height")
        # A start that was flown to is already away from its own origin.
        offsets[name] = place - jnp.array([p["local/north-ft"], p["local/east-ft"]])
    targets: dict[str, Values] = {}
    scene = Scene(task.roles, read, offsets, targets, active)
    for (name, role), key in zip(task.roles.items(), keys, strict=True):
        drawn = role.targets(key, scene.view(name))
        targets[name] = {target: jnp.asarray(x, float) for target, x in drawn.items()}
    return scene


def names_needed(
    task: MultiTask, record: Iterable[str]
) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Return, by aircraft, the properties that any role reads from it, and its targets' names."""
    reads = {name: dict.fromkeys(POSE_READS) for name in task.roles}

    def read(aircraft: str, name: str) -> jax.Array:
        reads[aircraft][name] = None
        return jnp.zeros(())

    def call_all() -> Mapping[str, Values]:
        scene = opening_scene(task, jax.random.key(0), read)
        for name, role in task.roles.items():
            p = scene.view(name)
            observations(role, p), role.reward(p), role.terminated(p), [p[x] for x in record]
        return scene.targets

    targets = jax.eval_shape(call_all)
    return {n: list(x) for n, x in reads.items()}, {n: list(x) for n, x in targets.items()}

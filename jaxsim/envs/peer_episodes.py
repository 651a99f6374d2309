"""Episodes that JSBSim flies, with the starts, targets, observations and rewards of an ``Env``."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gymnasium
import jax
import numpy as np

from jaxsim import Case, ModelError
from jaxsim.envs.environment import Env, EnvState, judged, step_inputs
from jaxsim.envs.episodes import Episodes
from jaxsim.envs.keys import key_of
from jaxsim.peer.jobs import WIND_SETTINGS, WINDS, PeerStart
from jaxsim.peer.peer_process import PeerSession, require_jsbsim

_TOUCHING, _HEIGHT = "gear/wow", "position/h-agl-ft"


class PeerEpisodes(Episodes):
    """A batch of episodes, each in a JSBSim process of its own."""

    def __init__(self, env: Env, count: int) -> None:
        require_jsbsim()
        super().__init__(env, count)
        if not env.starts.conditions:
            raise ModelError('backend="jsbsim" needs the start of a task, and not that of a Case')
        _refuse_changing_wind([*env.starts.conditions, *env.task.inputs, *env.task.actions])
        self._sessions = [PeerSession(env.aircraft) for _ in range(count)]
        self._episodes: dict[int, tuple[PeerStart, EnvState]] = {}
        self._observations = np.zeros((count, len(env.task.observations)), np.float32)
        self._begin = jax.jit(
            lambda key, x: (env.starts.conditions_of(key, x), env.reset(key, x)[1])
        )
        self._inputs = jax.jit(lambda state, action: step_inputs(env, state, action))
        self._judged = jax.jit(lambda *x: judged(env, *x))
        self._observe = jax.jit(env.observe)

    def reset(self, chosen: np.ndarray) -> np.ndarray:
        env, keys = self._env, self._next_keys(chosen)
        if not (self._episodes or chosen.all()):
            raise gymnasium.error.ResetNeeded("reset every environment before a reset_mask")
        for index in np.flatnonzero(chosen).tolist():
            conditions, state = jax.device_get(self._begin(key_of(keys[index]), self.params))
            start = PeerStart(Case(env.aircraft, state.aircraft, 1.0), conditions, env.task.trim)
            record = sorted({*state.properties, _TOUCHING, _HEIGHT})
            with tempfile.TemporaryDirectory() as folder:
                flight = {"inputs": {}, "frames": env.repeat, "every": env.repeat}
                job = start.job(Path(folder), may_trim=False, record=record, **flight)
                values = self._sessions[index].start(job)
            state = state._replace(properties={name: values[name] for name in state.properties})
            self._episodes[index] = start, state
            self._observations[index] = self._observe(state, self.params)
        return self._observations.copy()

    def advance(self, actions: Any, counted: Any = True) -> list[np.ndarray]:
        actions, results = self._checked(actions, bool(self._episodes)), []
        self._next_keys(counted)  # so that later episodes are those of jaxsim too
        for index, (session, action) in enumerate(zip(self._sessions, actions, strict=True)):
            start, state = self._episodes[index]
            inputs = jax.device_get(self._inputs(state, action))
            winds = {name: inputs.get(name, steady) for name, steady in start.winds.items()}
            values, has_ended = session.step(start.settings(inputs) | winds)
            touches = not state.aircraft.has_ground and (values[_TOUCHING] or values[_HEIGHT] < 0)
            is_lost = not np.isfinite([*values.values()]).all()
            properties: Any = (
                state.properties if is_lost else {n: values[n] for n in state.properties}
            )
            state = state._replace(properties=properties, steps=state.steps + 1)
            has_stopped = bool(touches or is_lost or state.aircraft.status)
            results.append(self._judged(state, has_stopped, has_ended, self.params))
            self._episodes[index] = start, state
            self._observations[index] = self._observe(state, self.params)
        return [self._observations.copy(), *map(np.array, zip(*results, strict=True))]

    def close(self) -> None:
        for session in self._sessions:
            session.close()


def _refuse_changing_wind(names: Iterable[str]) -> None:
    for name in names:
        if name in WIND_SETTINGS and name not in WINDS:
            raise ModelError(f'backend="jsbsim" takes a wind only by its components, not {name}')

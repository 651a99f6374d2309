"""Compare 4,096 jaxsim environments with one Gymnasium environment that wraps JSBSim.

    python -m benchmarks.environments

Both fly the trainer's heading hold on random actions, twelve frames a step, through Gymnasium's
interface. With ``--ppo``, Stable-Baselines3 trains on the task instead.
"""

import sys
import time
from typing import Any

import gymnasium
import numpy as np

import jaxsim.envs
from benchmarks.cores import use_one_core
from tests import oracle

NAME, COUNT = "jaxsim/HeadingHold-v0", 4096
TASK = jaxsim.envs.TASKS["HeadingHold"]


class JsbsimEnv(gymnasium.Env):
    """The same task in JSBSim. Its resets, which load and trim the aircraft, are not timed."""

    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Box(-10, 10, (len(TASK.observations),))
        self.action_space = gymnasium.spaces.Box(-1, 1, (len(TASK.actions),))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._fdm, self._steps = oracle.trimmed("trainer", {"ic/h-sl-ft": 4500, "ic/vc-kts": 92}), 0
        self._fdm["height"], self._fdm["heading"] = 4500, self.np_random.uniform(-90, 90)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        fdm, self._steps = self._fdm, self._steps + 1
        for level, (name, (low, high)) in zip(action.tolist(), TASK.actions.items(), strict=True):
            fdm[name] = low + (level + 1) / 2 * (high - low)
        for _ in range(12):
            fdm.run()
        return self._observe(), TASK.reward(fdm), TASK.terminated(fdm), self._steps >= 600, {}

    def _observe(self) -> np.ndarray:
        p = self._fdm
        return np.array([x(p) if callable(x) else p[n] / x for n, x in TASK.observations.items()])


def jsbsim_rate() -> float:
    env, seconds, steps, rng = JsbsimEnv(), 0.0, 0, np.random.default_rng(0)
    for episode in range(30):
        env.reset(seed=episode)
        actions, started = rng.uniform(-1, 1, (600, 2)), time.process_time()
        for action in actions:
            steps += 1
            if any(env.step(action)[2:4]):
                break
        seconds += time.process_time() - started
    return steps / seconds


def jaxsim_rate(dynamics: str) -> float:
    envs = gymnasium.make_vec(NAME, COUNT, aircraft=jaxsim.load(dynamics=dynamics))
    actions = np.random.default_rng(0).uniform(-1, 1, (700, COUNT, 2)).astype(np.float32)
    envs.reset(seed=0)
    envs.step(actions[0])
    started = time.process_time()
    for action in actions:
        envs.step(action)
    return actions[..., 0].size / (time.process_time() - started)


def train_with_ppo() -> None:
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy

    model = PPO("MlpPolicy", NAME, seed=0)
    for steps in (0, 60_000):
        model.learn(steps)
        mean, _ = evaluate_policy(model, model.get_env(), 20)
        print(f"After {steps:,} steps, a mean return of {mean:.0f}")


if __name__ == "__main__":
    use_one_core()
    if "--ppo" in sys.argv:
        train_with_ppo()
    else:
        baseline = jsbsim_rate()
        print(f"Around JSBSim: {baseline:,.0f} steps a CPU-second")
        for dynamics in ("point-mass", "rigid-body"):
            rate = jaxsim_rate(dynamics)
            print(f"{COUNT:,} of ours, {dynamics}: {rate:,.0f}, {rate / baseline:.0f}×")

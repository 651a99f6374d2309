"""The scales of the states, controls and parameters, found by probing the dynamics near a guess.

A scale that is far too small hides a variable's gradient, and one that is far too large hides its
errors. Either could pass for convergence, and a guess alone doesn't prevent them: it may be zero,
a token 1e-6, or mostly an offset.
"""

import numpy as np

from jaxsim.optimize.trajectory.probing import NUDGE, Rates, moved

# The factors by which a scale may grow. Larger ones would make rounding errors look like effects.
_MAGNITUDES = 10.0 ** np.arange(14)[:, None, None]
_FAINT, _NOTICEABLE, _OVERWHELMING = 0.01, 0.1, 30.0  # effects, as fractions of a state's scale
_MAX_SHRINKAGE = 1e3  # in one pass, because an effect may be far from linear
_LEAST_SCALE = 1e-6  # as a fraction of a state's size, and of how far its rate could take it
_NARROW, _GENEROUS = 100.0, 1e6  # widths of bounds that give a scale, and that say nothing


class Scaling:
    """Scales for a guess, whose first variables are the states.

    ``rates`` gives the states' rates, and then the running cost. ``defaults`` are the scales that
    need no dynamics, with one node.
    """

    def __init__(
        self,
        rates: Rates,
        guess: np.ndarray,
        defaults: np.ndarray,
        bounds: tuple[np.ndarray, np.ndarray],
        duration: np.ndarray,
    ) -> None:
        self._rates, self._guess, self._bounds, self._base = rates, guess, bounds, rates(guess)
        self._count, self.scales = len(self._base) - 1, defaults.copy()
        self._span, self._size = np.ptp(guess, axis=1), abs(guess).max(axis=1)
        self._width = (bounds[1] - bounds[0]).max(axis=1)
        # A state that decays quickly doesn't gather its rate for long.
        nudges = NUDGE * defaults[: self._count]
        changes = [rates(moved(guess, i, x))[i] - self._base[i] for i, x in enumerate(nudges)]
        decay = np.nan_to_num(-np.stack(changes) / nudges).mean(axis=1)
        self._seconds = np.vstack([duration / np.maximum(decay * duration, 1.0), duration])
        self._drift = self._gathered(self._base)
        self._is_unknown = (self._size == 0) & (self._width >= _NARROW)
        self._scale_by_bounds()
        reach = self._scale_by_reach()
        self._scale_by_cost()
        self._scale_by_effect(reach)

    def _gathered(self, rates: np.ndarray) -> np.ndarray:
        return np.nan_to_num(abs(rates), posinf=0.0).mean(axis=-2) * self._seconds

    def _scale_by_bounds(self) -> None:
        """Take a control's scale from wide bounds too, unless its effect saturates within them."""
        is_limited = self._is_unknown & (self._width < _GENEROUS)
        for index in filter(lambda i: is_limited[i].any(), range(self._count, len(is_limited))):
            factor = np.where(is_limited[index], self._width[index] / 2 / self.scales[index], 1.0)
            near, far = self._effects(index, np.stack([np.ones_like(factor), factor]))[:, :-1]
            self.scales[index] *= np.where((far * _NOTICEABLE > near).any(axis=0), factor, 1.0)

    def _scale_by_reach(self) -> np.ndarray:
        """Give each state the range of its guess, or else how far its rate could take it.

        The state's size limits that reach. Return the reach as only its bounds limit it.
        """
        count = self._count
        span, size, half = self._span[:count], self._size[:count], self._width[:count] / 2
        signs = np.random.default_rng(0).choice([-0.3, 0.3], (*self._guess.shape[:2], 1))
        own, settings = self.scales[:count, 0], np.zeros(span.shape, int)
        defaults, own[:] = own.copy(), 0.0
        for _ in range(min(count, 4) + 1):  # one state's scale may set the next one's
            near = np.clip(self._guess + signs * self.scales, *self._bounds)
            reach = self._gathered(self._rates(near))[:count]
            most = np.where(size > 0, np.maximum(size, _LEAST_SCALE * reach), np.inf)
            found = np.maximum(span, np.min([reach, most, half], axis=0))
            is_set = (own < 1e-4 * found) & (settings < 2)  # more could feed back without limit
            own[:], settings = np.where(is_set, found, own), settings + is_set
        own[:] = np.where(own > 0, np.maximum(own, _LEAST_SCALE * size), defaults)
        return np.minimum(reach, half)

    def _scale_by_cost(self) -> None:
        """Undo a scale far below a state's size, if only a larger one would move the cost."""
        count = self._count
        factors = _FAINT * self._size[:count] / self.scales[:count, 0]
        for index in filter(lambda i: (factors[i] > 1).any(), range(count)):
            trials = np.stack([np.ones_like(factors[index]), factors[index].clip(1)])[:, None]
            near, far = self._effects(index, trials)[:, -1]
            self.scales[index] *= np.where((near < _FAINT) & (far > _FAINT), trials[1], 1.0)

    def _effects(self, index: int, factors: np.ndarray) -> np.ndarray:
        """Return the effect of each multiple of a variable's scale on the states and the cost."""
        trials = np.repeat(self._guess[:, None], len(factors), axis=1)
        low, high = (x[index] for x in self._bounds)
        room = np.where(high - trials[index] < trials[index] - low, -1.0, 1.0)
        trials[index] = np.clip(trials[index] + room * factors * self.scales[index], low, high)
        changes = self._gathered((self._rates(trials) - self._base[:, None]).swapaxes(0, 1))
        sizes = np.vstack([self.scales[: self._count, 0], self._drift[-1:]])
        effects = changes / np.where(sizes > 0, sizes, np.inf)
        if index < self._count:
            effects[:, index] = 0.0
        return effects

    def _scale_by_effect(self, reach: np.ndarray) -> None:
        """Scale each variable that the guess doesn't size, such as a thrust, by what it moves.

        The references are the states whose scales are known. Failing those, they are the cost and
        the states that move unaided.
        """
        count, scales, is_unknown = self._count, self.scales[:, 0], self._is_unknown
        least, span = _NOTICEABLE * scales[:count], self._span[:count]
        cost_row = ((0, 1), (0, 0))
        is_reference = np.pad(~is_unknown[:count], cost_row)
        is_fallback = self._drift > np.pad(least, cost_row)
        must_move = np.pad((span > 0) & (abs(span - self._drift[:count]) > least), cost_row)
        for _ in range(min(count, 3) + 1):
            before = scales.copy(), is_reference.copy()
            present = np.vstack([self._effects(i, _MAGNITUDES[:1]) for i in range(len(scales))])
            is_stuck = must_move & (present.max(axis=0) < _FAINT)
            for index, effects in enumerate(present):
                if index >= count:  # a control is there to matter, whatever its guess
                    is_faint = effects[:count].max(axis=0) < _FAINT
                    targets = is_reference & (is_unknown[index] | is_faint)
                else:  # a state with a size grows only if nothing else would move another
                    is_faint = (effects * must_move).max(axis=0) < _FAINT
                    targets = np.where(is_unknown[index], is_reference, is_stuck & is_faint)
                    targets &= self._span[index] < scales[index]
                growth = self._growth(index, effects, targets, is_fallback & is_unknown[index])
                strongest = (effects * is_reference).max(axis=0)
                excess = np.clip(strongest * is_unknown[index] / _OVERWHELMING, 1.0, _MAX_SHRINKAGE)
                scales[index] *= growth / excess
                if index < count:
                    is_reference[index] |= (strongest > _NOTICEABLE) | (growth > 1)
                    must_move[index] |= growth > 1
                    is_token = (growth > 1) & ~is_unknown[index]
                    scales[index] = np.maximum(scales[index], reach[index] * is_token)
            if all(map(np.array_equal, before, (scales, is_reference))):
                break

    def _growth(
        self, index: int, present: np.ndarray, targets: np.ndarray, fallbacks: np.ndarray
    ) -> np.ndarray:
        """Return the least factor by which a variable's scale would noticeably move a target."""
        is_enough = ((present > _NOTICEABLE) & targets).any(axis=0)
        if (is_enough | ~(targets | fallbacks).any(axis=0)).all():
            return np.ones(len(is_enough))
        is_noticeable = self._effects(index, _MAGNITUDES) > _NOTICEABLE
        matters, second = ((is_noticeable & x).any(axis=1) for x in (targets, fallbacks))
        return _MAGNITUDES.ravel()[np.where(matters.any(axis=0), matters, second).argmax(axis=0)]

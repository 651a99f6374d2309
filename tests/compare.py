"""``pytest.approx`` for values that are, or hold, JAX arrays."""

import jax
import numpy as np
import pytest


def approx(expected, **tolerances):
    return pytest.approx(jax.tree.map(lambda x: np.asarray(x).tolist(), expected), **tolerances)

"""Random control files: both engines, and JSBSim, give the same."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxsim
from tests import oracle
from tests.controls.grammar import Grammar
from tests.controls.samples import signals

NUDGES = range(1, 9)


def drawn(folder, seed, count):
    """The controls, their inputs, JSBSim's results, and which of those mean something.

    A result means nothing from the frame where the last digits of the numbers change it.
    """
    inputs = {name: values[::8] for name, values in signals(400, seed).items()}
    path, results = folder / "drawn.xml", []
    for nudge in (*NUDGES, 0):
        text, names = Grammar(seed, nudge).file(count)
        path.write_text(text)
        scale = 1 + (-1) ** nudge * nudge * 1e-13
        nudged = {name: x if name == "t/flag" else x * scale for name, x in inputs.items()}
        results.append(oracle.replay(path, nudged, names))
    *others, theirs = results
    is_sound = {
        name: np.logical_and.accumulate(
            np.isclose(values, [other[name] for other in others], 1e-10, 1e-10, True).all(axis=0)
        )
        for name, values in theirs.items()
    }
    with warnings.catch_warnings(action="ignore"):
        controls = jaxsim.load_controls(path)
    return controls, {n: x for n, x in inputs.items() if controls.model.reads(n)}, theirs, is_sound


@pytest.mark.slow
@settings(max_examples=settings.default.max_examples // 2)
@given(st.integers(0, 2**32))
def test_no_file_differs_from_jsbsim(tmp_path, engine, float64, seed):
    controls, inputs, theirs, is_sound = drawn(tmp_path, seed, 20)
    ours = controls.replay(inputs, list(theirs), engine=engine)
    assert np.mean(list(is_sound.values())) > 0.5
    oracle.assert_agree(
        *(
            {name: np.array(x)[is_sound[name]] for name, x in side.items()}
            for side in (ours, theirs)
        )
    )


@pytest.mark.slow
@settings(max_examples=settings.default.max_examples // 4)
@given(st.integers(0, 2**32))
def test_gradients_are_finite_and_the_same_on_both_engines(tmp_path, float64, seed):
    controls, inputs, theirs, is_sound = drawn(tmp_path, seed, 6)
    counts = {name: is_sound[name] & (abs(values) < 1e6) for name, values in theirs.items()}

    def loss(inputs, engine):
        outputs = controls.replay(inputs, list(theirs), engine=engine)
        return sum(jnp.where(counts[name], x, 0.0).sum() for name, x in outputs.items())

    scan, fused = (jax.grad(loss)(inputs, engine) for engine in ("scan", "fused"))
    assert np.isfinite(list(scan.values())).all()
    oracle.assert_agree(fused, scan, tolerance=1e-7)

"""Tests of each target's runtime: its maths, its look-ups, and a flight with its gradient."""

import dataclasses
import platform
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim.backends import choice
from jaxsim.backends.fused import primitive
from jaxsim.backends.fused.check import working_toolchain
from jaxsim.backends.fused.toolchain import TARGETS
from jaxsim.backends.loop import Loop
from jaxsim.graph.lookup import interpolate
from jaxsim.graph.nodes import Input
from jaxsim.graph.program import Program
from jaxsim.parsers.grids import Grid

COMPILERS = ["gcc", "clang"]
if platform.machine() == "x86_64":  # the narrower instruction sets too
    COMPILERS += ["gcc -mno-avx512f", "gcc -mno-avx2"]


@pytest.fixture(
    params=[*COMPILERS, "cuda source on the cpu", pytest.param("gpu", marks=pytest.mark.gpu)]
)
def target(request, monkeypatch):
    if request.param == "gpu":
        yield request.param
        return
    if request.param in COMPILERS:
        if not shutil.which(request.param.split()[0]):
            pytest.skip(f"{request.param} is not installed")
        monkeypatch.setenv("CC", request.param)
    else:
        cpu = working_toolchain("cpu", np.dtype(np.float32))
        cuda_on_cpu = dataclasses.replace(cpu, target=TARGETS["cuda"])
        monkeypatch.setattr(primitive, "working_toolchain", lambda *_: cuda_on_cpu)
    jax.clear_caches()  # JAX's cache keys don't include the C compiler
    with jax.default_device(jax.devices("cpu")[0]):
        yield request.param
    jax.clear_caches()


@pytest.fixture(params=[np.float32, np.float64])
def real(request):
    with jax.enable_x64(request.param is np.float64):
        yield request.param


def evaluate(functions, x, y, engine="fused"):
    """Evaluate each function of x and y as a one-step loop over a batch."""

    def step(constants, _carry, _row):
        return {
            name: jnp.asarray(f(constants["x"], constants["y"]), float)
            for name, f in functions.items()
        }

    def one(x, y):
        carry = dict.fromkeys(functions, jnp.zeros(()))
        return choice.run(Loop(step, 1, 1, ()), {"x": x, "y": y}, carry, {}, engine)[0]

    return jax.tree.map(np.asarray, jax.jit(jax.vmap(one))(x, y))


UNARY = [
    "sin",
    "cos",
    "tan",
    "exp",
    "log",
    "arcsin",
    "arccos",
    "arctan",
    "sqrt",
    "floor",
    "ceil",
    "tanh",
    "log1p",
]
BINARY = ["arctan2", "fmod", "power"]


def maths(xp):
    unary = {name: lambda x, _, name=name: getattr(xp, name)(x) for name in UNARY}
    return unary | {name: getattr(xp, name) for name in BINARY}


@pytest.mark.slow
def test_transcendentals_are_within_four_units_in_the_last_place(target, real):
    rng = np.random.default_rng(0)
    spans = [rng.uniform(-top, top, 20_000) for top in (1e-3, 1, 7, 100, 1100)]
    wide = rng.choice([-1, 1], 20_000) * np.exp(rng.uniform(-80, 80, 20_000))
    x = np.concatenate([*spans, wide, np.arange(-640, 640) * np.pi / 2]).astype(real)
    y = rng.permutation(x)
    y[:20_000] = x[:20_000] * rng.uniform(0.51, 3, 20_000).astype(real)
    actual, tiny = evaluate(maths(jnp), x, y), np.finfo(real).tiny
    for name, function in maths(np).items():
        with np.errstate(all="ignore"):
            exact = function(x.astype(np.longdouble), y.astype(np.longdouble))
            rounded = exact.astype(real)
            errors = abs(actual[name] - exact) / np.spacing(abs(rounded))
        np.testing.assert_array_equal(np.isfinite(actual[name]), np.isfinite(rounded), name)
        assert errors[np.isfinite(rounded) & (abs(rounded) >= tiny)].max() <= 4, name


def test_infinities_nans_and_signed_zeros_are_as_in_jax(target, real):
    special = np.array([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e30, -1e30, 2.5], real)
    x, y = (grid.ravel() for grid in np.meshgrid(special, special))
    functions = maths(jnp) | {
        "maximum": jnp.maximum,
        "minimum": jnp.minimum,
        "bounded": lambda x, _: jax.lax.select(x > 1, real(1), x),
        "sign": lambda x, _: jnp.sign(x),
        "truncated": lambda x, _: jnp.clip(x, -9, 9).astype(np.int32),
    }
    actual, expected = (evaluate(functions, x, y, engine) for engine in ("fused", "scan"))
    for name in functions:
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-6, err_msg=name)
    for name in ("sin", "tan", "arctan2", "arcsin", "sqrt", "fmod"):
        is_zero = expected[name] == 0
        assert (np.signbit(actual[name]) == np.signbit(expected[name]))[is_zero].all(), name


@pytest.mark.slow
def test_look_ups_of_every_size(target, real):
    rng, functions = np.random.default_rng(1), {}
    for size in (2, 7, 8, 9, 16, 17, 32, 33, 64, 65, 300):
        reals = rng.normal(size=(3, size))
        for name, tables in {
            "one": reals[:1],
            "rows": reals,
            "bytes": rng.integers(0, 256, (1, size), np.int32),
            "words": rng.integers(-999, 999, (1, size), np.int32),
        }.items():
            shift = len(name)  # each kind has its own index, so that no two share a row
            functions[f"{name} {size}"] = lambda x, _, tables=tables, shift=shift: sum(
                jax.jit(lambda i, table=table: jnp.asarray(table)[i])(
                    x.astype(np.int32)[None] - shift
                )[0]
                for table in tables
            )
    x = np.arange(-320, 320).astype(real)
    actual, expected = (evaluate(functions, x, x, engine) for engine in ("fused", "scan"))
    for name in functions:
        np.testing.assert_allclose(actual[name], expected[name], atol=1e-6, err_msg=name)


def fly_with_gradient(aircraft, engine):
    start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0, "ap/altitude_setpoint": 4000.0})

    def fly(params, target):
        flight = jaxsim.simulate(
            aircraft,
            start,
            seconds=8,
            params=params,
            inputs={
                "ap/altitude_hold": 1,
                "ap/altitude_setpoint": target,
                "fcs/aileron-cmd-norm": jnp.linspace(0, 0.2, 960),
            },
            record=["attitude/phi-rad"],
            every=100,
            cost=lambda p: ((p["position/h-sl-ft"] - target) / 100) ** 2,
            engine=engine,
        )
        return flight.cost + flight["attitude/phi-rad"].mean()

    params = aircraft.params("fcs/altitude-hold-pid/*")
    targets = jnp.linspace(4070, 4300, 37)
    return jax.jit(jax.vmap(jax.value_and_grad(fly), (None, 0)))(params, targets)


@pytest.fixture(scope="module")
def reference(c172x):
    with jax.enable_x64():
        return jax.tree.map(np.asarray, fly_with_gradient(c172x, "scan"))


@pytest.mark.slow
def test_a_flight_and_its_gradient_in_float32(target, c172x, reference):
    actual = fly_with_gradient(c172x, "fused")
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(reference), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=5e-3 * abs(theirs).max())


@pytest.mark.slow
def test_a_quotient_or_a_root_that_can_be_exact_is_exact(target, real):
    integers, divisor = np.random.default_rng(2).integers(1, 4000, (2, 20_000)).astype(real)
    functions = {"quotient": lambda x, y: (x * y) / y, "root": lambda x, _: jnp.sqrt(x * x)}
    for actual in evaluate(functions, integers, divisor).values():
        np.testing.assert_array_equal(actual, integers)


def test_no_result_depends_on_the_other_aircraft_in_its_vector(target, real):
    """A branch skips the range reduction when all of a vector's angles are small."""
    small = np.random.default_rng(3).uniform(-0.4, 0.4, 4096).astype(real)
    mixed = np.where(np.arange(4096) % 2, real(-3), small)
    functions = {"sin": lambda x, _: jnp.sin(x), "cos": lambda x, _: jnp.cos(x)}
    functions |= {"atan2": jnp.arctan2, "log": lambda x, y: jnp.log(x + y)}
    alone, with_large = (evaluate(functions, x, np.ones_like(x)) for x in (small, mixed))
    for name in functions:
        np.testing.assert_array_equal(alone[name][::2], with_large[name][::2], name)


def test_look_ups_follow_keys_that_drift_jump_or_are_not_finite(target, real):
    """Some targets cache the last interval. NumPy does not, so it is the reference."""
    rng = np.random.default_rng(4)
    rows, columns, others = (np.sort(rng.uniform(-1, 1, n)).astype(real) for n in (40, 4, 9))
    plane = Grid((rows.astype(float), columns.astype(float)), rng.normal(size=(40, 4)))
    line = Grid((others.astype(float),), rng.normal(size=9))
    x, y = Input("x"), Input("y")
    program = Program.of(
        {"plane": interpolate(plane, x, y), "chained": interpolate(line, interpolate(line, x))}
    )
    keys = np.cumsum(rng.normal(0, 0.02, (2, 21, 300)), axis=-1).astype(real)
    jumps = rng.choice([*rows, *columns, np.nan, np.inf, -np.inf, 5.0], keys.shape)
    keys = np.where(rng.random(keys.shape) < 0.1, jumps, keys).astype(real)
    loop = Loop(lambda _constants, _carry, row: program(row), 300, 1, ("chained", "plane"))

    def fly(x, y):
        carry = dict.fromkeys(loop.recorded, jnp.zeros(()))
        return choice.run(loop, {}, carry, {"x": x, "y": y}, "fused")[1]

    actual = jax.jit(jax.vmap(fly))(*keys)
    for name, expected in program.eager(dict(zip("xy", keys.astype(float), strict=True))).items():
        np.testing.assert_allclose(actual[name], expected, atol=2000 * np.finfo(real).eps)


@pytest.mark.gpu
def test_the_kernel_runs_on_a_gpu_with_no_copy_through_the_host(trainer):
    start = trainer.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})
    fly = jax.jit(
        jax.vmap(
            lambda x: jaxsim.simulate(
                trainer, start, seconds=1, inputs={"fcs/elevator-cmd-norm": x}, engine="fused"
            )
        )
    )
    sticks = jnp.linspace(-0.1, 0.1, 5000)
    fly(sticks)
    with jax.transfer_guard("disallow"):
        flights = fly(sticks)
    heights = flights.final["point-mass/altitude-ft"]
    assert (flights.engine, heights.device.platform) == ("fused", "gpu")
    assert heights[0] > 4000 > heights[-1]

"""Tests with a compiler that is missing, wrong or broken, and with a damaged cache."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import jaxsim
from jaxsim.backends.fused import check, compilers, launch
from jaxsim.compiler.code import UnsupportedError
from tests.compare import approx

CRUISE = {"ic/h-sl-ft": 900.0, "ic/vc-kts": 90.0}
FLOAT32 = np.dtype(np.float32)


@pytest.fixture(autouse=True)
def on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """Return a factory for compilers that first run a shell command on each kernel's $source."""

    def make(command, name="bad-cc"):
        (script := tmp_path / name).write_text(
            f'#!/bin/sh\nfor source; do case "$source" in *.c) {command};; esac; done\n'
            f'exec {shutil.which("cc")} "$@"\n'
        )
        script.chmod(0o755)
        monkeypatch.setenv("CC", str(script))
        jax.clear_caches()  # JAX's cache keys don't include the C compiler
        return script

    yield make
    jax.clear_caches()


def fly(trainer, stick=0.0, engine="auto"):
    inputs, record = {"fcs/elevator-cmd-norm": stick}, ["position/h-sl-ft", "velocities/vc-kts"]
    start = trainer.trim(CRUISE)
    return jaxsim.simulate(trainer, start, seconds=2, inputs=inputs, record=record, engine=engine)


def edit(old, new):
    return f"sed -i.old 's|{old}|{new}|' \"$source\""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (edit("{ return x / y; }", "{ return x / y * K(1.01); }"), "differs from the reference"),
        (
            edit("return K(1) / x;", "return K(2) / x;"),
            "differs from the reference in its gradient",
        ),
        (edit("const char .failure = ", "*(volatile int *)0 = 0; &"), "crashed with SIGSEGV"),
        (edit("const char .failure = ", "abort(); &"), "a test flight failed"),
        ("echo out of order >&2; exit 1", "bad-cc failed: out of order"),
    ],
    ids=["wrong", "wrong gradient", "crashing", "aborting", "broken"],
)
def test_a_bad_compiler_is_caught(trainer, compiler, caplog, fault, reason):
    compiler(fault)
    flight = fly(trainer)
    assert flight.engine == "scan" and reason in flight.engine_reason
    assert flight.engine_reason in caplog.text
    assert flight["velocities/vc-kts"][-1] == approx(90, abs=0.01)
    with pytest.raises(jaxsim.EngineError, match=reason):
        fly(trainer, engine="fused")


@pytest.mark.slow
@pytest.mark.parametrize(
    "flag", ["-ffast-math", "-ffinite-math-only", "-funsafe-math-optimizations"]
)
def test_flags_that_change_results_are_caught(monkeypatch, flag):
    monkeypatch.setenv("CC", f"gcc {flag}")
    with pytest.raises(UnsupportedError, match="differs from the reference"):
        check.working_toolchain("cpu", FLOAT32)


@pytest.mark.slow
def test_a_kernel_that_hangs_is_stopped(compiler, monkeypatch):
    compiler(edit("const char .failure = ", "for (;;) pause(); &"))
    monkeypatch.setattr(check, "_TIMEOUT", 6)
    with pytest.raises(UnsupportedError, match="did not end within 6 s"):
        check.working_toolchain("cpu", FLOAT32)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "reason"), [("no-such-cc", "no C compiler"), ("false", "false failed")]
)
def test_without_a_compiler_batches_trim_and_fly_on_scan(trainer, monkeypatch, name, reason):
    monkeypatch.setenv("CC", name)
    jax.clear_caches()
    starts = jax.vmap(lambda knots: trainer.trim(CRUISE | {"ic/vc-kts": knots}))(np.array([90.0]))
    alone = trainer.trim(CRUISE)["point-mass/alpha-rad"]
    assert starts["point-mass/alpha-rad"][0] == approx(alone, rel=1e-4)
    assert reason in fly(trainer).engine_reason


def test_a_kernel_that_fails_to_build_after_the_check_flies_on_scan(trainer, compiler, caplog):
    compiler(
        'if [ "$(grep -c "const real" "$source")" -gt 450 ]; then echo too long >&2; exit 1; fi'
    )
    check.working_toolchain("cpu", FLOAT32)
    flights = jax.jit(jax.vmap(lambda stick: fly(trainer, stick)))(np.zeros(2))
    assert (flights.engine, flights.engine_reason) == ("scan", "bad-cc failed: too long")
    assert "this flight runs on scan" in caplog.text
    np.testing.assert_allclose(flights["position/h-sl-ft"], 900, atol=0.01)


@pytest.mark.slow
def test_a_backward_kernel_can_follow_a_flight_on_scan(trainer, compiler, monkeypatch):
    def gradient():
        return jax.grad(lambda stick: fly(trainer, stick)["position/h-sl-ft"].mean())(-0.1)

    def refuse(*_):
        raise UnsupportedError("refused")

    expected = gradient()
    compiler("true")
    monkeypatch.setattr(launch, "forward_kernel", refuse)
    assert gradient() == approx(expected, rel=1e-3)


def test_the_next_compiler_is_tried_when_one_fails(compiler, tmp_path, monkeypatch):
    compiler("exit 1", name="cc")
    monkeypatch.delenv("CC")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert check.working_toolchain("cpu", FLOAT32).command[0].endswith(("gcc", "clang"))


def test_every_nvcc_is_a_candidate_and_cc_is_its_host_compiler(tmp_path, monkeypatch):
    for name in ("first/nvcc", "home/bin/nvcc", "first/my-cc"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("#!/bin/sh\necho 1.0\n")
        path.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "first"))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(UnsupportedError, match=r"no host compiler for nvcc \(g\+\+"):
        compilers.cuda_candidates("90")
    monkeypatch.setenv("CC", "my-cc -m64")
    first, second = (" ".join(make().command) for make in compilers.cuda_candidates("90")[:2])
    assert first.startswith(f"{tmp_path}/first/nvcc ") and second.startswith(f"{tmp_path}/home/")
    assert f"-ccbin {tmp_path}/first/my-cc -Xcompiler -m64" in first


_FLY = """
import jaxsim
aircraft = jaxsim.load()
flight = jaxsim.simulate(aircraft, aircraft.trim({"ic/h-sl-ft": 900, "ic/vc-kts": 90}), seconds=1)
print(flight.engine, round(float(flight.final["point-mass/altitude-ft"])), flight.engine_reason)
"""


@pytest.mark.slow
def test_processes_share_a_private_cache_and_rebuild_what_is_damaged(tmp_path):
    def fly_in_subprocess(*_):
        settings = os.environ | {"JAX_PLATFORMS": "cpu", "JAXSIM_CACHE": str(cache)}
        return subprocess.check_output([sys.executable, "-c", _FLY], env=settings, text=True)

    cache = tmp_path / "cache"
    with ThreadPoolExecutor() as pool:
        assert all(output.startswith("fused 900") for output in pool.map(fly_in_subprocess, "ab"))
    mtimes = {path: path.stat().st_mtime_ns for path in cache.iterdir()}
    assert {path.suffix for path in mtimes} == {".so", ".check"}
    assert cache.stat().st_mode & 0o077 == 0
    assert fly_in_subprocess().startswith("fused 900")
    assert mtimes == {path: path.stat().st_mtime_ns for path in cache.iterdir()}

    for path in mtimes:  # damage each file, but keep its size and a library's header
        content = path.read_bytes()
        path.write_bytes(content[: len(content) // 20].ljust(len(content), b"\0"))
    assert fly_in_subprocess().startswith("fused 900")
    cache.chmod(0o777)
    assert "others can write" in fly_in_subprocess()

"""Tests of a batch sharded over several devices, and over two processes on this machine."""

import json
import os
import socket
import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from jaxsim.backends import devices
from jaxsim.montecarlo import parts

_PROGRAM = """
import json, sys
import jax, numpy as np
engine, hosts, host, port = sys.argv[1], *map(int, sys.argv[2:])
if hosts > 1:
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(address, hosts, host, coordinator_bind_address=address)
import jaxsim

aircraft = jaxsim.load()
start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})

def fly(gain, stick):
    return jaxsim.simulate(
        aircraft, start, seconds=2, params={"fcs/elevator-demand-rad/gain": gain},
        inputs={"fcs/elevator-cmd-norm": stick * np.linspace(0, 1, 240)},
        record=["aero/alpha-deg"], every=80, cost=lambda p: p["velocities/h-dot-fps"] ** 2,
        engine=engine,
    )

def mean_cost(gain, sticks):
    flights = jax.vmap(fly, (None, 0))(gain, sticks)
    return flights.cost.mean(), flights["aero/alpha-deg"]

sticks = jaxsim.shard(np.split(np.linspace(-0.2, 0.2, 8, dtype=np.float32), hosts)[host])
if engine == "fused, explicit":
    engine, mesh = "fused", jax.make_mesh((4,), ("x",), (jax.sharding.AxisType.Explicit,))
    sticks = jax.device_put(sticks, jax.NamedSharding(mesh, jax.P("x")))
compiled = jax.jit(jax.value_and_grad(mean_cost, has_aux=True)).lower(0.4, sticks).compile()
(cost, alphas), gradient = compiled(0.4, sticks)
print(json.dumps({
    "totals": [float(cost), float(gradient)],
    "parts": [part.data.tolist() for part in alphas.addressable_shards],
    "gathers": compiled.as_text().count("all-gather"),
}))
"""


def run(engine, devices, hosts=1):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    commands = [
        [sys.executable, "-c", _PROGRAM, engine, *map(str, (hosts, i, port))] for i in range(hosts)
    ]
    processes = [
        subprocess.Popen(c, env=environment, stdout=subprocess.PIPE, text=True) for c in commands
    ]
    try:
        return [json.loads(p.communicate(timeout=300)[0].splitlines()[-1]) for p in processes]
    finally:
        for process in processes:
            process.kill()


@pytest.fixture(scope="module")
def one_device():
    return run("fused", 1)[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "devices", "hosts"),
    [("scan", 4, 1), ("fused", 4, 1), ("fused, explicit", 4, 1), ("fused", 2, 2)],
)
def test_each_device_flies_its_own_part(name, devices, hosts, one_device):
    results = run(name, devices, hosts)
    parts = [part for result in results for part in result["parts"]]
    assert np.shape(parts) == (4, 2, 3)
    np.testing.assert_allclose(np.concatenate(parts), one_device["parts"][0], atol=1e-4)
    for result in results:
        np.testing.assert_allclose(result["totals"], one_device["totals"], rtol=1e-4)
        assert result["gathers"] == 0


def test_work_runs_on_the_device_of_its_arrays():
    program = """
import jax, numpy as np
from jaxsim.backends.devices import device_of
first, second = jax.devices()
assert device_of(np.zeros(2), jax.numpy.zeros(2)) == first
assert device_of({"a": 1.0, "b": jax.device_put(1.0, second)}) == second
with jax.default_device(second):
    assert (device_of(1.0), device_of(jax.device_put(1.0, first))) == (second, first)
"""
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


@pytest.fixture
def fake_gpu(monkeypatch):
    gpu = SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": 60 * 2**30})
    monkeypatch.setattr(devices, "device_of", lambda: gpu)
    monkeypatch.setenv("JAXSIM_THREADS", "16")
    return gpu


def test_small_work_stays_on_the_cpu_beside_a_gpu(fake_gpu):
    assert [devices.best_device(n).platform for n in (1, 64, 576, 577)] == ["cpu"] * 3 + ["gpu"]


def test_a_part_of_a_batch_fills_a_gpu(fake_gpu, monkeypatch):
    monkeypatch.setattr(devices, "device_of", lambda: jax.devices()[0])
    monkeypatch.setattr(parts, "device_of", lambda: fake_gpu)
    two_records = 2 * 600
    assert parts.most_that_fit(two_records) > 132 * 12 * 32  # an H100's threads, at 168 registers


@pytest.mark.slow
def test_large_batches_of_trims_run_on_more_devices_than_cores():
    program = """if True:
        import jax, numpy as np, jaxsim
        trainer, knots = jaxsim.load(), jaxsim.shard(np.linspace(80, 100, 8192))
        trim = jax.jit(jax.vmap(lambda x: trainer.trim({"ic/h-sl-ft": 4e3, "ic/vc-kts": x}).status))
        print(max(int(trim(knots).max()) for _ in range(3)))"""
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    command = [sys.executable, "-c", program]
    assert subprocess.check_output(command, env=environment, timeout=120).strip() == b"0"

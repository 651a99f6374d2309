"""A batch over several devices, and over two processes on this machine."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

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
(cost, alphas), slope = compiled(0.4, sticks)
print(json.dumps({
    "totals": [float(cost), float(slope)],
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
def alone():
    return run("fused", 1)[0]


@pytest.mark.parametrize(
    ("name", "devices", "hosts"),
    [("scan", 4, 1), ("fused", 4, 1), ("fused, explicit", 4, 1), ("fused", 2, 2)],
)
def test_each_device_flies_its_own_part(name, devices, hosts, alone):
    results = run(name, devices, hosts)
    parts = [part for result in results for part in result["parts"]]
    assert np.shape(parts) == (4, 2, 3)
    np.testing.assert_allclose(np.concatenate(parts), alone["parts"][0], atol=1e-4)
    for result in results:
        np.testing.assert_allclose(result["totals"], alone["totals"], rtol=1e-4)
        assert result["gathers"] == 0

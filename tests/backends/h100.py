"""Compiles for an H100 that isn't there, with XLA's own CUDA back end and nvcc, and prints JSON.

python -m tests.backends.h100 JOB '[ARGUMENT, ...]'
"""

import json
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import jaxsim
from benchmarks.flights import BATCHES
from jaxsim.backends import choice
from jaxsim.backends.fused import compilers, primitive, toolchain
from jaxsim.graph import program
from tests.large import write_aircraft

# These launch nothing themselves.
FREE = {"parameter", "get-tuple-element", "tuple", "bitcast", "constant", "while", "call"}
FREE |= {"opt-barrier"}
kernels = []


def run_nvcc(command):
    """In place of the usual call; it notes what ptxas says of the kernel."""
    said = subprocess.run([*command, "-Xptxas", "-v"], capture_output=True, text=True, check=True)

    def most(pattern):
        return max(map(int, re.findall(pattern, said.stderr)))

    kernels.append(
        {
            "registers": most(r"(\d+) registers"),
            "spills": most(r"(\d+) bytes spill stores"),
            "stack": most(r"(\d+) bytes (?:cumulative )?stack"),
        }
    )


def compile_for(function, arguments, gpus=1):
    """Arrays are split between the GPUs, and scalars are shared."""
    target = Path(__file__).with_name("h100.txtpb").read_text()
    shape = f"1x1x{gpus}"
    topology = topologies.get_topology_desc("h100", "cuda", target_config=target, topology=shape)
    mesh = Mesh(topology.devices, "aircraft")

    def placed(x):
        sharding = NamedSharding(mesh, PartitionSpec(*["aircraft"] * bool(np.ndim(x))))
        return jax.ShapeDtypeStruct(np.shape(x), jax.numpy.result_type(x), sharding=sharding)

    compiled = jax.jit(function).lower(*jax.tree.map(placed, arguments)).compile()
    text = compiled.as_text()
    bodies = dict(re.findall(r"^%(\S+) \(.*?\{\n(.*?)^\}", text, re.S | re.M))

    def operations(body):
        return re.findall(r"^.*?[\]\})] ([a-z][\w-]*)\(", body, re.M)

    loops = re.findall(r"body=%([\w.-]+)(.*)", text)
    launches = [sum(op not in FREE for op in operations(bodies[name])) for name, _ in loops]
    return {
        "kernels": [kernels.pop(0) for _ in range(len(kernels))],
        "calls": text.count('custom_call_target="jaxsim_'),
        "launches_in_loops": launches,
        # For each of these the host waits for the GPU.
        "syncs": operations(text).count("conditional")
        + sum("known_trip_count" not in rest for _, rest in loops)
        + text.count("_callback"),
        "gathers": len(re.findall(r" all-gather(-start)?\(", text)),
        "reductions": len(re.findall(r" all-reduce(-start)?\(", text)),
        "scratch": compiled.memory_analysis().temp_size_in_bytes,
    }


def flights(name, engine, gpus=1, x64=False):
    jax.config.update("jax_enable_x64", x64)
    batch = BATCHES[name](engine, 4096, 60.0)
    return [compile_for(job, batch.arguments, gpus) for job in (batch.fly, batch.gradient)]


def trims():
    aircraft = jaxsim.load(dynamics="rigid-body")
    trim = jax.vmap(lambda knots: aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": knots}))
    return compile_for(trim, [np.zeros(4096, np.float32)], 4)


def large(engine):
    """nvcc takes a minute over a large aircraft, so the kernels are the trainer's, in pieces."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        aircraft = jaxsim.load(write_aircraft(Path(folder), 600) if engine == "scan" else "trainer")
    program._LARGE = 0
    start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})

    def cost(stick):
        inputs, height = {"fcs/elevator-cmd-norm": stick}, lambda p: p["position/h-sl-ft"]
        options = {"inputs": inputs, "cost": height, "engine": engine}
        return jaxsim.simulate(aircraft, start, seconds=1, **options).cost

    job = jax.grad(cost) if engine == "fused" else cost
    return compile_for(jax.vmap(job), [np.zeros(256, np.float32)])


if __name__ == "__main__":
    jax.devices()  # it loads the plugin
    found = compilers.cuda_candidates("90")[0]()
    # No check can run without a device.
    choice.working_toolchain = primitive.working_toolchain = lambda *_: found
    toolchain.run_compiler = run_nvcc
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))

"""Cross-compile for an H100 with XLA's CUDA back end and nvcc, and print statistics as JSON.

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

# These HLO operations launch no kernel of their own.
FREE = {"parameter", "get-tuple-element", "tuple", "bitcast", "constant", "while", "call"}
FREE |= {"opt-barrier"}
kernels = []


def run_nvcc(command):
    """Replace ``run_compiler``, and record the resources that ptxas reports for the kernel."""
    result = subprocess.run([*command, "-Xptxas", "-v"], capture_output=True, text=True, check=True)

    def largest(pattern):
        return max(map(int, re.findall(pattern, result.stderr)))

    kernels.append(
        {
            "registers": largest(r"(\d+) registers"),
            "spills": largest(r"(\d+) bytes spill stores"),
            "stack": largest(r"(\d+) bytes (?:cumulative )?stack"),
        }
    )


def compile_for(function, arguments, gpus=1):
    """Compile ``function`` with arrays sharded and scalars replicated; return its statistics."""
    target = Path(__file__).with_name("h100.txtpb").read_text()
    shape = f"1x1x{gpus}"
    topology = topologies.get_topology_desc("h100", "cuda", target_config=target, topology=shape)
    mesh = Mesh(topology.devices, "aircraft")

    def sharded_type(x):
        sharding = NamedSharding(mesh, PartitionSpec(*["aircraft"] * bool(np.ndim(x))))
        return jax.ShapeDtypeStruct(np.shape(x), jax.numpy.result_type(x), sharding=sharding)

    compiled = jax.jit(function).lower(*jax.tree.map(sharded_type, arguments)).compile()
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
    """Compile a large step. ``fused`` uses the trainer, split, as nvcc is slow on a large one."""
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
    jax.devices()  # this call loads the plugin
    cuda_toolchain = compilers.cuda_candidates("90")[0]()
    # The toolchain's check can't run without a device, so skip it.
    choice.working_toolchain = primitive.working_toolchain = lambda *_: cuda_toolchain
    toolchain.run_compiler = run_nvcc
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))

"""Prints jaxsim's speed as ratios to JSBSim's in the same run: ``python -m benchmarks``."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ENGINES = ("scan", "fused")
SECONDS = {"c172x": 60, "f16": 30}  # nobody steers the F-16, and later it would meet the ground
SIZES = (1, 16, 256, 4096, 65_536, 262_144, 1_048_576)
# About how many aircraft-steps one timed run of the sweep has, by device and engine.
STEPS = {("cpu", "scan"): 1e7, ("cpu", "fused"): 6e7, ("gpu", "scan"): 1e9, ("gpu", "fused"): 1e10}


def measure(
    workload: str, *arguments: Any, on: str = "cpu", cores: int = 1, **settings: str
) -> Any:
    def pin() -> None:
        if on == "cpu" and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

    if on == "cpu":
        settings |= {"JAX_PLATFORMS": "cpu", "JAXSIM_THREADS": str(cores)}
    command = [sys.executable, "-m", "benchmarks.workloads", workload, json.dumps(arguments)]
    output = subprocess.check_output(command, env=os.environ | settings, preexec_fn=pin, text=True)
    return json.loads(output.splitlines()[-1])


def rate(name: str, on: str, engine: str, size: int, seconds: float, gradient: bool = False) -> Any:
    found = measure(f"{name}_batch", engine, size, seconds, gradient, on=on)
    return found["per_cpu_second" if on == "cpu" else "per_second"], found["peak_megabytes"]


def print_ratios(name: str, on: str, peer: float) -> None:
    print(f"\n| {'one core' if on == 'cpu' else 'GPU'} | scan | fused |\n| --- | --- | --- |")
    rows = [
        ("1 aircraft", 1, False),
        ("4,096 aircraft", 4096, False),
        ("gradient of 1,024", 1024, True),
    ]
    rows += [("262,144 aircraft", 262_144, False), ("gradient of 65,536", 65_536, True)] * (
        on == "gpu"
    )
    for label, size, gradient in rows:
        found = [rate(name, on, engine, size, SECONDS[name], gradient) for engine in ENGINES]
        cells = " | ".join(
            f"{steps / 1e6:,.2f} M/s, **{steps / peer:,.1f}×**" for steps, _ in found
        )
        print(f"| {label} | {cells} |", flush=True)
        if gradient and on == "cpu":
            print(
                f"| its process's peak memory | {' | '.join(f'{mb:.0f} MB' for _, mb in found)} |"
            )


def print_scaling_and_start() -> None:
    one, two = (measure("c172x_batch", "fused", 4096, 60, cores=n)["per_second"] for n in (1, 2))
    print(f"\nTwo cores against one, fused, 4,096 aircraft: {two / one:.2f}×")
    with tempfile.TemporaryDirectory() as cache:
        for state in ("cold", "warm"):
            start = time.perf_counter()
            measure("first_result", cores=2, JAXSIM_CACHE=cache)
            print(f"From starting Python to a flight, {state}: {time.perf_counter() - start:.1f} s")


def print_large() -> None:
    def cold(components: int, engine: str | None, job: str) -> str:
        with tempfile.TemporaryDirectory() as cache:
            found = measure("large", components, engine, job, JAXSIM_CACHE=cache)
        return f"{found['seconds']:.1f} s, {found['peak_megabytes']:,.0f} MB"

    print("\n| 2,500 components, to a first result | scan | fused |\n| --- | --- | --- |")
    for job in ("replay", "fly"):
        print(
            f"| {job} | {' | '.join(cold(2500, engine, job) for engine in ENGINES)} |", flush=True
        )
    for components in (2500, 25_000):
        print(f"Reading and building {components:,}: {cold(components, None, 'replay')}")


def sweep(on: str, peer: float, title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    print(f"\n| M steps/s at | {' | '.join(f'{size:,}' for size in SIZES)} |\n{'| --- ' * 8}|")
    for engine, colour in zip(ENGINES, ("#d1603d", "#1f6fb2"), strict=True):
        lengths = [min(max(round(STEPS[on, engine] / size / 120), 1), 60) for size in SIZES]
        rates = [rate("c172x", on, engine, *case)[0] for case in zip(SIZES, lengths, strict=True)]
        print(f"| {engine} | {' | '.join(f'{steps / 1e6:,.1f}' for steps in rates)} |", flush=True)
        axes.loglog(SIZES, rates, "o-", color=colour, label=engine)
    axes.axhline(peer, color="0.35", ls="--", label="JSBSim, one core")
    axes.set(xlabel="aircraft in the batch", ylabel="aircraft-steps a second", title=title)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--plots", type=Path, metavar="DIR", help="also sweep the batch size, and draw it"
    )
    parser.add_argument(
        "--gpu", action="store_true", help="run the GPU tests, then only the GPU's benchmarks"
    )
    options = parser.parse_args()
    device = measure("device", on="any")
    if options.gpu:
        if device["platform"] != "gpu":
            sys.exit("JAX sees no GPU; install the cuda extra")
        subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "-n", "auto", "-m", "gpu"], check=True
        )
    peers = {
        name: measure("jsbsim_loop", name, seconds)["per_cpu_second"]
        for name, seconds in SECONDS.items()
    }
    print(f"{platform.machine()}, JAX {device['jax']}.")
    for on in ["cpu"] * (not options.gpu) + ["gpu"] * (device["platform"] == "gpu"):
        title = f"one {platform.machine()} core" if on == "cpu" else device["kind"]
        for name, peer in peers.items():
            print(f"\nThe {name} on {title}. JSBSim: {peer:,.0f} frames a CPU-second.")
            print_ratios(name, on, peer)
        if on == "cpu":
            print_scaling_and_start()
            print_large()
        if options.plots:
            path = options.plots / f"throughput-{on}.png"
            sweep(on, peers["c172x"], f"The c172x on {title}", path)


main()

"""Print jaxsim's speed relative to JSBSim's, measured in one run: ``python -m benchmarks``."""

import argparse
import platform
import tempfile
from pathlib import Path

from benchmarks import gpu
from benchmarks.processes import checked_cache, measure

ENGINES = ("scan", "fused")
SECONDS = {"c172x": 60, "f16": 30}  # with no autopilot, the F-16 would later hit the ground
SIZES = (1, 16, 256, 4096, 65_536, 262_144, 1_048_576)
STEPS = {"scan": 1e7, "fused": 6e7}  # approximate aircraft-steps in one run of the sweep
COLD_STARTS = {
    "One c172x's flight": ("first_flight",),
    "512 trims of the rigid F-16": ("first_states", "trim"),
    "512 starts of the rigid F-16": ("first_states", "start"),
    "The first step of 256 Gymnasium environments": ("first_environment_step",),
    "The c172x's linear model and margins": ("first_margins",),
}


def print_ratios(name: str, jsbsim_rate: float) -> None:
    print(f"\nThe {name}. JSBSim: {jsbsim_rate:,.0f} frames a CPU-second.")
    print("\n| one core | scan | fused |\n| --- | --- | --- |")
    for size, gradient in ((1, False), (4096, False), (1024, True)):
        results = [measure("batch", name, each, size, SECONDS[name], gradient) for each in ENGINES]
        rates = (each["per_cpu_second"] for each in results)
        cells = " | ".join(
            f"{rate / 1e6:,.2f} M/s, **{rate / jsbsim_rate:,.1f}×**" for rate in rates
        )
        print(f"| {'gradient of ' * gradient}{size:,} aircraft | {cells} |", flush=True)
    peaks = (f"{each['peak_megabytes']:.0f} MB" for each in results)
    print(f"| its process's peak memory | {' | '.join(peaks)} |")


def print_landings() -> None:
    print("\n| 4,096 landings on one core | fused | JSBSim |\n| --- | --- | --- |")
    for name in ("c172x", "737"):
        rates = measure("landings", name, 4096)
        ours, theirs = rates["jaxsim"], rates["jsbsim"]
        print(f"| {name} | {ours / 1e6:.2f} M/s, **{ours / theirs:.0f}×** | {theirs:,.0f}/s |")


def print_scaling() -> None:
    one, two = (measure("batch", "c172x", "fused", 4096, 60, False, cores=n) for n in (1, 2))
    gain = two["per_second"] / one["per_second"]
    print(f"\nTwo cores against one, fused, 4,096 aircraft: {gain:.2f}×")


def print_cold_starts() -> None:
    with tempfile.TemporaryDirectory() as cache:
        first, again = (measure("check", cores=2, JAXSIM_CACHE=cache) for _ in range(2))
    print(f"\nThe compiler's check: {first['cpu_seconds'] - again['cpu_seconds']:.1f} CPU-s.")
    print("\n| CPU-seconds of a whole process | first | again |\n| --- | --- | --- |")
    for label, workload in COLD_STARTS.items():
        with checked_cache() as cache:
            first, again = (measure(*workload, cores=2, JAXSIM_CACHE=cache) for _ in range(2))
        print(f"| {label} | {first['cpu_seconds']:.1f} | {again['cpu_seconds']:.1f} |", flush=True)


def print_large() -> None:
    def cold(components: int, engine: str | None, job: str) -> str:
        with checked_cache() as cache:
            result = measure("large", components, engine, job, JAXSIM_CACHE=cache)
        return f"{result['seconds']:.1f} s, {result['peak_megabytes']:,.0f} MB"

    print("\n| 2,500 components, to a first result | scan | fused |\n| --- | --- | --- |")
    for job in ("replay", "fly"):
        cells = " | ".join(cold(2500, engine, job) for engine in ENGINES)
        print(f"| {job} | {cells} |", flush=True)
    for components in (2500, 25_000):
        print(f"Reading and building {components:,}: {cold(components, None, 'replay')}")


def sweep(jsbsim_rate: float, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes, title = figure.subplots(), f"The c172x on one {platform.machine()} core"
    print(f"\n| M steps/s at | {' | '.join(f'{size:,}' for size in SIZES)} |\n{'| --- ' * 8}|")
    for engine, colour in zip(ENGINES, ("#d1603d", "#1f6fb2"), strict=True):
        lengths = [min(max(round(STEPS[engine] / size / 120), 1), 60) for size in SIZES]
        cases = zip(SIZES, lengths, strict=True)
        rates = [measure("batch", "c172x", engine, *x, False)["per_cpu_second"] for x in cases]
        print(f"| {engine} | {' | '.join(f'{steps / 1e6:,.1f}' for steps in rates)} |", flush=True)
        axes.loglog(SIZES, rates, "o-", color=colour, label=engine)
    axes.axhline(jsbsim_rate, color="0.35", ls="--", label="JSBSim, one core")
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
        "--gpu", nargs="*", choices=gpu.STEPS, help="measure a GPU: these steps, or all of them"
    )
    parser.add_argument("--rehearse", action="store_true", help="run the GPU's steps on the CPU")
    options = parser.parse_args()
    if options.gpu is not None or options.rehearse:
        return gpu.main(options.gpu or (), options.rehearse)
    print(f"{platform.machine()}, JAX {measure('check')['jax']}.")
    jsbsim_rates = {n: measure("jsbsim_loop", n, x)["per_cpu_second"] for n, x in SECONDS.items()}
    for name, jsbsim_rate in jsbsim_rates.items():
        print_ratios(name, jsbsim_rate)
    print_landings()
    print_scaling()
    print_cold_starts()
    print_large()
    if options.plots:
        sweep(jsbsim_rates["c172x"], options.plots / "throughput-cpu.png")


main()

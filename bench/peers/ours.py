"""Our side of each row, from the programs in bin/."""

import csv
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import threading
import time

from setting import Result, Setting


def run(command: list[str], limit: float, variables: dict[str, str] | None = None) -> tuple[str, float]:
    """A command's output, and its peak memory in MB."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=dict(os.environ) | (variables or {}))
        timer = threading.Timer(limit, process.kill)
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        timer.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command[0]} ended with {process.returncode}:\n{errors.read()[-1500:]}")
        return output.read(), usage.ru_maxrss / 1024


def benchmark(setting: Setting, limit: float, precision: str, program: str, name: str, rate: str = "") -> Result:
    """One of Google Benchmark's results. `rate` names the counter of a row that counts tiles."""
    if program == "kernels":
        name += f"/{setting.device}/{precision}/real_time"
    repetitions, seconds = (1, 0.01) if setting.quick else (3, 0.1) if setting.device == "cuda" else (5, 0.3)
    command = [
        str(setting.bin / f"bench_{program}"),
        f"--benchmark_filter=^{name}$",
        "--benchmark_format=json",
        f"--benchmark_repetitions={repetitions}",
        f"--benchmark_min_time={seconds}",
    ]
    network, encodes, _ = name.partition("_features/")
    inputs = {"MILGRAD_BENCH_WEIGHTS": str(setting.weights_of(network)), "MILGRAD_BENCH_SLIDE": str(setting.slide)}
    output, peak = run(command + [str(setting.slide)] * (program == "slide"), limit, inputs if encodes else None)
    if not output.strip():
        raise RuntimeError(f"bench_{program} has no benchmark {name}")
    runs = [entry for entry in json.loads(output)["benchmarks"] if "aggregate_name" not in entry]
    if error := runs[0].get("error_message"):
        raise RuntimeError(error)
    unit = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1}[runs[0]["time_unit"]]
    note = f"{statistics.median(entry['bytes'] for entry in runs) / 1e9:.0f} GB/s" if name.startswith("op/") else ""
    times = [1 / entry[rate] if rate else entry["real_time"] * unit for entry in runs]
    return Result(precision, statistics.median(times), peak, note)


def adam(setting: Setting, limit: float, precision: str) -> Result:
    output, peak = run(setting.driver("time-adam", precision=precision), limit)
    return Result(precision, float(output), peak)


def extract(setting: Setting, limit: float, precision: str, copies: int = 1) -> Result:
    """The whole command, from its start to its end, on `copies` names for the one slide."""
    slides, out = setting.work / f"slides-{copies}", setting.work / f"features-{precision}"
    if not slides.exists():
        slides.mkdir()
        for index in range(copies):
            (slides / f"slide{index}.tiff").symlink_to(setting.slide)
    options = {"out": out, "weights": setting.weights, "device": setting.device, "threads": setting.threads}
    command = [str(setting.bin / "milgrad"), "extract", str(slides), "--precision", precision]
    command += [word for key, value in options.items() for word in (f"--{key}", str(value))]
    times = []
    for _ in range(1 if setting.quick or setting.device == "cuda" else 3):
        shutil.rmtree(out, ignore_errors=True)
        start = time.perf_counter()
        _, peak = run(command, limit)
        times.append(time.perf_counter() - start)
    with (out / "status.csv").open() as status:
        tiles = sum(int(row["tiles"]) for row in csv.DictReader(status))
    return Result(precision, statistics.median(times) / tiles, peak, f"{tiles:,} tiles")

"""Times milgrad beside its peers, on the same work and threads, and prints Markdown. Progress goes to standard error.

The exit code is 1 if something failed to run or outputs disagree. A missed target is only shown.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import ours
import table
from rows import Row, cpu_rows, gpu_rows
from setting import Result, Setting
from worker import Peer, Worker

HERE = Path(__file__).resolve().parent


class Comparison:
    def __init__(self, setting: Setting, only: str | None, limit: float) -> None:
        self.setting, self.only, self.limit = setting, only, limit
        self.failures: list[str] = []
        self.workers: dict[str, Worker] = {}
        self.timed: dict[str, list[Result]] = {}  # A peer may serve two rows.
        self.began = time.monotonic()

    def say(self, text: str) -> None:
        print(f"[{time.monotonic() - self.began:4.0f} s] {text}", file=sys.stderr, flush=True)

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failures.append(what)
            self.say(f"{what} FAILED: {error}")

    def check(self, *arguments: str) -> str:
        command = [sys.executable, str(HERE / "checks.py"), str(self.setting.bin), str(self.setting.work), *arguments]
        return ours.run(command, self.limit)[0]

    def prepare(self, rows: list[Row], weights: str, slide: Path | None) -> None:
        setting, needs = self.setting, {need for row in rows for need in row.needs}
        with self.attempt("making the weights"):
            source = {"encoder": "resnet50"} if weights == "seeded" else {"hub": weights}
            setting.drive("weights", out=setting.weights, **source)
            if "vit" in needs:
                setting.drive("weights", out=setting.weights_of("vit-base"), encoder="vit-base")
        if "slide" in needs:
            with self.attempt("making the slide"):
                tiles = 8 if setting.quick else 6_000 if setting.device == "cuda" else 400
                if slide:
                    setting.slide.symlink_to(slide.resolve(strict=True))
                setting.drive("slide", out=setting.slide, tiles=tiles)
        for need, network in {"onnx": "resnet50", "vit-onnx": "vit-base"}.items():
            if need in needs and self.only != "ours":
                with self.attempt("exporting to ONNX"):
                    self.check("export", network)

    def warm_up_together(self, rows: list[Row]) -> None:
        """Compiles for every peer at once. Whatever is not ready in time is stopped before anything is timed."""
        peers = {repr(peer): f"{row.name}: {peer.name}" for row in rows for peer in row.peers}
        self.workers = {repr(peer): Worker(self.setting, peer) for row in rows for peer in row.peers}
        deadline = time.monotonic() + self.limit
        for key, worker in self.workers.items():
            with self.attempt(peers[key]):
                worker.wait_until_ready(deadline)
            if not worker.ready:
                worker.stop()
                self.timed[key] = []
        self.say("the peers are warm")

    def time_peer(self, row: Row, peer: Peer) -> list[Result]:
        key = repr(peer)
        if key not in self.timed:
            self.timed[key] = []
            worker = self.workers[key] = self.workers.get(key) or Worker(self.setting, peer)
            with self.attempt(f"{row.name}: {peer.name}"):
                worker.wait_until_ready(time.monotonic() + self.limit)
                for result in worker.results(self.limit):
                    self.say(f"{row.name}: {table.described(peer.name, result, row.unit)}")
                    self.timed[key].append(result)
            worker.stop()
        return self.timed[key]

    def measure(self, row: Row, checked: bool) -> table.Outcome:
        outcome = table.Outcome(row)
        for precision in row.targets if self.only != "peer" else []:
            with self.attempt(f"{row.name}: milgrad {precision}"):
                assert row.ours
                outcome.ours[precision] = row.ours(self.setting, self.limit, precision)
                self.say(f"{row.name}: {table.described('milgrad', outcome.ours[precision], row.unit)}")
        if self.only != "ours":
            outcome.peers = [(peer, result) for peer in row.peers for result in self.time_peer(row, peer)]
        if checked and row.check:
            outcome.agreement = dict.fromkeys(row.targets, "**check failed**")
            with self.attempt(f"{row.name}: checking outputs"):
                for precision, (error, allowed) in json.loads(self.check(*row.check)).items():
                    agrees = error <= allowed
                    outcome.agreement[precision] = f"{'agree' if agrees else '**DISAGREE**'}: {error:.1e}"
                    self.failures += [f"{row.name}: {precision} is off by over {allowed:.1e}"] * (not agrees)
        return outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="names of rows; 'clam' takes every 'clam-...' (default: all)")
    parser.add_argument("--bin", type=Path, default=HERE.parent.parent / "build" / "bin")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--table", choices=["cpu", "cuda"], help="whose rows to run (default: the device's)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--slide", type=Path, help="a JPEG slide at 20× to read and encode (default: a generated one)")
    parser.add_argument("--weights", help="ResNet50's: a hub name, a file or 'seeded' (default: ImageNet's on a CPU)")
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2, without VNNI")
    parser.add_argument("--only", choices=["ours", "peer"])
    parser.add_argument("--quick", action="store_true", help="small sizes and one repetition, to try the script")
    parser.add_argument("--limit", type=float, help="seconds for each process (default: 100 on a GPU, or 600)")
    options = parser.parse_args()

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    if options.avx2:
        limits = ("MILGRAD_INSTRUCTIONS", "ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS")
        os.environ.update(dict.fromkeys(limits, "AVX2"), ATEN_CPU_CAPABILITY="avx2")
    cache = options.bin.resolve().parent / "peer-cache"
    cache.mkdir(exist_ok=True)
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache / "inductor"))
    with tempfile.TemporaryDirectory(dir=cache) as work:
        setting = Setting(options.bin.resolve(), Path(work), options.device, options.threads, options.quick)
        gpu_table = (options.table or options.device) == "cuda"
        every = gpu_rows(setting) if gpu_table else cpu_rows(setting)
        names = [{row.name, row.name.split("-")[0]} for row in every]
        if unknown := set(options.rows).difference(*names):
            parser.error(f"no row {', '.join(unknown)}: choose from {', '.join(row.name for row in every)}")
        rows = [row for row, known in zip(every, names, strict=True) if not options.rows or known & set(options.rows)]
        if options.avx2:  # ONNX Runtime has no such switch, and bfloat16 needs AVX-512.
            rows = [replace(row, peers=[p for p in row.peers if p.counts and "onnx" not in p.function]) for row in rows]
        comparison = Comparison(setting, options.only, options.limit or (100 if options.device == "cuda" else 600))
        try:
            weights = options.weights or ("seeded" if gpu_table or options.quick else "timm/resnet50.tv_in1k")
            comparison.prepare(rows, weights, options.slide)
            if gpu_table and options.only != "ours":
                comparison.warm_up_together(rows)
            outcomes = [comparison.measure(row, checked=not gpu_table and not options.only) for row in rows]
        finally:
            for worker in comparison.workers.values():
                worker.stop()
    print(table.hardware(setting), table.speed_table(outcomes), sep="\n\n")
    print("\nOutputs on a GPU are checked by parity.py." if gpu_table else f"\n{table.memory_table(outcomes)}")
    if comparison.failures:
        print(f"\nFailed: {'; '.join(comparison.failures)}.")
    return 1 if comparison.failures else 0


if __name__ == "__main__":
    sys.exit(main())

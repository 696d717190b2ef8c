"""Runs one peer in a process of its own. It gets ready, waits for its turn, and then times each of its variants."""

import importlib
import math
import os
import pickle
import resource
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from setting import Result, Setting, Timed


@dataclass(frozen=True)
class Peer:
    name: str
    function: str  # "module.function", which takes the setting and the options, and yields Timed.
    options: dict[str, Any] = field(default_factory=dict)
    counts: bool = True  # Otherwise it is shown beside the table's ratio, and is no part of it.


class Worker:
    def __init__(self, setting: Setting, peer: Peer) -> None:
        environment = dict(os.environ)
        if setting.device == "cuda":  # Many start at once.
            environment |= {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        if peer.function.startswith("pipeline_peer"):  # A kit's OpenSlide has its own libraries beside it.
            folders = [environment.get("LD_LIBRARY_PATH"), str(setting.bin.parent / "lib")]
            environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.ready = False
        self.process = subprocess.Popen(
            [sys.executable, __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            bufsize=0,
            env=environment,
            start_new_session=True,
        )
        self.send((setting, peer))

    def send(self, message: object) -> None:
        assert self.process.stdin
        self.process.stdin.write(pickle.dumps(message))

    def receive(self, deadline: float) -> Any:
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
            raise TimeoutError("it ran out of time")
        try:
            return pickle.load(self.process.stdout)
        except EOFError:
            self.log.seek(0)
            raise RuntimeError(f"it stopped:\n{self.log.read()[-1500:]}") from None

    def wait_until_ready(self, deadline: float) -> None:
        self.ready = self.ready or self.receive(deadline)

    def results(self, limit: float) -> Iterator[Result]:
        self.send("go")
        deadline = time.monotonic() + limit
        while result := self.receive(deadline):
            yield result

    def stop(self) -> None:
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)  # Its own group: compilers and readers too.
            self.process.wait()


def median_seconds(setting: Setting, timed: Timed) -> float:
    def clock(runs: int) -> float:
        if setting.device == "cuda":
            sys.modules["torch"].cuda.synchronize()
        start = time.perf_counter()
        for _ in range(runs):
            timed.run()
        if setting.device == "cuda":
            sys.modules["torch"].cuda.synchronize()
        return (time.perf_counter() - start) / runs

    if timed.warm:
        timed.warm()
        return clock(1)
    clock(1)
    first = clock(1)
    if setting.quick:
        return first
    runs = math.ceil(0.1 / (first if first > 0.01 else clock(10)))
    return statistics.median([first, clock(1), clock(1)] if first > 0.3 else [clock(runs) for _ in range(5)])


def main() -> None:
    channel = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # What libraries print must not reach the channel.
    setting, peer = pickle.load(sys.stdin.buffer)
    module, function = peer.function.split(".")
    variants = getattr(importlib.import_module(module), function)(setting, **peer.options)
    first = next(variants)
    if peer.options.get("compiled"):
        first.run()
    pickle.dump(True, channel)
    pickle.load(sys.stdin.buffer)
    for timed in chain([first], variants):
        seconds = median_seconds(setting, timed) / timed.items
        pickle.dump(Result(timed.label, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024), channel)
    pickle.dump(None, channel)


if __name__ == "__main__":
    main()

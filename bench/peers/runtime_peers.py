"""ONNX Runtime and OpenVINO on an encoder's bare forward pass. Each variant must first give PyTorch's features."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from setting import Setting, Timed

# Both report their use to their makers unless stopped. OpenVINO does so from its converter, which is not needed.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]


def cases(setting: Setting, network: str) -> Iterator[tuple[int, int, NDArray[np.float32], NDArray[np.float32]]]:
    """Streams, batch, and that many images with their features: all threads on one batch, or a stream a thread."""
    sample = np.load(setting.work / f"{network}.npz")
    for streams in sorted({1, setting.threads}):
        for batch in [1] if setting.quick else [1, 2, 8]:
            yield streams, batch, sample["images"][:batch], sample["features"][:batch]


def require_close(features: NDArray[np.float32], truth: NDArray[np.float32], limit: float) -> None:
    error = np.linalg.norm(features - truth) / np.linalg.norm(truth)
    if not error <= limit:
        raise RuntimeError(f"its features are {error:.1e} from PyTorch's")


def onnx_runtime(setting: Setting, network: str = "resnet50") -> Iterator[Timed]:
    runtime = import_module("onnxruntime")
    for streams, batch, images, truth in cases(setting, network):
        options = runtime.SessionOptions()
        options.intra_op_num_threads = setting.threads // streams
        options.add_free_dimension_override_by_name("batch", batch)
        session = runtime.InferenceSession(
            setting.work / f"{network}.onnx", options, providers=["CPUExecutionProvider"]
        )
        feeds = [{"images": images}] * (2 * streams)
        with ThreadPoolExecutor(streams) as pool:

            def run(session: Any = session, feeds: Any = feeds, pool: ThreadPoolExecutor = pool) -> Any:
                return list(pool.map(session.run, [None] * len(feeds), feeds))[0][0]

            require_close(run(), truth, 1e-4)
            yield Timed(f"batch {batch}, streams {streams}", run, batch * len(feeds))


def open_vino_model(path: Path, shape: tuple[int, ...], precision: str, threads: int, streams: int = 1) -> Any:
    core = import_module("openvino").Core()
    model = core.read_model(path)
    model.reshape(list(shape))
    options = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": streams}
    # Left to itself it would use only one thread of a core that has two.
    options = {key: str(value) for key, value in options.items()} | {"ENABLE_HYPER_THREADING": "YES"}
    return core.compile_model(model, "CPU", options)


def open_vino(setting: Setting, precision: str, network: str = "resnet50") -> Iterator[Timed]:
    for streams, batch, images, truth in cases(setting, network):
        model = open_vino_model(setting.work / f"{network}.onnx", images.shape, precision, setting.threads, streams)
        require_close(model(images)[0], truth, 1e-4 if precision == "f32" else 0.05)
        queue, jobs = import_module("openvino").AsyncInferQueue(model, streams), [images] * (2 * streams)

        def run(queue: Any = queue, jobs: Any = jobs) -> None:
            for job in jobs:
                queue.start_async(job, share_inputs=True)
            queue.wait_all()

        yield Timed(f"batch {batch}, streams {streams}", run, batch * len(jobs))

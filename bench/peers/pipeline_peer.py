"""Slide files to a feature file with PyTorch and a pool of OpenSlide readers.

It is timed from the first read: starting up, finding tissue and loading the model are left out, though ours count.
"""

import ctypes
import ctypes.util
import mmap
import multiprocessing
from collections import deque
from collections.abc import Iterator
from functools import cache

import torch
import torch_peers
from setting import Setting, Timed

BATCH = 64
TILE_BYTES = 256 * 256 * 4
# Readers write into memory that they inherit, where a DataLoader would need a large /dev/shm and one more copy.
shared: list[torch.Tensor] = []


@cache
def opened(setting: Setting) -> tuple[ctypes.CDLL, int]:
    bundled = next((setting.bin.parent / "lib").glob("libopenslide.so*"), None)
    library = ctypes.CDLL(str(bundled or ctypes.util.find_library("openslide")))
    pointer, wide = ctypes.c_void_p, ctypes.c_int64
    library.openslide_open.restype = pointer
    library.openslide_read_region.argtypes = [pointer, pointer, wide, wide, ctypes.c_int32, wide, wide]
    library.openslide_get_error.argtypes, library.openslide_get_error.restype = [pointer], ctypes.c_char_p
    slide = library.openslide_open(bytes(setting.slide))
    if not slide:
        raise RuntimeError(f"OpenSlide can't open {setting.slide}")
    return library, slide


def read_batch(setting: Setting, slot: int, corners: list[tuple[int, int]]) -> int:
    library, slide = opened(setting)
    for index, (x, y) in enumerate(corners):
        library.openslide_read_region(slide, shared[slot].data_ptr() + index * TILE_BYTES, x, y, 0, 256, 256)
    if error := library.openslide_get_error(slide):
        raise RuntimeError(error)
    return slot


def extract(setting: Setting, copies: int) -> Iterator[Timed]:
    batch, slots = 2 if setting.quick else BATCH, 2 * setting.threads
    memory = torch.frombuffer(mmap.mmap(-1, slots * batch * TILE_BYTES), dtype=torch.uint8)
    shared.extend(memory.view(slots, batch, 256, 256, 4))
    readers = multiprocessing.get_context("fork").Pool(setting.threads)  # Before CUDA starts.
    torch_peers.start(setting)
    if setting.device == "cuda":
        torch.cuda.cudart().cudaHostRegister(memory.data_ptr(), memory.nbytes, 0)
    model = torch_peers.folded_encoder(setting, "float16" if setting.device == "cuda" else "float32")
    corners = setting.corners() * copies
    batches = [corners[first : first + batch] for first in range(0, len(corners), batch)]

    def run(work: list[list[tuple[int, int]]]) -> None:
        waiting, features = deque(work[slots:]), []
        reading = deque(readers.apply_async(read_batch, (setting, *job)) for job in enumerate(work[:slots]))
        while reading:
            slot = reading.popleft().get()
            bgra = shared[slot].to(setting.device, copy=True)
            if waiting:
                reading.append(readers.apply_async(read_batch, (setting, slot, waiting.popleft())))
            features.append(model(bgra[..., :3].flip(3)))
        torch.save(torch.cat(features).float().cpu(), setting.work / "features.pt")

    yield Timed(f"{setting.threads} readers", lambda: run(batches), len(corners), warm=lambda: run(batches[:slots]))

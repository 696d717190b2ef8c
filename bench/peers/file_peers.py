"""Reading slides and feature files from Python."""

from collections.abc import Iterator

import h5py
import numpy as np
import openslide
from numpy.typing import NDArray
from setting import Setting, Timed


def tiles_at(setting: Setting, corners: list[tuple[int, int]]) -> Iterator[NDArray[np.uint8]]:
    """The slide is opened anew, as on our side, so that no cache outlives a pass."""
    with openslide.OpenSlide(setting.slide) as slide:
        for corner in corners:
            yield np.asarray(slide.read_region(corner, 0, (256, 256)).convert("RGB"))


def tiles_on_white(setting: Setting, corners: list[tuple[int, int]]) -> NDArray[np.uint8]:
    """Past the slide's edge, OpenSlide's pixels are transparent and ours are white."""
    with openslide.OpenSlide(setting.slide) as slide:
        tiles = np.stack([np.asarray(slide.read_region(corner, 0, (256, 256))) for corner in corners])
    return np.where(tiles[..., 3:] == 0, np.uint8(255), tiles[..., :3])


def read_tiles(setting: Setting) -> Iterator[Timed]:
    corners = setting.corners()
    yield Timed("", lambda: sum(1 for _ in tiles_at(setting, corners)), len(corners))


def load_features(setting: Setting) -> Iterator[Timed]:
    """From the page cache into memory that is there already. Only our side also looks for NaN."""
    path, values = setting.work / "bag.h5", np.random.default_rng(1).random((10_000, 1024), np.float32)
    with h5py.File(path, "w") as file:
        file.create_dataset("features", data=values, chunks=(64, 1024), maxshape=(None, 1024))  # As milgrad writes it.

    def load() -> None:
        with h5py.File(path) as file:
            file["features"].read_direct(values)

    yield Timed("", load)

"""What both sides of a comparison share. It imports no framework, as a child's peak memory starts at its parent's."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Setting:
    bin: Path
    work: Path  # For this run's inputs and outputs.
    device: str = "cpu"
    threads: int = 1
    quick: bool = False

    def weights_of(self, network: str) -> Path:
        return self.work / f"{network}.safetensors"

    @property
    def weights(self) -> Path:
        return self.weights_of("resnet50")

    @property
    def slide(self) -> Path:
        return self.work / "slide.tiff"

    def corners(self) -> list[tuple[int, int]]:
        """The slide's tissue tiles."""
        lines = self.slide.with_suffix(".txt").read_text().splitlines()
        return [(int(x), int(y)) for x, y in map(str.split, lines)]

    def driver(self, job: str, **options: object) -> list[str]:
        arguments = [f"{key}={value}" for key, value in ({"device": self.device} | options).items()]
        return [str(self.bin / "parity_driver"), job, *arguments]

    def drive(self, job: str, **options: object) -> None:
        subprocess.run(self.driver(job, **options), check=True, timeout=600)


@dataclass(frozen=True)
class Timed:
    """One way for a peer to do a row's work."""

    label: str
    run: Callable[[], object]
    items: int = 1  # Tiles a run, where the row counts tiles.
    warm: Callable[[], object] | None = None  # Given for a run so long that it is timed only once.


@dataclass(frozen=True)
class Result:
    label: str
    seconds: float  # For a step, or a tile.
    peak_mb: float
    note: str = ""

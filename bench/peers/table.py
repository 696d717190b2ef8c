"""The Markdown that a comparison ends with."""

import platform
import re
import subprocess
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from rows import Row
from setting import Result, Setting
from worker import Peer


@dataclass
class Outcome:
    row: Row
    ours: dict[str, Result] = field(default_factory=dict)  # By precision.
    peers: list[tuple[Peer, Result]] = field(default_factory=list)  # Every variant of each.
    agreement: dict[str, str] = field(default_factory=dict)  # By precision.


def figure(seconds: float, unit: str) -> str:
    value = seconds * 1e3 if unit == "ms" else {"tiles/s": 1, "GB/s": 1e-9, "TFLOP/s": 1e-12}[unit] / seconds
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def described(name: str, result: Result, unit: str) -> str:
    return f"{figure(result.seconds, unit)} ({', '.join(filter(None, [name, result.label, result.note])) or 'ours'})"


def against(ratio: float, target: float | None) -> list[str]:
    return [f"{ratio:.2f}×", f"{target:g}×, {'met' if ratio >= target else '**missed**'}" if target else ""]


def markdown(header: list[str], lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *lines])


def speed_table(outcomes: list[Outcome]) -> str:
    lines = []
    for outcome in outcomes:
        row, ranked = outcome.row, sorted(outcome.peers, key=lambda pair: pair[1].seconds)
        best, extra = (next((pair for pair in ranked if pair[0].counts == counts), None) for counts in (True, False))
        peer, beside = (described(pair[0].name, pair[1], row.unit) if pair else "" for pair in (best, extra))
        for precision, target in (row.targets or {"": None}).items():
            mine = outcome.ours.get(precision)
            ratio = against(best[1].seconds / mine.seconds, target) if mine and best else ["", ""]
            aside = f"{beside}: {extra[1].seconds / mine.seconds:.2f}×" if mine and extra else beside
            shown = described("", mine, row.unit) if mine else ""
            lines.append([row.work, shown, peer, *ratio, outcome.agreement.get(precision, "not checked"), aside])
    return markdown(["work", "milgrad", "best peer", "ratio", "target", "outputs", "not counted"], lines)


def memory_table(outcomes: list[Outcome]) -> str:
    """Our default precision against the leanest process of PyTorch, or else of the row's peers."""
    lines = []
    encoders = [pair for outcome in outcomes if outcome.row.name == "features" for pair in outcome.peers]
    for outcome in outcomes:
        peers = [pair for pair in outcome.peers + encoders * (outcome.row.name == "extract") if pair[0].counts]
        pytorch = [pair for pair in peers if pair[0].name.startswith("PyTorch")]
        if outcome.ours and peers:
            mine = next(iter(outcome.ours.values())).peak_mb
            peer, lean = min(pytorch or peers, key=lambda pair: pair[1].peak_mb)
            sizes = [f"{mine:,.0f} MB", f"{lean.peak_mb:,.0f} MB ({peer.name})"]
            lines.append([outcome.row.work, *sizes, *against(lean.peak_mb / mine, 2 if pytorch else None)])
    return markdown(["peak memory", "milgrad", "peer", "ratio", "target"], lines)


def hardware(setting: Setting) -> str:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    parts = [f"{cpu[1] if cpu else platform.machine()}, threads: {setting.threads}"]
    if setting.device == "cuda":
        parts.append(subprocess.getoutput("nvidia-smi --query-gpu=name --format=csv,noheader"))
    peers = ("torch", "onnxruntime", "openvino", "openslide-python", "h5py")
    parts += [f"{name} {found.version}" for name in peers for found in metadata.distributions(name=name)]
    return "; ".join(parts) + (". A quick run: these figures mean little." if setting.quick else ".")

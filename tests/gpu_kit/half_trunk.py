"""Copies the part of a ResNet50 safetensors file that the encoder uses, in float16: a sixth of its size."""

import json
import struct
import sys
from pathlib import Path


def half_trunk(whole: bytes) -> bytes:
    (length,) = struct.unpack_from("<Q", whole)
    header = {}
    data = bytearray()
    for name, tensor in json.loads(whole[8 : 8 + length]).items():
        if name.startswith(("__metadata__", "layer4.", "fc.")) or tensor["dtype"] != "F32":
            continue
        begin, end = tensor["data_offsets"]
        count = (end - begin) // 4
        values = struct.unpack_from(f"<{count}f", whole, 8 + length + begin)
        header[name] = {"dtype": "F16", "shape": tensor["shape"], "data_offsets": [len(data), len(data) + 2 * count]}
        data += struct.pack(f"<{count}e", *values)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + data


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(half_trunk(Path(sys.argv[1]).read_bytes()))

"""Writing and viewing safetensors files without the copies that the library makes."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DTYPES = {"BOOL": "?", "U8": "u1", "I16": "<i2", "I32": "<i4", "I64": "<i8", "U32": "<u4"}
_DTYPES |= {"U64": "<u8", "F32": "<f4"}
_CODES = {np.dtype(dtype).name: code for code, dtype in _DTYPES.items()}
_METADATA = "__metadata__"
_NUMBERS_PER_WRITE = 2**20


def save_tensors(
    path: Path, tensors: Mapping[str, Any], metadata: Mapping[str, str] | None = None
) -> None:
    """Write NumPy's arrays or PyTorch's tensors, one block at a time.

    The library's own writer would first copy a GPU's whole share of the table to the host.
    """
    header: dict[str, Any] = {_METADATA: dict(metadata)} if metadata else {}
    # The widest types come first, so that every tensor is aligned.
    names, end = sorted(tensors, key=lambda name: -tensors[name].itemsize), 0
    for name in names:
        tensor = tensors[name]
        start, end = end, end + tensor.itemsize * math.prod(tensor.shape)
        code = _CODES[str(tensor.dtype).removeprefix("torch.")]
        header[name] = {"dtype": code, "shape": [*tensor.shape], "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)  # pads the header, so that the data is aligned to 8 bytes
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in names:
            rows = tensors[name].reshape(tensors[name].shape or 1)
            step = max(1, _NUMBERS_PER_WRITE // math.prod(rows.shape[1:]))
            for start in range(0, len(rows), step):
                block = rows[start : start + step]
                block = block if isinstance(block, np.ndarray) else block.numpy(force=True)
                file.write(np.ascontiguousarray(block, _DTYPES[header[name]["dtype"]]).data)


def view_tensors(content: bytes | memoryview) -> dict[str, NDArray[Any]]:
    """Return the arrays of a safetensors file, as read-only views of its content."""
    header, origin = _header(content)
    header.pop(_METADATA, None)
    return {
        name: np.frombuffer(
            content,
            _DTYPES[entry["dtype"]],
            math.prod(entry["shape"]),
            origin + entry["data_offsets"][0],
        ).reshape(entry["shape"])
        for name, entry in header.items()
    }


def read_metadata(content: bytes | memoryview) -> dict[str, str]:
    return dict(_header(content)[0].get(_METADATA, {}))


def _header(content: bytes | memoryview) -> tuple[dict[str, Any], int]:
    """Return the header, and the position at which the data begins."""
    origin = 8 + int.from_bytes(content[:8], "little")
    return json.loads(bytes(content[8:origin])), origin

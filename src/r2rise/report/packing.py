"""Numbers and videos as compact text for the page. scripts/packing.js reads them back."""

import base64
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np


def text_of(data: Any) -> str:
    return base64.b64encode(data).decode()


def pack(rows: Any) -> dict[str, Any]:
    """Float32 rows. All first bytes go first, and so on, which compresses far better."""
    planes = np.ascontiguousarray(rows, "<f4").view(np.uint8).reshape(-1, 4).T
    return {"rows": len(rows), "data": text_of(zlib.compress(planes.tobytes(), 3))}


def pack_columns(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Named columns of one length; those that are None are left out."""
    present = {name: column for name, column in columns.items() if column is not None}
    return pack(list(present.values())) | {"names": list(present)}


def rounded(values: Any) -> np.ndarray:
    """To about four figures, which is more than the page prints."""
    fraction, exponent = np.frexp(np.asarray(values, float))
    return np.ldexp(np.round(fraction * 2**14) / 2**14, exponent)

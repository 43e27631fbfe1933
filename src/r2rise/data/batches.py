"""A batch of observations is float32 (N, D), uint8 (N, C, H, W), or a structured array that holds both."""

from typing import Any

import numpy as np

IMAGE, STATE = "image", "state"


def joined(image: Any, state: Any) -> np.ndarray:
    """A batch from its images and its state, of which one may be None."""
    if image is None or state is None:
        return state if image is None else image
    # With the state first and each row padded, its floats stay aligned, as torch.from_numpy needs.
    layout = np.dtype([(STATE, np.float32, state.shape[-1:]), (IMAGE, np.uint8, image.shape[-3:])], align=True)
    batch = np.zeros(state.shape[:-1], layout)
    batch[IMAGE], batch[STATE] = image, state
    return batch


def split(batch: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
    """A batch's images and its state, each None if it has none."""
    if batch.dtype.names:
        return batch[IMAGE], batch[STATE]
    return (batch, None) if batch.dtype == np.uint8 and batch.ndim >= 4 else (None, batch)

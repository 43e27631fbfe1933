"""What the page shows when a snippet is clicked, within a budget of bytes."""

import base64
import io
import json
from typing import Any

import numpy as np
from PIL import Image

from r2rise.data.dataset import Dataset
from r2rise.data.snippets import Snippets
from r2rise.report.grid import film_strip, snippet_frames

MOST_FRAMES, MOST_VECTOR_STEPS, MOST_DIMENSIONS, TALLEST = 30, 200, 32, 128


def clips(frames: Dataset, snippets: Snippets, interest: np.ndarray, budget: int) -> dict[int, Any]:
    """Clips by snippet. When not all fit, the most interesting ones are kept."""
    found = {}
    for snippet in np.argsort(-interest, kind="stable").tolist():
        clip = _clip(frames, snippets, snippet)
        budget -= len(json.dumps(clip, separators=(",", ":")))
        if budget < 0:
            break
        found[snippet] = clip
    return found


def rounded(values: np.ndarray) -> list[Any]:
    """Four figures, which keeps the page small; NaN becomes null."""
    if values.ndim > 1:
        return [rounded(row) for row in values]
    return [None if value != value else float(f"{value:.4g}") for value in values.tolist()]


def _clip(frames: Dataset, snippets: Snippets, snippet: int) -> dict[str, Any]:
    picked = snippet_frames(snippets, snippet, MOST_FRAMES if frames.images else MOST_VECTOR_STEPS)
    actions = frames.actions[picked].reshape(len(picked), -1).T[:MOST_DIMENSIONS]
    clip = {
        "actions": actions.tolist() if actions.dtype.kind == "i" else rounded(actions),
        "every": int(np.diff(picked).max(initial=1)),
    }
    if not frames.images:
        return clip | {"observations": rounded(frames.observations(picked).T[:MOST_DIMENSIONS])}
    strip, encoded = Image.fromarray(film_strip(frames, picked)), io.BytesIO()
    strip.thumbnail((16_000, TALLEST))
    # Grey game screens are smaller lossless; camera images are not.
    strip.save(encoded, "WEBP", lossless=strip.mode == "L", method=1, quality=30 if strip.mode == "L" else 70)
    return clip | {"strip": base64.b64encode(encoded.getvalue()).decode()}

"""The 206 human demonstrations of Push-T, from Chi et al., "Diffusion Policy" (2023), under the MIT licence."""

import hashlib
import shutil
import sys
import tempfile
import urllib.request
import zipfile
from pathlib import Path

import numpy as np

from r2rise.errors import InputError

ADDRESS = "https://diffusion-policy.cs.columbia.edu/data/training/pusht.zip"
# Of the values that the studies read, so it holds however the store is chunked or compressed.
ARRAYS = ("meta/episode_ends", "data/action", "data/state", "data/img")
SHA256 = "bde2815945a158ef8b2a27a13ac3647d802b8ddbb73d722e574e99ff7727d7af"
KEPT_AT = Path("results/.downloads/pusht.zarr")


def download() -> Path:
    """The store, fetched once. It gets its name only after it has matched its checksum."""
    if KEPT_AT.exists():
        return KEPT_AT.absolute()
    KEPT_AT.parent.mkdir(parents=True, exist_ok=True)
    print(f"Downloading {ADDRESS}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=KEPT_AT.parent) as scratch:
        folder, advice = Path(scratch), "Try again, or give a copy of your own: --config demos=PATH."
        try:
            with urllib.request.urlopen(ADDRESS, timeout=60) as response, (folder / "pusht.zip").open("wb") as file:
                shutil.copyfileobj(response, file)
            with zipfile.ZipFile(folder / "pusht.zip") as archive:
                archive.extractall(folder)
            store = folder / "pusht" / "pusht_cchi_v7_replay.zarr"
            found = checksum(store)
        except Exception as error:
            raise InputError(f"demos: cannot download Push-T from {ADDRESS} ({error}). {advice}") from error
        if found != SHA256:
            raise InputError(f"demos: the data at {ADDRESS} has the checksum {found}, not {SHA256}. {advice}")
        store.rename(KEPT_AT)
    return KEPT_AT.absolute()


def checksum(store: Path) -> str:
    import zarr

    group, digest = zarr.open_group(store, mode="r"), hashlib.sha256()
    for name in ARRAYS:
        array = group[name]
        digest.update(f"{name} {array.shape}".encode())
        for start in range(0, array.shape[0], array.chunks[0]):
            digest.update(np.ascontiguousarray(array[start : start + array.chunks[0]], "<f4"))
    return digest.hexdigest()

"""Datasets on the Hugging Face Hub."""

import re
from pathlib import Path

from r2rise.errors import InputError

ADDRESS = re.compile(r"(hf:/+datasets/)?(?P<id>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[\w./-]+))?")
FILE_SUFFIXES = (".npz", ".zarr", ".zip", ".h5", ".hdf5", ".csv", ".parquet")


def is_id(name: str | Path) -> bool:
    """`hf://datasets/owner/name`, or `owner/name` where that cannot be a mistyped path."""
    match, path = ADDRESS.fullmatch(str(name)), Path(name)
    return match is not None and bool(match[1] or not (path.parent.exists() or path.suffix in FILE_SUFFIXES))


def download(address: str | Path, *, videos: bool = True) -> Path:
    """The dataset's folder in the Hub's own cache, from which only what is missing is fetched."""
    from huggingface_hub import snapshot_download

    match = ADDRESS.fullmatch(str(address))
    if match is None:
        raise InputError(f"{address} is not a Hub id. Write it as owner/name.")
    wanted = ["meta/*", "data/*", *(["videos/*"] if videos else [])]
    try:
        folder = snapshot_download(match["id"], repo_type="dataset", revision=match["revision"], allow_patterns=wanted)
    except Exception as error:  # the Hub's client and its HTTP library each have their own kinds
        raise InputError(
            f"{address} is not a path here, and cannot be fetched from the Hub ({str(error).splitlines()[0]}). "
            "Check the id, and run `hf auth login` if the dataset is private."
        ) from error
    if not (Path(folder) / "meta" / "info.json").is_file():
        raise InputError(
            f"{address} has no meta/info.json, so it is not a LeRobot dataset. Download it, and give its path."
        )
    return Path(folder)

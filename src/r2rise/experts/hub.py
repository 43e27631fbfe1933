"""Experts on the Hugging Face Hub."""

from pathlib import Path

from huggingface_hub import snapshot_download

from r2rise.errors import InputError


def download(address: str) -> Path:
    """The policy of hf://owner/repo or hf://owner/repo/file.zip, with any statistics beside it."""
    owner, _, rest = address.removeprefix("hf://").partition("/")
    repo, _, file = rest.partition("/")
    try:
        folder = Path(snapshot_download(f"{owner}/{repo}", allow_patterns=[file or "*.zip", "*normalize*.pkl"]))
    except Exception as error:
        raise InputError(
            f"expert.policy: cannot fetch {address} ({error}). Check the id, or download the zip."
        ) from error
    # RL Zoo uploads its training logs as a second zip.
    found = [folder / file] if file else [p for p in folder.glob("*.zip") if p.name != "train_eval_metrics.zip"]
    if len(found) != 1:
        raise InputError(f"expert.policy: {address} holds {[p.name for p in found]}. Name one: {address}/FILE.zip.")
    return found[0]

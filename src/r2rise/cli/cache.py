"""r2rise cache: what the cache holds, and removing what no current study uses."""

import argparse
import contextlib
import json
import os
from pathlib import Path

from r2rise.errors import InputError
from r2rise.files import files_in, remove
from r2rise.pipeline.layout import CACHE, RESULTS
from r2rise.pipeline.lock import lock_results

# These hold no results.
BOOKKEEPING = ("fingerprints", "gpus", "publishing", "runs")
FIRST_RELEASES_BOOKKEEPING = ("publish", "receipts", "stamps", "studies")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clean", action="store_true", help="list what would be deleted, ask, then delete it")
    parser.add_argument("--yes", action="store_true", help="with --clean, do not ask")
    parser.add_argument("--directory", type=Path, default=Path(), help="the folder that holds results/")


def run(options: argparse.Namespace) -> None:
    if not (cache := options.directory / CACHE).is_dir():
        raise InputError(f"there is no cache at {cache.resolve()}. Use --directory to say where results/ is.")
    os.chdir(options.directory)
    with lock_results() if options.clean else contextlib.nullcontext():
        unused = _show()
        if not unused:
            print("\nThere is nothing to delete.")
        elif not options.clean:
            print(f"\n`r2rise cache --clean` would free {_megabytes(unused)}.")
        else:
            print("\nTo be deleted:", *(f"  {path}  {_megabytes([path])}" for path in unused), sep="\n")
            agreed = options.yes or _agreed(f"Delete these {len(unused)} ({_megabytes(unused)})? [y/N] ")
            for path in unused if agreed else ():
                remove(path)
            print("Deleted." if agreed else "Nothing was deleted.")


def _show() -> list[Path]:
    """Print the table, and give back what no study uses. Deleting a study's folder under results/ retires it."""
    used, studies, first_release = _studies()
    names = ", ".join(str(folder.relative_to(RESULTS)) for folder in studies)
    print(f"Current studies in {RESULTS.resolve()}: {names or 'none'}\n")
    print(f"{'stage':<12}{'in use':>8}{'':>14}{'unused':>8}")
    unused, old = [], []
    for stage in sorted(path for path in CACHE.iterdir() if path.is_dir() and path.name not in BOOKKEEPING):
        folders = sorted(stage.iterdir())
        old += (own_old := [f for f in folders if f.name not in used and _is_of_first_release(f)])
        spared = used | {f.name for f in own_old if first_release}
        live, dead = [f for f in folders if f.name in spared], [f for f in folders if f.name not in spared]
        print(f"{stage.name:<12}{len(live):>8}{_megabytes(live):>14}{len(dead):>8}{_megabytes(dead):>14}")
        unused += dead + [draft for folder in live for draft in folder.glob(".draft-*")]
    if old:
        held = f"r2rise 0.1 made {_megabytes(old)} of this, with its demonstration stores and retrain records."
        fate = f"That is kept until you delete its results: {', '.join(map(str, first_release))}."
        print(f"\n{held}\n{fate if first_release else 'Its results are gone, so all of that counts as unused.'}")
    return unused


def _studies() -> tuple[set[str], list[Path], list[Path]]:
    """The names of the cached folders in use, the studies' folders, and those that hold r2rise 0.1's results."""
    from r2rise.pipeline.publish import MANIFEST, Manifest

    used, studies, first_release = set[str](), [], []
    for folder in sorted([*RESULTS.glob("*"), *RESULTS.glob("*.earlier/*")]):
        if folder == CACHE or not folder.is_dir():
            continue
        manifest = Manifest.read(folder)
        if (folder / MANIFEST).exists() and not manifest.model_fields_set:
            raise InputError(f"cannot tell what {folder} uses. Run it again, or delete the folder.")
        used.update(manifest.started, *(origin.uses for origin in manifest.origins.values()))
        # r2rise 0.1 kept no manifest.
        if not manifest.origins and (any(folder.glob("config.yaml")) or any(folder.glob("*/*/importance.csv"))):
            first_release.append(folder)
        if manifest.started or manifest.origins or folder in first_release:
            studies.append(folder)
    return used, studies, first_release


def _is_of_first_release(folder: Path) -> bool:
    from r2rise.pipeline.nodes import RECORD

    with contextlib.suppress(OSError, ValueError):
        return not {"settings", "parents", "code"} <= set(json.loads((folder / RECORD).read_bytes()))
    return folder.parent.name in FIRST_RELEASES_BOOKKEEPING


def _megabytes(paths: list[Path]) -> str:
    return f"{sum(file.stat().st_size for path in paths for file in files_in(path)) / 1e6:,.1f} MB"


def _agreed(question: str) -> bool:
    try:
        return input(question).strip().lower() in ("y", "yes")
    except EOFError:
        return False

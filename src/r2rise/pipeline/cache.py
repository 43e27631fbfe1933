"""r2rise cache: what the cache holds, and removing what no current study uses."""

import os
from pathlib import Path

from yaml import YAMLError

from r2rise.errors import InputError
from r2rise.files import files_in, remove
from r2rise.pipeline.frozen import STUDIES, thaw
from r2rise.pipeline.graph import Graph
from r2rise.pipeline.lock import lock_results
from r2rise.pipeline.paths import CACHE, RESULTS, STAGE_VERSIONS


def megabytes(paths: list[Path]) -> str:
    return f"{sum(file.stat().st_size for path in paths for file in files_in(path)) / 1e6:,.1f} MB"


def current_studies() -> list[Graph]:
    """The settings that each study last ran with. Deleting a study's folder under results/ retires it."""
    graphs = []
    for path in sorted(STUDIES.glob("*.yaml")):
        try:
            graphs.append(Graph(thaw(path)))
        except (ValueError, YAMLError) as error:
            raise InputError(f"cannot tell what the study {path.stem} uses. Run it again, or delete {path}.") from error
    return [graph for graph in graphs if graph.folder.exists()]


def show_and_clean(directory: Path, *, clean: bool, ask: bool) -> None:
    if not (directory / CACHE).is_dir():
        raise InputError(
            f"there is no cache at {(directory / CACHE).resolve()}. Use --directory to say where results/ is."
        )
    os.chdir(directory)
    lock = lock_results() if clean else None
    graphs = current_studies()
    used = {folder for graph in graphs for folder in graph.steps}
    given = [Path(source.config.demos).resolve() for graph in graphs for source in graph.sources if source.config.demos]
    used |= {folder for folder in CACHE.glob("*/*") if any(path.is_relative_to(folder.resolve()) for path in given)}
    print(f"Current studies in {RESULTS.resolve()}: {', '.join(graph.config.name for graph in graphs) or 'none'}\n")
    print(f"{'stage':<12}{'in use':>8}{'':>14}{'unused':>8}")
    unused = [draft for folder in sorted(used) for draft in folder.glob(".draft-*")] if clean else []
    for stage in STAGE_VERSIONS:
        if folders := sorted((CACHE / stage).glob("*")):
            live, dead = [f for f in folders if f in used], [f for f in folders if f not in used]
            print(f"{stage:<12}{len(live):>8}{megabytes(live):>14}{len(dead):>8}{megabytes(dead):>14}")
            unused += dead
    if not unused or not lock:
        print(
            f"\n`r2rise cache --clean` would free {megabytes(unused)}." if unused else "\nThere is nothing to delete."
        )
        return
    with lock:
        print("\nTo be deleted:", *(f"  {path}  {megabytes([path])}" for path in unused), sep="\n")
        if ask and not _agreed(f"Delete these {len(unused)} ({megabytes(unused)})? [y/N] "):
            print("Nothing was deleted.")
            return
        for path in unused:
            remove(path)
        print("Deleted.")


def _agreed(question: str) -> bool:
    try:
        return input(question).strip().lower() in ("y", "yes")
    except EOFError:
        return False

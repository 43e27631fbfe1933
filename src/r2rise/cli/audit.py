"""`r2rise audit`: rank a dataset's episodes by signs of faulty recording."""

import argparse
import functools
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from r2rise.errors import InputError

if TYPE_CHECKING:
    from r2rise.faults.result import Audit

SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", help="a file or folder in any format that r2rise reads, or a LeRobot Hub id")
    parser.add_argument("--name", help="write to results/NAME/audit (default: the dataset's name)")
    parser.add_argument("--keys", nargs="+", metavar="KEY", help="the features that make up the state (default: all)")
    parser.add_argument("--no-cameras", action="store_true", help="skip the cameras' checks, and decode no video")
    parser.add_argument("--seed", type=int, default=0, help="of the masks and the networks (default: 0)")
    parser.add_argument("--directory", type=Path, default=Path(), help="the folder that holds results/")


def run(options: argparse.Namespace) -> None:
    if options.name is not None and (Path(options.name).name != options.name or options.name[:1] in ("", ".")):
        raise InputError(f"--name {options.name!r} cannot be a folder's name. Leave out slashes and leading dots.")
    from r2rise.data.formats import fingerprint
    from r2rise.faults.run import audit
    from r2rise.faults.save import write_reasons
    from r2rise.report.write import write_audit_report

    cameras = not options.no_cameras
    result = audit(
        options.dataset, observation_keys=options.keys, cameras=cameras, name=options.name, seed=options.seed
    )
    if not cameras and result.dataset.state is not None:
        result.dataset.cameras = {}
    folder = options.directory / "results" / result.name / "audit"
    moved = result.save(
        folder, {"report.html": functools.partial(write_audit_report, audit=result, source=options.dataset)}
    )
    write_reasons(folder, fingerprint(options.dataset), result.episodes.sort_values("episode").reason.tolist())
    print(describe(result))
    for path in moved:
        print(f"A file that you had changed is now {path}.")
    print(f"\nLook at them in {folder / 'report.html'}. The ranking is in {folder / 'episodes.csv'}.")
    if result.flagged:
        print(_next_steps(result, options.dataset, folder))


def describe(result: "Audit") -> str:
    from r2rise.faults.result import CAVEAT

    table = result.episodes
    flagged = table[table.flagged == 1]
    lines = [f"{result.name}: {len(flagged)} of {len(table)} episodes flagged."]
    for row in flagged.head(SHOWN).itertuples():
        lines.append(f"  episode {row.episode:>4}  frames {f'{row.start}-{row.stop - 1}':<9}  {row.reason}")
    if len(flagged) > SHOWN:
        lines.append(f"  and {len(flagged) - SHOWN} more")
    return "\n".join([*lines, "", *result.notes, CAVEAT])


def _next_steps(result: "Audit", dataset: str, folder: Path) -> str:
    export = shlex.join(["r2rise", "export", dataset, str(folder / "keep.csv"), "curated"])
    steps = f"To write a copy without the flagged frames:\n  {export}"
    if result.dataset.facts.get("format", "").startswith("LeRobot"):
        kept = ",".join(map(str, result.unflagged))
        steps += f"\nTo train without the flagged episodes:\n  lerobot-train --dataset.episodes='[{kept}]' ..."
    return steps

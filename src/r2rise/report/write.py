"""Writing report.html, for a study or for an audit: one file that works offline."""

import importlib.metadata
import itertools
import json
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from r2rise import __version__
from r2rise.attribution.results import Results
from r2rise.faults.result import CAVEAT, Audit
from r2rise.files import write_text
from r2rise.report import audit_view, views
from r2rise.report.axis import Axis
from r2rise.report.films import films_in
from r2rise.report.packing import text_of
from r2rise.report.ranking import ARMS, CURVE_LINES, signal_labels
from r2rise.report.recording import Predictions, gather
from r2rise.report.study_view import StudyView
from r2rise.stats import describe, number

# For the page's data. Its text, styles and scripts take the rest of 15 MB.
DATA_BYTES = 14_000_000
LIBRARIES = ("snakemake", "torch", "gymnasium", "ale-py", "stable-baselines3", "imitation", "numpy", "zarr")
HERE = Path(__file__).parent


def write_report(
    path: Path,
    name: str,
    results: Sequence[Results],
    config_text: str,
    sources: Mapping[str, str | Sequence[str]],
    audit_reasons: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """`sources` has each environment's dataset, or its several, as the user would name it to `r2rise export`."""
    envs = list(dict.fromkeys(each.env for each in results))
    studies = [StudyView(each, (audit_reasons or {}).get(each.env, ())) for each in results]
    data = [study.data() | {"recording": envs.index(study.results.env)} for study in studies]
    recordings, budget = [], (DATA_BYTES - len(json.dumps(data))) // len(envs)
    for env in envs:
        own = [study for study in studies if study.results.env == env]
        dataset = own[0].results.dataset
        order = list(dict.fromkeys(itertools.chain(*zip(*(study.episode_order for study in own), strict=True))))
        replays = {int(e): film for study in own for e, film in films_in(study.showcase, "episode").items()}
        recording, predicted = gather(dataset, order, [study.predictions for study in own], replays, budget)
        recordings.append(recording | views.groups_of(dataset)[0])
        for study, by_episode in zip(own, predicted, strict=True):
            data[studies.index(study)]["predicted"] = by_episode
    commands = {env: views.export_command(source) for env, source in sources.items()}
    context = {"studies": studies, "commands": commands, "config": config_text, "versions": _versions()}
    _write(path, "study.html", name, {"views": data, "recordings": recordings}, context)


def write_audit_report(path: Path, audit: Audit, source: str | None = None) -> None:
    """`source` is the dataset as the user would name it to `r2rise export`, if it is not in memory."""
    dataset, view = audit.dataset, audit_view.audit_data(audit)
    worst = sorted(audit_view.worst_faults(audit), key=lambda fault: -fault.suspicion)
    predictions = None if audit.predicted is None else Predictions(np.arange(len(dataset)), audit.predicted[None])
    budget = DATA_BYTES - len(json.dumps(view))
    recording, (predicted,) = gather(dataset, [fault.episode for fault in worst], [predictions], {}, budget)
    data = {
        "views": [view | {"recording": 0, "predicted": predicted}],
        "recordings": [recording | views.groups_of(dataset)[0]],
    }
    command = views.export_command(source or "DATASET")
    context = {"audit": audit, "kinds": audit_view.kinds(audit), "caveat": CAVEAT, "command": command}
    _write(path, "audit.html", audit.name, data, context | {"version": __version__})


def _write(path: Path, template: str, name: str, data: dict[str, Any], context: dict[str, Any]) -> None:
    loader = jinja2.FileSystemLoader(HERE / "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(describe=describe, number=number, percent="{:.0%}".format, count="{:,}".format)
    environment.globals.update(axis=Axis.around, signal_labels=signal_labels, ARMS=ARMS, CURVE_LINES=CURVE_LINES)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    # An import map of data addresses lets the scripts be ordinary modules, in one file, with no bundler.
    scripts = sorted((HERE / "scripts").glob("*.js"))
    modules = {f"#{file.stem}": f"data:text/javascript;base64,{text_of(file.read_bytes())}" for file in scripts}
    write_text(path, environment.get_template(template).render(context, name=name, data=data, modules=modules))


def _versions() -> dict[str, str]:
    installed = {name: each.version for name in LIBRARIES for each in importlib.metadata.distributions(name=name)}
    return {"r2rise": __version__, "Python": platform.python_version()} | installed

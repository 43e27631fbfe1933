"""Jobs that turn retrain records into findings, tables and datasets."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from r2rise.attribution.steps import Finding, Table
from r2rise.files import atomic, write_json
from r2rise.pipeline.experiment import SUMMARY
from r2rise.pipeline.nodes import FINDING, ExperimentNode, FindingNode

if TYPE_CHECKING:
    import pandas as pd


def data_frame(table: Table) -> "pd.DataFrame":
    """As it is published: yes and no are 1 and 0, and there is no negative zero."""
    import pandas as pd

    frame = pd.DataFrame(table)
    frame[frame.select_dtypes("floating").columns] += 0.0
    return frame.astype(dict.fromkeys(frame.select_dtypes(bool).columns, int))


def write_table(path: Path, table: Table) -> None:
    with atomic(path) as draft:
        data_frame(table).to_csv(draft, index=False, float_format="%.8g", lineterminator="\n")


def reduce(node: FindingNode, threads: int) -> None:
    finding = node.reduction.compute(node.experiment)
    for name in node.published:
        write_json(node / name, finding.facts) if name == SUMMARY else write_table(node / name, finding.tables[name])
    finding.save(node / FINDING)


def export(node: ExperimentNode, threads: int) -> None:
    from r2rise.data.export import write_export

    experiment = node.experiment
    keep = Finding.load(experiment.findings["curation"] / FINDING).arrays["keep"]
    with atomic(node.outputs[0]) as draft:
        draft.mkdir()
        path = draft / Path(node.published[0]).name
        write_export(node.settings["format"], path, experiment.dataset, np.repeat(keep, experiment.snippets.lengths))

"""The checked study as a file, so that editing the study file cannot disturb a run in progress."""

import os
from pathlib import Path

from r2rise import usercode
from r2rise.files import value_digest, write_text
from r2rise.paths import CACHE
from r2rise.study import Study

VARIABLE = "R2RISE_STUDY"
STUDIES = CACHE / "studies"


def freeze(study: Study, *, current: bool) -> None:
    """Hand the study to this process's jobs. A `current` study is the one whose cache `r2rise cache` keeps."""
    text = study.model_dump_json(indent=2)
    path = STUDIES / "runs" / f"{value_digest(text)}.json"
    write_text(path, text)
    os.environ[VARIABLE] = str(path.resolve())
    if current:
        write_text(STUDIES / f"{study.config.name}.json", text)


def thaw(path: Path | None = None) -> Study:
    study = Study.model_validate_json((path or Path(os.environ[VARIABLE])).read_bytes())
    usercode.search_in(study.code_folders)
    return study

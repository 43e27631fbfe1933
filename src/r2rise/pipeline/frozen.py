"""The checked study as a file, so that editing the study file cannot disturb a run in progress."""

import os
from pathlib import Path

import yaml

from r2rise import usercode
from r2rise.files import value_digest, write_text
from r2rise.pipeline.jobs import STUDY_FILE
from r2rise.pipeline.paths import CACHE
from r2rise.pipeline.study import Study

STUDIES = CACHE / "studies"


def freeze(study: Study, *, current: bool) -> None:
    """Hand the study to this process's jobs. A `current` study is the one whose cache `r2rise cache` keeps."""
    text = yaml.dump(study.model_dump(), Dumper=yaml.CSafeDumper, sort_keys=False)
    path = STUDIES / "runs" / f"{value_digest(text)}.yaml"
    write_text(path, text)
    os.environ[STUDY_FILE] = str(path.resolve())
    if current:
        write_text(STUDIES / f"{study.config.name}.yaml", text)


def thaw(path: Path | None = None) -> Study:
    study = Study.model_validate(yaml.load((path or Path(os.environ[STUDY_FILE])).read_bytes(), yaml.CSafeLoader))
    usercode.search_in(study.code_folders)
    return study

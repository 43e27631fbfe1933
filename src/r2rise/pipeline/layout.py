"""Where things live."""

import re
from pathlib import Path

RESULTS = Path("results")
CACHE = RESULTS / ".cache"
# Environment variables: the file of a run's frozen study, and the socket of its warm process.
STUDY_FILE, WARM_ADDRESS = "R2RISE_STUDY", "R2RISE_WARM"


def folder_name(identifier: str) -> str:
    return re.sub("[/:]", "_", identifier)


def project_folder() -> Path:
    """Where the Snakefile is: inside a wheel, or at the top of a checkout."""
    packaged = Path(__file__).parents[1] / "project"
    return packaged if packaged.exists() else Path(__file__).parents[3]

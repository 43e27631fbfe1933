import os

import pytest
from hypothesis import settings

from r2rise.pipeline.jobs.environment import limit_threads

limit_threads()
os.environ["HF_HUB_OFFLINE"] = "1"
settings.register_profile("quick", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def folder(tmp_path):
    from helpers import Folder

    return Folder(tmp_path / "work")

import os
import shutil
import subprocess
import tempfile

import pytest
from helpers import ROOT, Folder, wait_for

# A one-node SLURM has no accounting database.
OPTIONS = ["--profile", "slurm", "--slurm-status-command=squeue", "--slurm-no-account"]
OPTIONS += ["--slurm-init-seconds-before-status-checks=1", "--default-resources", "slurm_partition=main"]


@pytest.fixture
def cluster():
    if not shutil.which("slurmctld", path=f"{os.environ['PATH']}:/usr/sbin"):
        pytest.skip("SLURM is not installed (apt-get install slurm-wlm munge)")
    # A short path, because it holds sockets.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as state:
        subprocess.run([ROOT / "scripts" / "local-slurm", "start", state], check=True)
        yield os.environ | {"PATH": f"{state}/bin:{os.environ['PATH']}"}
        subprocess.run([ROOT / "scripts" / "local-slurm", "stop", state], check=True)


def test_slurm_gives_the_local_numbers_and_retries_a_cancelled_job(cluster, tmp_path):
    local, remote = (Folder(tmp_path / name, learners=["toy:Held"]) for name in ("local", 'a "$cluster" é'))
    local.map()

    def queue():
        command = ["squeue", "--noheader", "--states=RUNNING", "--format=%i %m"]
        return subprocess.run(command, env=cluster, capture_output=True, text=True, check=True).stdout.split()

    (hold := tmp_path / "hold").touch()
    process = remote.start(remote.published(), *OPTIONS, cores=None, env=cluster | {"HOLD": str(hold)})
    try:
        wait_for(lambda: hold.with_suffix(".reached").exists() or process.poll() is not None)
        job, memory = queue()
        subprocess.run(["scancel", job], env=cluster, check=True)
        wait_for(lambda: queue()[:1] not in ([], [job]) or process.poll() is not None)
        assert (memory, queue()[1]) == ("2000M", "4000M")
        hold.unlink()
        assert process.wait(300) == 0, (remote.path / "output.txt").read_text()
    finally:
        process.kill()
    assert remote.text() == local.text()


def test_a_folder_that_snakemake_cannot_name_to_a_cluster_is_refused(cluster, tmp_path):
    folder = Folder(tmp_path / """it's "quoted\"""")
    assert "Rename it" in folder.run(*OPTIONS, cores=None, fails=True, env=cluster).output

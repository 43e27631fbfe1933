"""CPU time and peak memory on a LeRobot dataset with two 640 x 480 cameras, and 14 joints.

    python -m benchmarks.lerobot [EPISODES] [ROW ...]

Every episode shares one H.264 file, so the dataset takes no disk. Unpacking takes 12 MB of it for each episode.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.harness import say
from tests.lerobot_sets import V2_VIDEO, save_table, save_video
from tests.planted import arm

FRAMES, CAMERAS = 300, ["observation.images.top", "observation.images.wrist"]
UNPACK = f"""
from pathlib import Path
from r2rise.config.data import DataSettings
from r2rise.data.build import build_dataset
build_dataset("set", Path("unpacked"), DataSettings(observation_keys={[*CAMERAS, "observation.state"]}))
"""
ROWS = {
    "state": ["-m", "r2rise", "audit", "set", "--no-cameras"],
    "cameras": ["-m", "r2rise", "audit", "set"],
    "unpack": ["-c", UNPACK],
}


def make(root: Path, episodes: int) -> None:
    scene = np.random.default_rng(0).integers(0, 256, (12, 32, 3), np.uint8).repeat(40, axis=0).repeat(40, axis=1)
    sliding = np.lib.stride_tricks.sliding_window_view(scene, 640, axis=1).transpose(1, 0, 3, 2)
    save_video(Path("one.mp4"), sliding[: 2 * FRAMES : 2], fps=30)
    for episode, arms in enumerate(zip(arm(episodes), arm(episodes, task=2), strict=True)):
        state, actions = (
            np.hstack([part[np.arange(FRAMES) * len(part) // FRAMES] for part in parts])
            for parts in zip(*arms, strict=True)
        )
        rows = {"observation.state": list(state), "action": list(actions), "episode_index": [episode] * FRAMES}
        save_table(root / f"data/episode_{episode:06d}.parquet", pa.table(rows))
        for camera in CAMERAS:
            link = root / V2_VIDEO.format(episode_chunk=episode // 1000, video_key=camera, episode_index=episode)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.hardlink_to("one.mp4")
    features = {camera: {"dtype": "video"} for camera in CAMERAS}
    (root / "meta").mkdir()
    info = {"codebase_version": "v2.1", "fps": 30, "video_path": V2_VIDEO, "features": features}
    (root / "meta/info.json").write_text(json.dumps(info))


def main() -> None:
    episodes = int(sys.argv[1]) if sys.argv[1:] else 1000
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        make(Path("set"), episodes)
        say("row", "episodes", "CPU seconds", "peak GB")
        for row in sys.argv[2:] or ROWS:
            process = subprocess.Popen([sys.executable, *ROWS[row]], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"{row} failed")
            say(row, episodes, f"{usage.ru_utime + usage.ru_stime:.0f}", f"{usage.ru_maxrss / 1e6:.2f}")


if __name__ == "__main__":
    main()

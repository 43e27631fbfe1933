"""lerobot_scores.py SCORES OUTPUT_DIR [lerobot-eval's other arguments]: write whether each episode succeeded."""

import json
import subprocess
import sys
from pathlib import Path

scores, folder, *arguments = sys.argv[1:]
subprocess.run(["lerobot-eval", f"--output_dir={folder}", *arguments], check=True)
tasks = json.loads(Path(folder, "eval_info.json").read_text())["per_task"]
# With several tasks, episode k scores its share of successes among them.
episodes = zip(*(task["metrics"]["successes"] for task in tasks), strict=True)
Path(scores).write_text(json.dumps([sum(each) / len(each) for each in episodes]))

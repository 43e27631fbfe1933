"""Policies trained on all the data and on the curated set, from the same starts. Run it where pusht.yaml has run."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from r2rise.attribution.steps import Finding
from r2rise.learners import Lesson, Policies
from r2rise.pipeline.experiment import Experiment
from r2rise.pipeline.jobs.retrains import retrainer_for
from r2rise.pipeline.nodes import FINDING
from r2rise.pipeline.plan import Plan
from r2rise.pipeline.study import load_study
from r2rise.seeds import seed_for

# The seeds are fixed in advance, so the picture cannot flatter either policy.
SEEDS = [seed_for("animation", k) for k in range(5)]
PANEL, TITLE, STEPS_A_FRAME, FRAME_MILLISECONDS = 160, 28, 3, 80
FONT = ImageFont.load_default(15)


def play(experiment: Experiment, policy: Policies, seed: int) -> list[Image.Image]:
    env = experiment.source.task.make_rendering_env()
    assert env
    act, observation = policy.start(np.array([[seed]])), env.reset(seed=seed)[0]
    pictures, best, steps, over = [], 0.0, 0, False
    while not over:
        action = act(observation.astype(np.float32)[None, None], np.ones((1, 1), bool))[0, 0]
        observation, reward, solved, out_of_time, _ = env.step(action.clip(0, 512))
        best, steps, over = max(best, float(reward)), steps + 1, solved or out_of_time
        if over or steps % STEPS_A_FRAME == 1:
            pictures.append(Image.fromarray(env.render()).resize((PANEL, PANEL), Image.Resampling.BOX))
            label, colour = ("solved", "darkgreen") if solved else (f"best {best:.2f}", "black")
            ImageDraw.Draw(pictures[-1]).text((8, 5), label, colour, FONT)
    return pictures


def animate(experiment: Experiment, path: Path) -> None:
    if not (experiment.findings["curation"] / FINDING).exists():
        raise SystemExit("Run studies/pusht.yaml in this folder first.")
    curation = Finding.load(experiment.findings["curation"] / FINDING)
    if not curation.facts["adopted"]:
        raise SystemExit(f"There is no curated set to show. {curation.facts['verdict']}")
    keep, scores = curation.arrays["keep"], curation.facts["returns"]
    titles = [
        f"Trained on all the data: mean best reward {scores['all']['mean']:.2f} in the check",
        f"Trained on the curated {keep.mean():.0%}: mean best reward {scores['chosen']['mean']:.2f} in the check",
    ]
    seeds = seed_for("animation", "init"), seed_for("animation", "batches")
    lessons = [Lesson(experiment.snippets.frames(mask), *seeds) for mask in (np.ones_like(keep), keep)]
    policies = retrainer_for(experiment).learner.fit(lessons)
    rows = [[play(experiment, policies[row : row + 1], seed) for seed in SEEDS] for row in range(2)]

    frames = []
    for time in range(max(len(episode) for row in rows for episode in row)):
        frames.append(Image.new("RGB", (len(SEEDS) * PANEL, 2 * (TITLE + PANEL)), "white"))
        for row, (title, episodes) in enumerate(zip(titles, rows, strict=True)):
            top = row * (TITLE + PANEL)
            ImageDraw.Draw(frames[-1]).text((2, top + 7), title, "black", FONT)
            for column, episode in enumerate(episodes):
                frames[-1].paste(episode[min(time, len(episode) - 1)], (column * PANEL, top + TITLE))
    # One palette lets each frame store only what has changed.
    palette = frames[-1].quantize(48, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(path, save_all=True, append_images=rest, duration=[FRAME_MILLISECONDS] * len(rest) + [2000], loop=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gif", type=Path)
    parser.add_argument("--demos", help="the local copy of Push-T that the study was given")
    options = parser.parse_args()
    study = load_study([Path(__file__).with_name("pusht.yaml")], {"demos": options.demos} if options.demos else {})
    animate(Plan(study).experiments[0], options.gif)

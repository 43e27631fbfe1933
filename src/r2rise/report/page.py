"""Gathering a study's results into the report's template."""

import importlib.metadata
import platform
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import yaml
from plotly.offline import get_plotlyjs

from r2rise import __version__, archive
from r2rise.config import Config
from r2rise.data.snippets import Snippets
from r2rise.pipeline.graph import Graph
from r2rise.pipeline.importance import Map
from r2rise.pipeline.jobs.prepare import open_demos
from r2rise.pipeline.plan import Experiment
from r2rise.pipeline.progress import duration
from r2rise.report.clips import clips, rounded
from r2rise.report.grid import colour_limit, snippet_grid
from r2rise.stats import describe, number

# With the plotting library's 5 MB, this keeps a page under 15 MB.
CLIP_BYTES = 8_000_000
LISTED = 5
LIBRARIES = ("snakemake", "torch", "gymnasium", "ale-py", "stable-baselines3", "imitation", "numpy", "zarr")


def config_text(config: Config) -> str:
    """Every setting, as a study file that runs the same study."""
    return yaml.safe_dump(config.model_dump(), sort_keys=False, allow_unicode=True, default_flow_style=None)


def render(graph: Graph) -> str:
    sources: list[dict[str, Any]] = []
    sections = []
    for source in graph.sources:
        frames, snippets = open_demos(source)
        own = [_section(experiment, snippets) | {"source": len(sources)} for experiment in source.experiments]
        interest = np.max([np.abs(s["score"] - np.median(s["score"])) / (np.std(s["score"]) or 1) for s in own], axis=0)
        planted = None if frames.planted is None else frames.planted[snippets.first].astype(int).tolist()
        sources.append(
            {name: column.tolist() for name, column in snippets.columns.items()}
            | {"grid": snippet_grid(snippets).tolist(), "planted": planted}
            | {"clips": clips(frames, snippets, interest, CLIP_BYTES // len(graph.sources))}
        )
        sections += own

    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    environment.undefined = jinja2.StrictUndefined
    environment.filters.update(describe=describe, number=number, duration=duration)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    installed = {
        d.name.lower().replace("_", "-"): d.version for n in LIBRARIES for d in importlib.metadata.distributions(name=n)
    }
    return environment.get_template("page.html").render(
        name=graph.config.name,
        sections=sections,
        sources=sources,
        config=config_text(graph.config),
        versions={"r2rise": __version__, "Python": platform.python_version()} | installed,
        plotly=get_plotlyjs(),
    )


def _section(experiment: Experiment, snippets: Snippets) -> dict[str, Any]:
    found = Map.load(experiment.map / "map.npz")
    episode_scores = np.bincount(snippets.episode, found.score) / np.bincount(snippets.episode)
    order, episode_order = (np.argsort(-scores, kind="stable").tolist() for scores in (found.score, episode_scores))
    centre = float(found.score.mean()) if found.facts["estimator"] == "rise" else 0.0
    shards = [path for batch in experiment.batches() for path in batch.cover()]
    seconds = np.concatenate([archive.load(path, "seconds")[1]["seconds"] for path in shards])
    return {
        "summary": archive.load(experiment.summary / "summary.npz")[0],
        "score": rounded(found.score),
        "stderr": rounded(found.stderr),
        "dropped_agreement": rounded(found.dropped_agreement),
        "range": [centre + sign * colour_limit(found.score - centre) for sign in (-1, 1)],
        "snippets": {"Best": order[:LISTED], "Worst": order[::-1][:LISTED]},
        "episodes": {
            label: [(episode, float(episode_scores[episode])) for episode in listed[:LISTED]]
            for label, listed in (("Best", episode_order), ("Worst", episode_order[::-1]))
        },
        "curves": archive.load(experiment.curves / "curves.npz")[0]["rows"] if experiment.config.curves.shares else [],
        "compute": {
            "retrains": len(seconds),
            "training": float(seconds[:, 0].sum()),
            "evaluation": float(seconds[:, 1].sum()),
        },
    }

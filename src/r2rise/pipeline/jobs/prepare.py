"""Jobs that come before any retraining: the expert and the demonstrations."""

from collections.abc import Iterable
from pathlib import Path

from r2rise.config.environment import BUILT_IN_OPERATORS
from r2rise.config.fields import IMPORT_PATH
from r2rise.data.dataset import Dataset, unpack
from r2rise.data.snippets import Snippets
from r2rise.data.store import Episode, read_store, write_store
from r2rise.environments import make_simulator
from r2rise.errors import InputError
from r2rise.files import content_digest
from r2rise.pipeline.graph import Step
from r2rise.pipeline.plan import Source
from r2rise.seeds import seed_for


def train_expert(step: Step, part: str, threads: int) -> None:
    from r2rise.experts.train import train_expert
    from r2rise.learners import hardware

    hardware.make_repeatable()
    settings = step.node.settings
    train_expert(step.owner.task, settings["ppo"], settings["seed"], step.node / "expert.npz", threads)


def record_demos(step: Step, part: str, threads: int) -> None:
    import torch

    from r2rise.experts import load
    from r2rise.experts.record import record, second_operator
    from r2rise.learners import hardware

    hardware.make_repeatable()
    source: Source = step.owner
    simulator, settings, policy = make_simulator(source.task, threads), source.record, source.config.expert.policy
    if policy and IMPORT_PATH.fullmatch(policy):
        expert = load.load_callable(policy, simulator)
    else:
        loaded = (
            load.load_sb3_zip(Path(policy), simulator) if policy else load.load_trained(source.expert_file, simulator)
        )
        expert = load.as_operator(*loaded, greedy=bool(settings.greedy))
    if settings.planted_operator in BUILT_IN_OPERATORS:
        second = second_operator(simulator, expert, settings)
    else:
        second = load.load_callable(settings.planted_operator, simulator)
    torch.manual_seed(seed_for("recording", settings.seed))
    with hardware.frozen_weights(hardware.device()):
        _store(source, record(simulator, expert, second, settings, source.config.snippet))


def import_demos(step: Step, part: str, threads: int) -> None:
    from r2rise.data.conform import conform
    from r2rise.data.formats import open_dataset

    source: Source = step.owner
    path = Path(str(source.config.demos))
    _store(source, conform(open_dataset(path), make_simulator(source.task), source.task, source.config.action_scale))
    if [content_digest(path)] != step.node.settings["content"]:
        raise InputError(f"demos: {path} changed while it was being read. Run the same command again.")


def _store(source: Source, episodes: Iterable[Episode]) -> None:
    write_store(source.demos / "demos.zarr", episodes, source.env)
    unpack(read_store(source.demos / "demos.zarr"), source.demos.folder)
    open_demos(source)


def open_demos(source: Source) -> tuple[Dataset, Snippets]:
    frames = Dataset(source.demos.folder)
    return frames, Snippets.cut(frames.episode_ends, source.config.snippet)

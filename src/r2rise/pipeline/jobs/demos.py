"""Jobs that come before any retraining: the expert and the demonstrations."""

from r2rise.environments import make_target
from r2rise.environments.names import description
from r2rise.errors import InputError
from r2rise.pipeline.given_files import fingerprint
from r2rise.pipeline.nodes import SourceNode


def train_expert(node: SourceNode, threads: int) -> None:
    from r2rise.experts import train
    from r2rise.learners import hardware

    hardware.make_repeatable()
    train.train_expert(node.source.task, node.settings["ppo"], node.settings["seed"], node / "expert.npz", threads)


def record_demos(node: SourceNode, threads: int) -> None:
    from r2rise.data.build import save_dataset
    from r2rise.experts.demonstrations import demonstrations

    source = node.source
    episodes = demonstrations(source.task, source.config, source.expert_file, threads)
    save_dataset(episodes, node.folder, make_target(source.task), **description(source.task))


def import_rollouts(node: SourceNode, threads: int) -> None:
    from r2rise.data.build import build_dataset

    source = node.source
    try:
        build_dataset(source.config.rollouts, node.folder, source.config, source.dataset.target)
    except InputError as error:
        raise InputError(f"rollouts: {str(error).removeprefix('demos: ')}") from None


def import_demos(node: SourceNode, threads: int) -> None:
    from r2rise.data.build import build_dataset

    source, demos = node.source, node.source.config.demos
    if source.has_simulator:
        build_dataset(demos, node.folder, source.config, make_target(source.task), described=description(source.task))
    else:
        build_dataset(demos, node.folder, source.config)
    if fingerprint(demos, node.study.cache) != node.settings["content"]:
        node.discard()
        raise InputError(f"demos: {demos} changed while it was being read. Run the same command again.")

"""A tree of arrays as a recording: all episodes in the same arrays, or a group for each."""

import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from r2rise.data.formats.arrays.cutting import Cut, cut
from r2rise.data.formats.arrays.layout import Layout, as_label
from r2rise.data.formats.arrays.names import FRAME_COUNTS, Role, feature_name, natural_order, renumbered, role_of
from r2rise.data.formats.arrays.rows import flattened, is_group
from r2rise.data.recording import Lazy, Piece, Recording
from r2rise.data.store import Episode

# robomimic's group of filter keys, each a list of episodes' names.
MASKS = "mask"
FPS = ("fps", "frame_rate", "control_freq")


class Writer(Protocol):
    """A new container of one kind."""

    def group(self, path: str, attributes: Mapping[str, Any]) -> None: ...

    def array(self, path: str, like: Any, values: Cut | np.ndarray | None) -> None:
        """Store values as `like` is stored, with its attributes. None means a copy of it."""


OpenWriter = Callable[[Path], AbstractContextManager[Writer]]


def read_tree(root: Any, kind: str, open_writer: OpenWriter, step_limit: int | None, span: str) -> Recording:
    rate = next((float(attributes_of(root)[name]) for name in FPS if name in attributes_of(root)), None)
    if found := episode_groups(root):
        parent, names = found
        group, masks = root[parent] if parent else root, _masks(root)

        def episode(index: int) -> Episode:
            own = group[names[index]]
            return Layout(flattened(own), "episode").episode(0, _labels(own) | _mask_labels(masks, names[index]))

        layout = Layout(flattened(group[names[0]]), "episode")
        write = functools.partial(_write_groups, root, parent, names, open_writer)
        return Recording(
            f"{kind}, a group for each episode", Lazy(len(names), episode), write, rate, {}, extras(layout)
        )
    layout, labels = Layout(flattened(root), span, step_limit), _labels(root) if span == "file" else {}

    def write_flat(path: Path, pieces: Sequence[Piece]) -> None:
        with open_writer(path) as writer:
            _write_cut(writer, "", root, layout, pieces, {})

    episodes = Lazy(len(layout), lambda index: layout.episode(index, labels))
    return Recording(f"{kind}, {'stacked' if layout.steps else 'flat'}", episodes, write_flat, rate, {}, extras(layout))


def extras(layout: Layout) -> frozenset[str]:
    return frozenset(map(feature_name, layout.extra_paths)) - set(map(feature_name, layout.observation_paths))


def attributes_of(node: Any) -> dict[str, Any]:
    return dict(getattr(node, "attrs", {}))


def episode_groups(root: Any, depth: int = 1) -> tuple[str, list[str]] | None:
    """The group that holds a group for each episode, and their names in order."""
    names = sorted(root, key=natural_order)
    if any(role_of(name) is Role.ACTION for name in names):
        return None
    # Opening every member of a large file is slow, so siblings are known by their names.
    numbered = [name for name in names if any(map(str.isdigit, name))]
    if numbered and _holds_actions(root[numbered[0]]):
        return "", [name for name in names if name[-1].isdigit() or _holds_actions(root[name])]
    if len(named := [name for name in names if _holds_actions(root[name])]) > 1:
        return "", named
    for name in names if depth else ():
        if is_group(root[name]) and (found := episode_groups(root[name], depth - 1)):
            return name, found[1]
    return None


def _holds_actions(node: Any) -> bool:
    return is_group(node) and any(role_of(name) is Role.ACTION for name in node)


def _labels(group: Any) -> dict[str, str]:
    labels = {name: as_label(value) for name, value in attributes_of(group).items() if name not in FRAME_COUNTS}
    return {name: text for name, text in labels.items() if text is not None}


def _masks(root: Any) -> dict[str, set[str | None]]:
    lists = flattened(root[MASKS]) if MASKS in root and is_group(root[MASKS]) else {}
    return {key: set(map(as_label, names[:])) for key, names in lists.items()}


def _mask_labels(masks: Mapping[str, set[str | None]], name: str) -> dict[str, str]:
    return {f"{MASKS}/{key}": str(int(name in members)) for key, members in masks.items()}


def _write_cut(
    writer: Writer, prefix: str, group: Any, layout: Layout, pieces: Sequence[Piece], changed: Mapping[str, Any]
) -> None:
    _copy_groups(writer, prefix, group, _frame_counts(pieces) | dict(changed))
    for name, values in cut(layout, pieces).items():
        writer.array(prefix + name, layout.stored.get(name), values)


def _frame_counts(pieces: Sequence[Piece]) -> dict[str, Any]:
    return dict.fromkeys(FRAME_COUNTS, sum(piece.stop - piece.start for piece in pieces))


def _copy_groups(writer: Writer, prefix: str, group: Any, changed: Mapping[str, Any], deep: bool = True) -> None:
    attributes = attributes_of(group)
    writer.group(
        prefix, attributes | {name: type(attributes[name])(changed[name]) for name in {*changed} & {*attributes}}
    )
    for name, node in group.items() if deep else ():
        if is_group(node):
            _copy_groups(writer, f"{prefix}{name}/", node, {})


def _write_groups(
    root: Any, parent: str, names: Sequence[str], open_writer: OpenWriter, path: Path, pieces: Sequence[Piece]
) -> None:
    group, prefix = (root[parent], f"{parent}/") if parent else (root, "")
    new_names = [renumbered(names[piece.episode], number) for number, piece in enumerate(pieces)]
    with open_writer(path) as writer:
        for level, node, skipped in {"": ("", root, {parent}), prefix: (prefix, group, set(names))}.values():
            _copy_groups(writer, level, node, _frame_counts(pieces), deep=False)
            for name in (name for name in node if name not in skipped):
                if is_group(node[name]):
                    _copy_groups(writer, f"{level}{name}/", node[name], {})
                for inner, array in flattened({name: node[name]}).items():
                    values = None
                    if inner.startswith(f"{MASKS}/"):
                        members = set(map(as_label, array[:]))
                        kept = (new for new, p in zip(new_names, pieces, strict=True) if names[p.episode] in members)
                        values = np.array(list(kept), "S")
                    writer.array(level + inner, array, values)
        for number, (name, piece) in enumerate(zip(new_names, pieces, strict=True)):
            source = group[names[piece.episode]]
            layout = Layout(flattened(source), "episode")
            changed = {"id": number} if "total_steps" in attributes_of(source) else {}  # Minari's
            _write_cut(writer, f"{prefix}{name}/", source, layout, [piece._replace(episode=0)], changed)

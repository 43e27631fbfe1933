"""The mask and seeds of each retrain in a batch, and reading a batch's records back."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from r2rise.attribution import masks
from r2rise.attribution.records import Records, Trial, read_blocks
from r2rise.data.dataset import Dataset
from r2rise.data.snippets import Snippets
from r2rise.pipeline.plan import Batch
from r2rise.seeds import stream


def blocks_of(batch: Batch, frames: Dataset, size: int) -> Iterator[Records]:
    return read_blocks(batch.cover(), batch.count, frames.digest, size)


def records_of(batch: Batch, frames: Dataset) -> Records:
    return next(blocks_of(batch, frames, batch.count))


def curve_points(batch: Batch) -> list[tuple[int, str]]:
    """The (share, line) of each retrain within one repeat."""
    return list(itertools.product(batch.options["shares"], batch.options["lines"]))


def trials_of(batch: Batch, frames: Dataset, snippets: Snippets) -> Callable[[int], Trial]:
    """A function from a retrain's number to its trial."""
    count, options = len(snippets), batch.options
    seed = options.get("seed")
    if batch.maps:
        from r2rise.pipeline.importance import Map

        scores = [Map.load(node / "map.npz").score for node in batch.maps]
    if batch.kind in ("search", "check"):
        from r2rise.pipeline import curation

        logits = curation.logits_after([records_of(earlier, frames) for earlier in batch.after], count)

    def random(i: int) -> Trial:
        return Trial(masks.random_mask(count, options["level"], options["seed"], i), (seed, options["level"], i))

    def one_mask(i: int) -> Trial:
        return Trial(random(0).mask, ("one mask", seed, i))

    def curve(i: int) -> Trial:
        points = curve_points(batch)
        repeat, (share, line) = i // len(points), points[i % len(points)]
        order = stream("curve", share, repeat).random(count) if line == "random" else scores[0]
        return Trial(masks.highest(-order if line == "least" else order, share), ("curve", repeat))

    def search(i: int) -> Trial:
        name = ("search", seed, options["round"], i)
        return Trial(curation.draw_mask(logits, stream("mask", *name)), name)

    def check(i: int) -> Trial:
        repeat, arm = divmod(i, len(curation.ARMS))
        chosen = curation.choose(logits)
        control = masks.random_subset(count, chosen.sum(), stream("check", seed, repeat))
        return Trial((chosen, np.ones(count, bool), control)[arm], ("check", seed, repeat))

    def segments(i: int) -> Trial:
        return Trial(masks.segment_mask(snippets, stream("segments", seed, i if i < 10 else 0)), ("segments", seed, i))

    def transfer(i: int) -> Trial:
        repeat, arm = divmod(i, len(scores) + 1)
        order = [*scores, stream("transfer", repeat).random(count)][arm]
        return Trial(masks.highest(order, 50), ("transfer", repeat))

    return {kind.__name__: kind for kind in (random, one_mask, curve, search, check, segments, transfer)}[batch.kind]

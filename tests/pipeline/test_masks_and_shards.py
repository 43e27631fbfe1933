import numpy as np
from helpers import records
from hypothesis import given
from hypothesis import strategies as st

from r2rise.attribution import masks
from r2rise.attribution.records import Records, read_blocks
from r2rise.data.snippets import Snippets
from r2rise.pipeline.progress import time_left
from r2rise.pipeline.shards import Shard, Workers, cover, stacks
from r2rise.report.grid import snippet_grid

lengths = st.lists(st.integers(1, 300), min_size=2, max_size=12)
stored = st.lists(st.builds(lambda start, size: Shard(start, start + size), st.integers(0, 200), st.integers(1, 80)))


def test_a_level_is_the_percentage_removed():
    assert [masks.random_mask(200, level, 0, 7).sum() for level in (10, 50, 90)] == [180, 100, 20]
    assert [masks.random_mask(3, level, 0, 7).sum() for level in (1, 99)] == [2, 1]


def test_a_mask_depends_on_its_seed_level_and_index():
    drawn = [masks.random_mask(100, *key).tobytes() for key in [(50, 0, 1), (50, 0, 1), (50, 1, 0), (50, 0, 2)]]
    assert drawn[0] == drawn[1]
    assert len(set(drawn)) == 3


def test_highest_and_segments():
    assert masks.highest(np.array([1.0, 9, -3, 4]), 50).tolist() == [False, True, False, True]
    mask = masks.segment_mask(Snippets.cut(np.array([300, 600]), 10), np.random.default_rng(0)).reshape(2, 10, 3)
    assert (mask.all(axis=2) == mask.any(axis=2)).all()
    assert mask.sum(axis=(1, 2)).tolist() == [15, 15]


@given(lengths, st.integers(1, 40))
def test_snippets_tile_the_episodes_and_the_grid(lengths, size):
    snippets = Snippets.cut(np.cumsum(lengths), size)
    expected = [(e, start, min(start + size, n)) for e, n in enumerate(lengths) for start in range(0, n, size)]
    assert list(zip(snippets.episode, snippets.start, snippets.stop, strict=True)) == expected
    assert snippets.total(np.ones(sum(lengths))).tolist() == [stop - start for _, start, stop in expected]
    grid = snippet_grid(snippets)
    assert grid[grid >= 0].tolist() == list(range(len(expected)))


@given(st.integers(1, 250), stored, st.integers(1, 30), st.integers(1, 16))
def test_new_shards_fill_exactly_the_gaps(count, stored, stack, cores):
    shards = cover(count, stored, stack=stack, seconds=1, workers=Workers(cores))
    have = {i for shard in stored for i in range(*shard)}
    assert [i for shard in shards if shard not in stored for i in range(*shard)] == sorted(set(range(count)) - have)
    assert {i for shard in shards for i in range(*shard)} >= set(range(count))


@given(st.integers(1, 500), st.integers(1, 64))
def test_stacks_do_not_depend_on_the_cores(count, cores):
    shards = cover(count, [], stack=25, seconds=0.3, workers=Workers(cores))
    assert [stack for shard in shards for stack in stacks(*shard, 25)] == stacks(0, count, 25)


def test_blocks_do_not_depend_on_the_shards(tmp_path):
    whole = records(np.eye(12), np.arange(12))
    paths = [tmp_path / f"{start}-{stop}.npz" for start, stop in [(0, 3), (2, 9), (9, 12)]]
    for path in paths:
        start, stop = map(int, path.stem.split("-"))
        whole[start:stop].save(path, first=start, demos="d")
    blocks = list(read_blocks(paths, 10, "d", size=6))
    assert [block.scores.tolist() for block in blocks] == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]
    np.testing.assert_array_equal(Records.join(blocks).masks, whole.masks[:10])


def test_time_left():
    assert time_left([10, 10], [(10, 5), (10, 15)], pace=2, workers=2) == (15 + 5 + 40) / 2
    assert time_left([10, 10], [(100, 40)], pace=1, workers=2) == 60 + 10

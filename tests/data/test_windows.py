import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from r2rise.data.windows import Windows

episodes = st.lists(st.lists(st.booleans(), min_size=1, max_size=8), min_size=1, max_size=4)


def test_by_hand():
    windows = Windows(np.array([4, 7]), np.array([0, 1, 3, 4, 5, 6]))
    assert windows.pieces.tolist() == [[0, 0, 2], [0, 3, 4], [1, 0, 3]]
    assert windows.history(np.array([1, 3, 4, 6]), 3).tolist() == [[0, 0, 1], [3, 3, 3], [4, 4, 4], [4, 5, 6]]
    assert Windows(np.array([4, 7])).pieces.tolist() == [[0, 0, 4], [1, 0, 3]]
    ahead, valid = windows.ahead(np.array([0, 3, 4]), 3)
    assert ahead.tolist() == [[0, 1, 1], [3, 3, 3], [4, 5, 6]]
    assert valid.tolist() == [[True, True, False], [True, False, False], [True, True, True]]


@given(episodes.filter(lambda flags: any(map(any, flags))), st.integers(1, 5))
def test_windows_reach_as_far_as_a_gap_and_never_past_it(flags, length):
    keep, lengths = np.concatenate(flags), list(map(len, flags))
    episode, kept = np.repeat(range(len(flags)), lengths), np.flatnonzero(keep)

    def walk(frame, direction):
        path = [frame]
        while len(path) < length:
            following = path[-1] + direction
            joined = 0 <= following < len(keep) and keep[following] and episode[following] == episode[frame]
            path.append(following if joined else path[-1])
        return path

    windows = Windows(np.cumsum(lengths), kept)
    ahead, valid = windows.ahead(kept, length)
    assert windows.history(kept, length).tolist() == [walk(frame, -1)[::-1] for frame in kept]
    assert ahead.tolist() == [walk(frame, 1) for frame in kept]
    assert valid.sum(axis=1).tolist() == [len(set(row)) for row in ahead]

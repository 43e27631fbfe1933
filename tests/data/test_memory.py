import minari
import numpy as np
import pytest
import torch
from data_files import Flat, assert_holds, build
from imitation.data import rollout, types

from r2rise.data.export import write_export
from r2rise.data.formats import fingerprint, locate
from r2rise.errors import InputError

F = Flat()


def trajectories():
    return [types.Trajectory(seen, actions, np.array([{}] * len(actions)), True) for seen, actions in F.episodes]


def minari_episode(number, seen, actions):
    last = np.arange(len(actions)) == len(actions) - 1
    return minari.EpisodeData(number, seen, actions, np.ones(len(last)), last, last & False, {})


FORMS = {
    "flat arrays": lambda: F.good,
    "tensors": lambda: {name: torch.as_tensor(values) for name, values in F.good.items()},
    "a DataFrame": F.table,
    "dicts": lambda: [{"observations": seen, "actions": actions, "note": None} for seen, actions in F.episodes],
    "dicts of lists": lambda: [{"obs": list(seen[:-1]), "acts": actions.tolist()} for seen, actions in F.episodes],
    "lists of episodes": lambda: dict(zip(("obs", "actions"), map(list, zip(*F.episodes, strict=True)), strict=True)),
    "pairs": lambda: F.episodes,
    "a generator": lambda: (episode for episode in F.episodes),
    "steps": lambda: [[{"obs": o, "action": a} for o, a in zip(*episode, strict=False)] for episode in F.episodes],
    "one list of steps": lambda: [
        {"obs": o, "action": a, "done": d} for o, a, d in zip(F.obs, F.actions, F.last, strict=True)
    ],
    "dict observations": lambda: [{"obs": [{"pole": o} for o in seen], "actions": a} for seen, a in F.episodes],
    "trajectories": trajectories,
    "transitions": lambda: rollout.flatten_trajectories(trajectories()),
    "Minari's": lambda: [minari_episode(i, *episode) for i, episode in enumerate(F.episodes)],
}


@pytest.mark.parametrize("form", FORMS)
def test_what_a_notebook_holds_is_read_and_cut(tmp_path, form):
    dataset = build(tmp_path, locate(FORMS[form]()))
    assert_holds(dataset, F)
    write_export("source", tmp_path / "out", dataset, np.arange(153) < 35)
    assert_holds(build(tmp_path, tmp_path / "out"), F, slice(35), [30, 5])


def test_the_fingerprint_follows_the_values():
    assert fingerprint(F.good) == fingerprint({name: values.copy() for name, values in F.good.items()})
    assert fingerprint(F.good) != fingerprint(F.good | {"actions": 1 - F.actions})


@pytest.mark.parametrize(("demos", "message"), [(7, "give a path"), ([], "no episodes"), ([F.obs], "episode 0 is a")])
def test_anything_else_is_told_the_forms(tmp_path, demos, message):
    with pytest.raises(InputError, match=message):
        build(tmp_path, demos)

import io
import re

import numpy as np
import pandas as pd
import pytest
from data_files import Flat, assert_holds, build, save_hdf5, save_npz, save_zarr, target_for, target_of
from gymnasium import spaces
from PIL import Image

from r2rise.data.build import build_dataset
from r2rise.data.formats import npz
from r2rise.data.observations import Encoder
from r2rise.data.target import Target
from r2rise.errors import DamagedCacheError, InputError

F = Flat()
RNG = np.random.default_rng(0)
PIXELS = RNG.integers(256, size=(12, 20, 24, 3), dtype=np.uint8)
STATE = RNG.random((12, 5), np.float32)
REST = {"actions": np.arange(12) % 2, "episode_ends": np.array([5, 12])}
BYTES, FLOATS = spaces.Box(0, 255, (20, 24, 3), np.uint8), spaces.Box(0, 1, (20, 24, 3))
MIXED = spaces.Dict(pixels=BYTES, agent_pos=spaces.Box(0, 1, (2,)))


def chw(pixels):
    return pixels.transpose(0, 3, 1, 2)


@pytest.mark.parametrize("space", [BYTES, FLOATS, spaces.Box(0, 255, (3, 20, 24))], ids=str)
@pytest.mark.parametrize("layout", [np.asarray, chw])
@pytest.mark.parametrize("scale", [np.uint8(1), 1.0, 1 / 255], ids=["bytes", "floats to 255", "floats to 1"])
def test_images_reach_the_environments_layout_and_range(tmp_path, space, layout, scale):
    target = target_for(space)
    seen = (PIXELS if space.shape[0] == 20 else chw(PIXELS)) * (space.high.max() / 255.0)
    dataset = build(tmp_path, {"obs": layout(PIXELS * scale)} | REST, target)
    np.testing.assert_allclose(dataset.observations(slice(None)), target.encoder.encode({None: seen}), rtol=1e-5)


@pytest.mark.parametrize("shape", [(7, 7, 3), (4, 4, 4), (20, 24)])
def test_grids_survive_the_store(tmp_path, shape):
    target, grids = target_for(spaces.Box(0, 255, shape, np.uint8)), RNG.integers(9, size=(12, *shape), dtype=np.uint8)
    again = build(tmp_path, build(tmp_path, {"obs": grids} | REST, target).folder / "demos.zarr", target)
    np.testing.assert_array_equal(again.observations(slice(None)), target.encoder.encode({None: grids}))


def test_a_grid_of_flags_is_a_vector():
    assert Encoder(spaces.Box(0, 1, (10, 10, 2), np.uint8), None).space.shape == (200,)


def test_images_and_state_together_with_paired_keys(tmp_path):
    arrays = {"img": PIXELS.repeat(2, axis=1).repeat(2, axis=2), "state": STATE} | REST
    with pytest.raises(InputError, match=r"gives 'agent_pos'.*observation_pairs"):
        build(tmp_path, arrays, target_for(MIXED))
    dataset = build(tmp_path, arrays, target := target_for(MIXED), observation_pairs={"agent_pos": "state[:2]"})
    steps = [{"pixels": pixels, "agent_pos": state[:2]} for pixels, state in zip(PIXELS, STATE, strict=True)]
    batch = dataset.observations(np.arange(12))
    np.testing.assert_array_equal(batch, target.encoder.encode_steps(steps), strict=True)
    np.testing.assert_array_equal(batch["image"], chw(PIXELS))
    np.testing.assert_equal(dataset.target.encoder.decode_steps(batch), steps)
    assert dataset.observation_space == target.encoder.space
    assert dataset.observations(np.arange(12).reshape(3, 4))["state"].shape == (3, 4, 2)
    np.testing.assert_array_equal(build(tmp_path, dataset.folder / "demos.zarr", target).observations(slice(12)), batch)


def test_entries_are_picked_and_ordered(tmp_path):
    arrays = {"obs": {"qpos": F.obs[:, ::2], "qvel": F.obs[:, 1::2]}, "action": F.actions, "dones": F.last}
    with pytest.raises(InputError, match=re.escape("qpos (2,), qvel (2,). List in observation_keys")):
        build(tmp_path, arrays)
    dataset = build(tmp_path, arrays, observation_keys=["qpos[0]", "qvel[:1]", "qpos[-1]", "qvel[1]"])
    assert_holds(dataset, F)
    assert dataset.state_names == ["qpos[0]", "qvel[0]", "qpos[1]", "qvel[1]"]
    table = pd.DataFrame(F.obs[:, ::-1], columns=list("dcba")).assign(action=F.actions, done=F.last, wind=F.step)
    assert_holds(build(tmp_path, table, observation_keys=list("abcd")), F)


@pytest.mark.parametrize(
    ("obs", "message"),
    [
        ((F.obs - F.obs.mean(0)) / F.obs.std(0), "they were standardised"),
        (F.obs * [1, 1, 57.3, 57.3], "entry 2 of its observations lies outside"),
        (0 * F.obs, "all its observations are the same"),
    ],
)
def test_observations_in_other_units_are_refused(tmp_path, obs, message):
    with pytest.raises(InputError, match=message):
        build(tmp_path, F.good | {"obs": obs})


def test_a_glitch_and_loose_bounds_are_accepted(tmp_path):
    glitched = F.obs.copy()
    glitched[20] = 9999
    assert build(tmp_path, F.good | {"obs": glitched}).state.max() == 9999
    narrow = Encoder(spaces.Box(-0.01, 0.01, (4,)), None)
    assert_holds(
        build(tmp_path, F.good, Target(narrow, spaces.Discrete(2), "Loose-v0", starts=target_of("CartPole-v1").starts)),
        F,
    )


def test_images_that_were_cast_to_zeros_are_refused(tmp_path):
    with pytest.raises(InputError, match="Multiply them by 255"):
        build(tmp_path, {"obs": (PIXELS / 255).astype(np.uint8)} | REST, target_for(BYTES))


@pytest.mark.parametrize("choices", [[0, 2], [0.0, 1.0, 2.0], [0, 1]])
def test_a_discrete_siblings_actions_are_refused(tmp_path, choices):
    arrays = REST | {"obs": RNG.uniform([-0.6, 0], [-0.4, 0.01], (12, 2)), "actions": np.resize(choices, 12)}
    with pytest.raises(InputError, match="like a discrete environment's"):
        build(tmp_path, arrays, "MountainCarContinuous-v0")
    bang_bang = arrays | {"actions": np.resize([-1.0, 1.0], 12)}
    assert build(tmp_path, bang_bang, "MountainCarContinuous-v0").actions.ravel().tolist() == [-1, 1] * 6


def test_with_no_environment_the_spaces_are_the_datas_own(tmp_path):
    arrays = {"obs/top": PIXELS, "obs/wrist": PIXELS[:, :16, :16], "obs/arm": STATE, "obs/grip": STATE[:, 0]}
    path = save_hdf5(tmp_path / "d.h5", arrays | REST | {"actions": STATE[:, :2]})
    plain = build(tmp_path, path, None)
    assert (plain.planes, plain.state.shape, plain.state_names[-1]) == (None, (12, 6), "grip[0]")
    assert plain.action_space == spaces.Box(-np.inf, np.inf, (2,))
    np.testing.assert_array_equal(plain.cameras["top"]([7, 2, 7]), PIXELS[[7, 2, 7]])
    assert plain.cameras["wrist"]([0], longest=8).shape == (1, 8, 8, 3)
    both = build(tmp_path, path, None, observation_keys=["top", "wrist", "arm"], image_size=18)
    assert (both.observation_space["image"].shape, both.observation_space["state"].shape) == ((6, 15, 18), (5,))
    assert build(tmp_path, F.good, None).action_space == spaces.Discrete(2)


def test_nan_passes_only_when_asked(tmp_path):
    arrays = {"obs": np.where(STATE > 0.9, np.nan, STATE)} | REST
    with pytest.raises(InputError, match="hold NaN"):
        build(tmp_path, arrays, None)
    assert np.isnan(build_dataset(arrays, tmp_path, finite=False).state).sum() == (STATE > 0.9).sum()


def test_a_camera_that_is_not_used_is_not_read(tmp_path):
    path = save_zarr(tmp_path / "z", {"data/img": PIXELS, "data/state": STATE} | REST)
    for chunk in (path / "data" / "img").glob("0*"):
        chunk.write_bytes(b"damaged")
    np.testing.assert_array_equal(build(tmp_path, path, None).state, STATE)
    with pytest.raises(InputError, match="truncated"):
        build(tmp_path, path, None, observation_keys=["img"])


def test_a_job_checks_only_what_it_uses(tmp_path):
    dataset = build(tmp_path, {"img": PIXELS, "state": STATE} | REST, None, observation_keys=["img", "state"])
    (dataset.folder / "planes.bin").write_bytes(b"damaged")
    np.testing.assert_array_equal(dataset.state, STATE)
    with pytest.raises(DamagedCacheError, match=r"planes\.bin"):
        dataset.observations(slice(1))


def test_large_npz_arrays_are_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(npz, "STREAMED_BYTES", 100)
    monkeypatch.setattr("r2rise.data.formats.arrays.rows.BLOCK_BYTES", 5000)
    np.savez_compressed(tmp_path / "d.npz", obs=PIXELS, **REST)
    dataset = build(tmp_path, tmp_path / "d.npz", None)
    np.testing.assert_array_equal(dataset.observations(slice(None)), chw(PIXELS))
    for frame in (9, 1, 10):
        np.testing.assert_array_equal(dataset.cameras["obs"]([frame])[0], PIXELS[frame])


def png(pixels):
    Image.fromarray(pixels).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def test_pictures_kept_as_files(tmp_path):
    files = list(map(png, PIXELS))
    padded = np.array([np.frombuffer(file.ljust(3000, b"\0"), np.uint8) for file in files])
    table = pd.DataFrame({"observation.image": [{"bytes": file, "path": ""} for file in files]})
    table.assign(action=REST["actions"], episode=np.arange(12) // 5).to_parquet(tmp_path / "d", row_group_size=4)
    for path in (tmp_path / "d", save_npz(tmp_path / "e", {"obs/top": padded} | REST)):
        np.testing.assert_array_equal(build(tmp_path, path, target_for(BYTES)).observations(slice(None)), chw(PIXELS))

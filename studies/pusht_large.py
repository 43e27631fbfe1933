"""A larger Push-T policy as a researcher would have it: a script with its own loop, which knows nothing of r2rise."""

import argparse
from pathlib import Path

import numpy as np
import torch
import zarr
from pusht_task import Batch, features
from torch import nn

WIDTH, UPDATES, BATCH, RATE, WARMUP = 256, 3000, 128, 4e-3, 20
CHUNK, EXECUTED, EPISODE_STEPS = 8, 4, 300
# Pixels in one unit of the network's output.
OFFSET_UNIT = 40


class Policy(nn.Module):
    """From the last two states to a chunk of targets."""

    def __init__(self, mean: torch.Tensor, std: torch.Tensor) -> None:
        super().__init__()
        self.mean, self.std = nn.Buffer(mean), nn.Buffer(std)
        hidden = [layer for size in (len(mean), WIDTH, WIDTH) for layer in (nn.Linear(size, WIDTH), nn.ReLU())]
        self.layers = nn.Sequential(*hidden, nn.Linear(WIDTH, 2 * CHUNK), nn.Unflatten(1, (CHUNK, 2)))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return inputs[:, None, :2] + OFFSET_UNIT * self.layers((inputs - self.mean) / self.std)


def train(data: Path, seed: int, out: Path) -> None:
    store = zarr.open_group(data, mode="r")
    states, actions, ends = (store[name][:] for name in ("data/state", "data/action", "meta/episode_ends"))
    lengths, now = np.diff(ends, prepend=0), np.arange(len(states))
    first, last = (ends - lengths).repeat(lengths), (ends - 1).repeat(lengths)
    inputs = torch.from_numpy(features(states[np.c_[np.maximum(now - 1, first), now]]))
    future = now[:, None] + np.arange(CHUNK)
    targets = torch.from_numpy(actions[np.minimum(future, last[:, None])])
    real = torch.from_numpy(future <= last[:, None])

    torch.manual_seed(seed)
    policy = Policy(inputs.mean(0), inputs.std(0))
    optimiser = torch.optim.Adam(policy.parameters(), RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda done: min((done + 1) / WARMUP, 1 - done / UPDATES))
    for rows in torch.randint(len(inputs), (UPDATES, BATCH)):
        distances = (policy(inputs[rows]) - targets[rows]).abs().sum(2) / OFFSET_UNIT
        optimiser.zero_grad()
        (distances * real[rows]).mean().backward()
        optimiser.step()
        schedule.step()
    torch.save(policy.state_dict(), out / "policy.pt")


@torch.no_grad()
def evaluate(out: Path, episodes: int, seed: int, scores: Path) -> None:
    weights = torch.load(out / "policy.pt")
    policy = Policy(weights["mean"], weights["std"])
    policy.load_state_dict(weights)
    worlds, slots, best = Batch(episodes, images=False), np.arange(episodes), np.zeros(episodes)
    windows = worlds.reset(slots, (seed + slots).tolist())[:, None].repeat(2, axis=1)
    for step in range(EPISODE_STEPS):
        if step % EXECUTED == 0:
            chunks = policy(torch.from_numpy(features(windows)).float()).numpy().clip(0, 512)
        # A solved episode may play on: its best reward is already 1.
        states, rewards, *_ = worlds.step(slots, chunks[:, step % EXECUTED])
        windows, best = np.stack([windows[:, 1], states], axis=1), np.maximum(best, rewards)
    np.savetxt(scores, best)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    steps = parser.add_subparsers(required=True)
    for function in (train, evaluate):
        step = steps.add_parser(function.__name__)
        step.set_defaults(function=function)
        for name, kind in function.__annotations__.items():
            if name != "return":
                step.add_argument(f"--{name}", type=kind, required=True)
    options = vars(parser.parse_args())
    options.pop("function")(**options)

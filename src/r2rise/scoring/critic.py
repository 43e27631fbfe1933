"""What logged rollouts could expect from each state: the groundwork for a critic, V(state, time)."""

import numpy as np

from r2rise.scoring import ridge

TIME_FEATURES, STATE_FEATURES = 16, 256
RIDGE = 0.01


def net_rewards(states: np.ndarray | None, rewards: np.ndarray, episode_ends: np.ndarray) -> np.ndarray:
    """Rewards whose sum from each step on is the return still to come, less what is usual at that time."""
    episode, time = episode_and_time(episode_ends)
    rewards, only_outcomes = rewards.astype(float), not np.delete(rewards, episode_ends - 1).any()
    # Adding the same to every outcome must change nothing.
    rewards[episode_ends - 1] -= rewards.sum() / len(episode_ends)
    if states is not None and only_outcomes:
        rewards = paid_where_earned(states, rewards, episode_ends)
    returns = sums_ahead(rewards, episode_ends, 1)
    usual = ridge.cross_fit(time[:, None], returns, episode, TIME_FEATURES, ridge.LIGHT_RIDGE)
    return generalised_advantages(rewards, usual, episode_ends, 0)


def state_predicts(states: np.ndarray, returns: np.ndarray, episode_ends: np.ndarray) -> bool:
    """Whether a critic predicts the net returns of held-out rollouts better than zero does."""
    episode = episode_and_time(episode_ends)[0]
    values = ridge.cross_fit(timed(states, episode_ends), returns, episode, STATE_FEATURES, RIDGE)
    return bool(np.square(returns - values).sum() < np.square(returns).sum())


def paid_where_earned(states: np.ndarray, rewards: np.ndarray, episode_ends: np.ndarray) -> np.ndarray:
    """Spread outcomes over their rollouts, if they are clearly sums over the states and not a matter of the last one.

    A state does not show what was earned before it, so a critic would mistake that for what is still to come.
    """
    features, last = ridge.Features(states, STATE_FEATURES), episode_ends - 1
    sums = [sum(block.sum(axis=0) for block in features.blocks(each)) for each in np.split(states, episode_ends[:-1])]
    error, coefficients = ridge.leave_one_out(np.array(sums), rewards[last])
    rival, _ = ridge.leave_one_out(features(states[last]), rewards[last])
    if error >= rival / 2:
        return rewards
    earned = features.predict(states, coefficients)
    earned[last] += rewards[last] - np.add.reduceat(earned, np.r_[0, episode_ends[:-1]])
    return earned


def generalised_advantages(
    rewards: np.ndarray, values: np.ndarray, episode_ends: np.ndarray, decay: float
) -> np.ndarray:
    """GAE with lambda `decay` and no discount. An outcome is settled at the last step, so nothing follows that."""
    following = np.roll(values, -1, axis=0)
    following[episode_ends - 1] = 0
    return sums_ahead(rewards + following - values, episode_ends, decay)


def sums_ahead(values: np.ndarray, episode_ends: np.ndarray, decay: float) -> np.ndarray:
    """For each frame, the sum of its episode's values from there on, each weighted by `decay` for each step away."""
    sums, lengths = values.astype(float), np.diff(episode_ends, prepend=0)
    for left in range(2, lengths.max() + 1):
        frames = episode_ends[lengths >= left] - left
        sums[frames] += decay * sums[frames + 1]
    return sums


def episode_and_time(episode_ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.diff(episode_ends, prepend=0)
    episode = np.repeat(np.arange(len(lengths)), lengths)
    return episode, np.arange(len(episode)) - (episode_ends - lengths)[episode]


def timed(states: np.ndarray, episode_ends: np.ndarray) -> np.ndarray:
    return np.column_stack([states, episode_and_time(episode_ends)[1].astype(np.float32)])

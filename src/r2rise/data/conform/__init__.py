"""Bringing a recording's episodes to a target's spaces, and refusing what does not fit them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from r2rise.config.data import DataSettings
from r2rise.data.batches import split
from r2rise.data.conform.pairing import Features, own_pairing, pairing_with
from r2rise.data.conform.plausibility import Plausibility
from r2rise.data.conform.values import as_actions, as_part, numbers
from r2rise.data.formats.arrays.names import Role, role_of
from r2rise.data.recording import ACTION, Recording, reading
from r2rise.data.store import Episode
from r2rise.data.target import Target, space_of_actions
from r2rise.errors import InputError


class Conformed:
    """The episodes of a recording, as learners see them. With no target, the spaces are the data's own."""

    def __init__(
        self, recording: Recording, place: str, settings: DataSettings, target: Target | None, *, finite: bool = True
    ) -> None:
        self.recording, self.place, self.settings, self.finite = recording, place, settings, finite
        self.env = (target.env or "the study") if target else "the first episode"
        with reading(place):
            self.features = Features(recording)
            if target is None:
                self.encoder, self.pairing = own_pairing(self.features, settings)
                target = Target(self.encoder, self._own_action_space())
            else:
                self.encoder, self.pairing = pairing_with(target.encoder, self.env, self.features, settings)
        self.target = target
        self.used = {pick.feature for picks in self.pairing.values() for pick in picks}

    def __iter__(self) -> Iterator[Episode]:
        plausibility, with_rewards = Plausibility(self.target, self.encoder, self.settings.action_scale), set()
        episodes = iter(self.recording.episodes)
        for number in range(len(self.recording.episodes)):
            with reading(f"{self.place}, episode {number}"):
                raw = next(episodes)
                episode = self._episode(raw)
                with_rewards.add(raw.rewards is not None)
                if len(with_rewards) > 1:
                    raise InputError("only some episodes have rewards. Give all of them rewards, or none.")
            plausibility.add(episode.observations, np.asarray(raw.actions))
            yield episode
        with reading(self.place):
            next(episodes, None)  # a format may verify a checksum at its end
            plausibility.require()

    @property
    def state_names(self) -> list[str] | None:
        """None unless the source names some entries, or several features are joined."""
        picks = [pick for key in self.encoder.state_keys for pick in self.pairing[key]]
        given = list(map(self.features.entry_names, picks))
        names = []
        for pick, own in zip(picks, given, strict=True):
            entries = range(self.features.size(pick.feature))[pick.entries or slice(None)]
            names += own or [f"{pick.feature}[{entry}]" for entry in entries]
        complete = len(names) == sum(self.encoder.widths[key] for key in self.encoder.state_keys)
        return names if complete and (any(given) or len(picks) > 1) else None

    @property
    def action_names(self) -> list[str] | None:
        names, space = list(self.recording.names.get(ACTION, ())), self.target.action_space
        return names if len(names) == (space.n if isinstance(space, spaces.Discrete) else space.shape[0]) else None

    def _own_action_space(self) -> spaces.Discrete | spaces.Box:
        first = numbers(self.recording.episodes[0].actions, "actions", finite=False)
        if first[0].size > 1:
            return space_of_actions(first)
        every = [np.reshape(episode.actions, -1) for episode in self.recording.episodes]
        return space_of_actions(np.concatenate(every))

    def _episode(self, raw: Episode) -> Episode:
        actions = as_actions(
            numbers(raw.actions, "actions", self.finite), self.target.action_space, self.env, self.settings.action_scale
        )
        steps, observations = len(actions), self._observations(raw.observations)
        if len(observations) not in (steps, steps + 1):
            raise InputError(
                f"it has {len(observations)} observations for {steps} actions. It needs as many, or one more."
            )
        final = observations[steps:]
        if not len(final) and self.used <= set(raw.final_observation or ()):
            final = self._observations(raw.final_observation)
        rewards = (
            None if raw.rewards is None else numbers(raw.rewards, "rewards", self.finite).astype(float).reshape(-1)
        )
        if rewards is not None and len(rewards) != steps:
            raise InputError(f"it has {len(rewards)} rewards for {steps} actions.")
        changed: dict[str, Any] = {"observations": observations[:steps], "actions": actions, "rewards": rewards}
        return raw._replace(**changed, final_observation=final[0] if len(final) else None)

    def _observations(self, features: Mapping[str, Any]) -> np.ndarray:
        if not self.used <= set(features):
            features = _with_synonyms(features, self.used)
        if missing := self.used - set(features):
            raise InputError(f"it has no {min(missing)!r}, as the first episode has. Leave it out of observation_keys.")
        lengths = {name: features[name].shape[0] for name in self.used}
        if len(set(lengths.values())) > 1 or 0 in lengths.values():
            raise InputError(f"its observations are empty or differ in length: {lengths}.")
        batch = self.encoder.encode({key: self._part(key, features) for key in self.pairing})
        if any(self.target.hidden_rows) and self.encoder.images:
            batch, (top, bottom) = batch.copy(), self.target.hidden_rows
            image: Any = split(batch)[0]
            image[..., :top, :] = image[..., image.shape[-2] - bottom :, :] = 0
        return batch

    def _part(self, key: Any, features: Mapping[str, Any]) -> np.ndarray:
        space, picks = self.encoder.parts[key], self.pairing[key]
        values = as_part(features, picks, space, finite=self.finite, any_aspect=self.target.env is None)
        if values is not None:
            return values
        named = len(self.features.observed) > 1
        shapes = [f"{pick.feature} " * named + str(pick.shape_in(features)) for pick in picks]
        raise InputError(
            f"its observations have shape {', '.join(shapes)}, but {self.env} gives {space.shape}"
            f"{'' if key is None else f' as {key!r}'}. Check `env` and observation_keys."
        )


def _with_synonyms(features: Mapping[str, Any], used: set[str]) -> Mapping[str, Any]:
    """In a list of datasets, one may call `observations` what the first calls `obs`."""
    wanted, found = (
        [n for n in names if role_of(n) in (Role.OBSERVATION, Role.STATE) and n.isalpha()] for names in (used, features)
    )
    return {**features, wanted[0]: features[found[0]]} if len(wanted) == len(found) == 1 else features

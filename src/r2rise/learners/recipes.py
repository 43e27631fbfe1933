"""What is known of a learner before it trains: its settings, its needs and its cost. Nothing here imports torch."""

import importlib.util
import math
import sys
from itertools import pairwise
from typing import Any

from gymnasium import spaces

from r2rise.config.learners import LearnerSettings
from r2rise.environments.simulator import ActionSpace
from r2rise.errors import InputError
from r2rise.learners.problem import Learner, Problem

INSTALL_IMITATION = "pip install --no-deps imitation==1.0.1 && pip install tqdm tensorboard"
# Small networks train and play together: up to this many, and for up to about this long.
STACK, STACK_SECONDS = 25, 30


class Recipe:
    """A subclass sets what differs in `prepare`, and gives `learner`."""

    # All that a trained policy depends on, apart from its data, seeds and code. It can be written as JSON.
    settings: dict[str, Any]
    # Training time on one core, counted from the settings and never read from a clock.
    seconds: float
    # Import paths of the users' code that it runs.
    user_code: tuple[str, ...] = ()
    # The slow imports that training will make.
    imports: tuple[str, ...] = ()
    # How many policies are best trained at once.
    stack = 1
    uses_gpu = True
    has_agreement = True
    needs_simulator = False
    needs_expert = False

    def __init__(self, name: str, config: LearnerSettings, *, images: bool) -> None:
        self.name, self.config, self.images = name, config, images
        self.prepare()

    def prepare(self) -> None:
        """Work out the attributes, and raise InputError for settings that cannot work."""
        raise NotImplementedError

    def check(self, observation_space: spaces.Space, action_space: ActionSpace) -> None:
        """Raise InputError if the settings do not suit these spaces."""

    def learner(self, problem: Problem) -> Learner:
        raise NotImplementedError

    def build(self, problem: Problem) -> Learner:
        if self.needs_simulator and problem.simulator is None:
            raise InputError(f"learners: {self.name} learns by acting in an environment. Set env, or use bc.")
        self.check(problem.observation_space, problem.action_space)
        if self.imports or "torch" in sys.modules:
            from r2rise.learners import hardware

            hardware.prefer(self.config.device if self.uses_gpu else "cpu")
            hardware.make_repeatable()
        return self.learner(problem)


class BCRecipe(Recipe):
    def prepare(self) -> None:
        bc = self.config.bc
        if bc.early_stop and not self.images:
            raise InputError("bc.early_stop: only bc on images stops early. Remove it.")
        self.settings = bc.for_observations(images=self.images)
        self.user_code = (bc.features,) if bc.features else ()
        self.imports = ("r2rise.learners.cnn" if self.images else "r2rise.learners.mlp",)
        self.seconds = _cloning_seconds(self.settings, images=self.images)
        self.stack = 1 if self.images else min(STACK, math.ceil(STACK_SECONDS / self.seconds))

    def check(self, observation_space: spaces.Space, action_space: ActionSpace) -> None:
        bc = self.config.bc
        if isinstance(action_space, spaces.Discrete) and (bc.relative_to or bc.loss != "squared"):
            key = "relative_to" if bc.relative_to else "loss"
            raise InputError(f"bc.{key}: it is for continuous actions, and these are {action_space}. Remove it.")
        if self.images and not isinstance(observation_space, spaces.Dict) and (bc.relative_to or bc.features):
            key = "relative_to" if bc.relative_to else "features"
            raise InputError(f"bc.{key}: it needs a state, and there are only images. Add one to observation_keys.")
        if bc.relative_to and (len(bc.relative_to),) != action_space.shape:
            raise InputError(
                f"bc.relative_to: give an entry of the state, or null, for each of the actions {action_space.shape}."
            )

    def learner(self, problem: Problem) -> Learner:
        if self.images:
            from r2rise.learners.cnn import ConvolutionalBC

            return ConvolutionalBC(problem, self.settings)
        from r2rise.learners.mlp import StackedBC

        return StackedBC(problem, self.settings)


class ImitationBCRecipe(Recipe):
    imports = ("r2rise.learners.imitation_bc", "torch._dynamo")

    def prepare(self) -> None:
        _require_imitation(self.name)
        if self.config.imitation_bc.early_stop:
            raise InputError("imitation_bc.early_stop: only bc on images stops early. Remove it.")
        if self.config.imitation_bc.network != "nature":
            raise InputError("imitation_bc.network: imitation has only the Nature CNN. Remove it.")
        self.settings = self.config.imitation_bc.for_observations(images=self.images)
        ours = _cloning_seconds(self.settings, images=self.images)
        self.seconds = 3 * ours if self.images else ours + self.settings["steps"] * 1.2e-3

    def check(self, observation_space: spaces.Space, action_space: ActionSpace) -> None:
        if isinstance(observation_space, spaces.Dict):
            raise InputError("learners: imitation_bc takes images or vectors, not both. Use bc, or observation_keys.")

    def learner(self, problem: Problem) -> Learner:
        from r2rise.learners.imitation_bc import ImitationBC

        return ImitationBC(problem, self.settings)


class GailRecipe(Recipe):
    imports = ("r2rise.learners.gail", "torch._dynamo")
    needs_simulator = True

    def prepare(self) -> None:
        _require_imitation(self.name)
        self.settings = self.config.gail.model_dump(exclude=None if self.images else {"encoder"})
        self.seconds = self.settings["steps"] * (8e-4 if self.images else 6e-5)
        # Only the image encoder runs on a GPU.
        self.uses_gpu = self.images
        self.needs_expert = self.settings.get("encoder") == "expert"
        expert = getattr(self.config, "expert", None)
        if self.needs_expert and (getattr(self.config, "demos", None) or (expert and expert.policy)):
            raise InputError("gail.encoder: `expert` needs an expert trained by r2rise. Use `random`.")

    def learner(self, problem: Problem) -> Learner:
        from r2rise.learners.gail import Gail

        return Gail(problem, self.config.gail)


def _require_imitation(name: str) -> None:
    if not importlib.util.find_spec("imitation"):
        raise InputError(f"learners: {name} needs the imitation library. Run: {INSTALL_IMITATION}")


def _cloning_seconds(settings: dict[str, Any], *, images: bool) -> float:
    samples = settings["steps"] * settings["batch_size"]
    if images:
        return samples * (3.2e-4 if settings["network"] == "nature" else 1e-4) * (1 + settings.get("history", 1)) / 2
    sizes = [16 * settings.get("history", 1), *settings["hidden"], 4 * settings.get("chunk", 1)]
    return samples * sum(inputs * outputs for inputs, outputs in pairwise(sizes)) * 1.1e-10

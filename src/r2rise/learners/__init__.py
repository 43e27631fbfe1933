"""Learners behind one interface: kept frames in, policies out. Torch is imported only when one is built."""

import pkgutil

from r2rise.config.learners import LearnerSettings
from r2rise.learners.plugin import PluginRecipe
from r2rise.learners.policies import OnePolicy, Policies
from r2rise.learners.problem import Learner, Lesson, Problem
from r2rise.learners.recipes import Recipe

__all__ = ["Learner", "Lesson", "OnePolicy", "Policies", "Problem", "Recipe", "recipe"]

RECIPES = {
    "bc": "r2rise.learners.recipes:BCRecipe",
    "imitation_bc": "r2rise.learners.recipes:ImitationBCRecipe",
    "gail": "r2rise.learners.recipes:GailRecipe",
    "command": "r2rise.learners.command:CommandRecipe",
}


def recipe(learner: str | type, config: LearnerSettings, *, images: bool) -> Recipe:
    """For a built-in learner's name, a user's import path, or a user's class. `images` includes images with state."""
    if isinstance(learner, str) and learner in RECIPES:
        return pkgutil.resolve_name(RECIPES[learner])(learner, config, images=images)
    return PluginRecipe(learner, config, images=images)

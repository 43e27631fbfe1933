"""Learners behind one interface: kept frames in, policies out."""

from typing import Any

from r2rise.learners.interface import Learner, Problem


def make_learner(name: str, settings: dict[str, Any], problem: Problem) -> Learner:
    """Each is imported only when asked for, since torch alone takes a second."""
    if name == "bc" and problem.frames.images:
        from r2rise.learners.cnn import ConvolutionalBC

        return ConvolutionalBC(problem, **settings)
    if name == "bc":
        from r2rise.learners.mlp import StackedBC

        return StackedBC(problem, **settings)
    if name == "gail":
        from r2rise.learners.gail import Gail

        return Gail(problem, settings)
    if name == "imitation_bc":
        from r2rise.learners.imitation_bc import ImitationBC

        return ImitationBC(problem, **settings)
    from r2rise.learners.custom import CustomLearner

    return CustomLearner(problem, name, settings)

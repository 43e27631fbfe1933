"""Find which frames of a set of demonstrations help or hurt an imitation policy, by retraining."""

__version__ = "0.1.1"

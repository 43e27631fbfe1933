"""Measurements, each beside its peer. scripts/benchmark runs them."""

from r2rise.jobs.environment import limit_threads

limit_threads()

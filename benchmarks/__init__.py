"""Measurements, each beside its peer. scripts/benchmark runs them."""

from r2rise.pipeline.jobs.environment import limit_threads

limit_threads()

"""Scorers: policies in, a score for each policy out."""

"""Policies that record demonstrations: trained here with PPO, or brought by the user."""

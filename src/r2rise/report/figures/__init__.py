"""Figures. Each is a function of a source's tables that gives a picture and the table behind it."""

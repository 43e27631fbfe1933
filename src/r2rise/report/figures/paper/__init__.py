"""The figures that only the R2RISE paper asks for: its 2b, 3, 5 and 6."""

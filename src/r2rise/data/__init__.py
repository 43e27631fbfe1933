"""Demonstrations: recorded or imported, stored in Zarr, unpacked for training, and exported after curation."""

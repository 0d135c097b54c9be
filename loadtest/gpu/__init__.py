"""Checks and measures the CUDA back end on a machine that has a GPU."""

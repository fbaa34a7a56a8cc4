"""Ranks and decomposition, kernels and devices, FFTs, random streams, signals and progress."""

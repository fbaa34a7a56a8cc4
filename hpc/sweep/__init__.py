"""Sweeps: any job over a grid or a table of values and seeds, with a run folder for each."""

"""The verbs of the `hpc` command."""

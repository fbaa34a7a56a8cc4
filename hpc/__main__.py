"""`python -m hpc` is the `hpc` command."""

from hpc.cli.main import main

main()

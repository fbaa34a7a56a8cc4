"""The command that adds packages to the running environment, however that was made."""

import re
import shlex
import sys
from importlib import metadata
from importlib.util import find_spec

_PROJECT = "multiscale-hpc"


def install_command(*requirements: str) -> str:
    """With this environment's own pip. One that uv made has none."""
    python = sys.executable
    has_pip = find_spec("pip") is not None
    installer = (
        [python, "-m", "pip", "install"] if has_pip else ["uv", "pip", "install", "-p", python]
    )
    return shlex.join([*installer, *requirements])


def extras_command(*extras: str) -> str:
    """It names the extras' own packages, since no package index has this project."""
    lines = (line.partition(";") for line in metadata.requires(_PROJECT) or ())
    wanted = re.compile(rf"extra == ['\"](?:{'|'.join(extras)})['\"]")
    return install_command(*(name.strip() for name, _, marker in lines if wanted.search(marker)))

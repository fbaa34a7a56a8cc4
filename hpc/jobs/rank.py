"""The program of each rank that `hpc.run` starts. They share a private temporary folder."""

import pickle
import sys
from pathlib import Path

from hpc.jobs.execute import execute
from hpc.runtime.errors import RunError
from hpc.runtime.ranks import failing_together, world


def serve(mailbox: Path) -> None:
    """Carry out the request, and leave a known failure for the starting process to raise."""
    try:
        with failing_together(world()):
            request = pickle.loads((mailbox / "request").read_bytes())
            execute(request, world(), (mailbox / "listening").touch)
    except RunError as error:
        if world().is_root:
            (mailbox / "failure").write_bytes(pickle.dumps(error))


if __name__ == "__main__":
    serve(Path(sys.argv[1]))

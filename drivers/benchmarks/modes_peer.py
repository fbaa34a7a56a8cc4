"""Fits PyDMD to an HDF5 file's "field", in the peer's own Python, for `modes_speed`."""

import json
import resource
import sys
import time
from importlib import import_module

import h5py
import numpy as np


def main() -> None:
    """Print the eigenvalues, the seconds of the fit alone, and the peak memory."""
    path, rank, delays = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    pydmd = import_module("pydmd")
    with h5py.File(path) as file:
        snapshots = file["field"][...].T
    options = {"svd_rank": rank, "exact": True}
    model = pydmd.DMD(**options) if delays == 1 else pydmd.HankelDMD(**options, d=delays)
    began = time.perf_counter()
    model.fit(snapshots)
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([np.real(model.eigs).tolist(), np.imag(model.eigs).tolist(), seconds, peak]))


if __name__ == "__main__":
    main()

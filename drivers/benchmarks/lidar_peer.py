"""pgeof's eigenfeatures of saved positions, in the peer's own Python, for `lidar_speed`."""

import sys
import time
from importlib import import_module

import numpy as np


def main() -> None:
    """Save the features beside the positions, and print the seconds that they took."""
    pgeof, xyz, k = import_module("pgeof"), np.load(sys.argv[1]), 20
    xyz = (xyz - xyz.mean(axis=0)).astype(np.float32)
    starts, began = np.arange(0, k * len(xyz) + 1, k, dtype=np.uint32), time.process_time()
    features = pgeof.compute_features(xyz, pgeof.knn_search(xyz, xyz, k)[0].ravel(), starts)
    print(time.process_time() - began)
    np.save(sys.argv[2], features)


if __name__ == "__main__":
    main()

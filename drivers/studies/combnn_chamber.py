"""Learning from a real chamber: ammonium sulphate in a barrel (Tian et al. 2017).

python -m drivers.studies.combnn_chamber exp_aero_size_num.txt FOLDER               (1 min)

The table is among the barrel scenario's files in PartMC's repository. The first half of the scans
is for training, and the second is forecast from the last of those. FOLDER/kernels.png shows the
learned kernel beside the Brownian one.
"""

import argparse
from pathlib import Path

import hpc


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    scans = {"step": 420, "temperature": 293.4, "pressure": 1e5, "density": 1770}
    case = {"job": "aerosol.train", "data": options.table, "scans": scans}
    for name, scores in hpc.run(case, options.folder, resume=True).summary["models"].items():
        print(f"{name:16} relative L2 error {scores['relative_error']:.3f}")


if __name__ == "__main__":
    main()

"""The moist reference case: a rotating, conditionally unstable bubble in a box of 4 x 4 x 1.

The values were computed with Dedalus 3.0.5 (48^3 modes, RK443, step 0.025) and are good to 2e-7.
This file needs NumPy alone, so that a peer's Python can import it.
"""

from typing import Any

import numpy as np

PHYSICS: dict[str, Any] = {"rayleigh": 1e4, "prandtl": 0.7, "rossby": 1.0, "stratification": 4 / 3}
SIZE = (4.0, 4.0)
INITIAL: dict[str, Any] = {
    "u": "z*(0.4*(1 - z)*(3 - 3*z) - 0.2*z*(3 - 2*z))*sin(pi*x/2)",
    "v": "z*(0.2*(1 - z)*(3 - 3*z) - 0.1*z*(3 - 2*z))*sin(pi*y/2)",
    "w": "-pi*z**2*(1 - z)*(3 - 2*z)*(0.1*cos(pi*x/2) + 0.05*cos(pi*y/2))",
    "D": "z/3 + 0.05*sin(2*pi*z)*sin(pi*x/2)",
    "M": "-z + sin(pi*z)*(0.25*(1-cos(pi*x/2))*(1-cos(pi*y/2))/2 - 0.1)",
}
TIMES = (0.0, 0.5, 1.0, 2.0)
VALUES = {
    "ke": [0.0052158853, 0.0055965381, 0.005937565, 0.0059016228],
    "wM": [0.0035400674, 0.004219868, 0.0039400076, 0.0017541041],
    "M2": [0.32749596, 0.32726748, 0.32767938, 0.32941924],
    "ql": [0.044675245, 0.049828918, 0.053790291, 0.054409487],
    "uv": [0.0, -0.0020633406, -0.0024633775, 0.00016187785],
    "w_zeta": [0.0, 1.4830408e-05, 0.00019084242, 0.0010193936],
    "wD": [0.0, -0.00027336605, -0.00039895733, -0.00025187033],
    "D2": [0.037662037, 0.03741909, 0.037289113, 0.037224513],
    "v2": [0.0017142857, 0.0032788694, 0.0059036607, 0.0076832251],
    "w2": [0.0018603421, 0.0016935186, 0.0011750934, 0.00059582559],
    "M_variance": [0.009765625, 0.012007147, 0.013925449, 0.014534506],
}


def volume_means(fields: dict[str, Any], z: Any, dz: Any) -> dict[str, float]:
    """The series, from u, v, w, D, M and zeta on one grid [z, y, x] with these levels."""
    u, v, w, dry, moist, zeta = (fields[name] for name in ("u", "v", "w", "D", "M", "zeta"))
    integrands = {
        "ke": (u**2 + v**2 + w**2) / 2,
        "wM": w * moist,
        "M2": moist**2,
        "ql": np.maximum(0, moist - dry + PHYSICS["stratification"] * z[:, None, None]),
        "uv": u * v,
        "w_zeta": w * zeta,
        "wD": w * dry,
        "D2": dry**2,
        "v2": v**2,
        "w2": w**2,
        "M_variance": (moist - moist.mean(axis=(1, 2), keepdims=True)) ** 2,
    }
    return {name: float(dz @ values.mean(axis=(1, 2))) for name, values in integrands.items()}


def errors(rows: list[dict[str, float]]) -> dict[str, float]:
    """Each series' largest error over the times, as a share of its largest magnitude."""
    return {
        name: float(
            abs(np.array([row[name] for row in rows]) - values).max() / np.abs(values).max()
        )
        for name, values in VALUES.items()
    }

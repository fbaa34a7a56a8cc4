"""The direct solver of lap p = div u: eigenvectors in z, an FFT in x, tridiagonal systems in y.

Both transforms act within an x-z plane, so slabs need no transpose, and a block of planes goes
through all of them while it is in the cache. The levels are symmetric about the middle, so each
eigenvector is even or odd, and transforming those two parts apart halves the matrix products.
"""

import numpy as np
from numpy.typing import NDArray

from hpc.convection.mesh import Geometry
from hpc.runtime.decomposition import Decomposition, share
from hpc.runtime.device import Device
from hpc.runtime.exchange import Transpose
from hpc.runtime.tridiagonal import PeriodicTridiagonal


class Poisson:
    """Call `absorb` on ascending blocks of planes, `join`, and then `emit` on descending ones.

    `folded` holds the right-hand side going in, and the solution coming out. Its first `half` rows
    are even parts, for the lower half of the levels, and the other rows are odd parts. Going in,
    these are the sum and difference of two mirrored levels; coming out, their sum and difference
    are those levels.
    """

    def __init__(self, device: Device, grid: Decomposition, geometry: Geometry, block: int) -> None:
        nx, ny, nz = grid.cells
        self.half = half = (nz + 1) // 2
        self._matmul = device.xp.matmul
        self.folded = device.zeros((block, 2 * half, grid.shape[2]))
        self._rows = Transpose(device, grid.along_x, (block, 2 * half, nx), axes=(2, 1))
        self._parts = self.folded.reshape(block, 2, half, -1)
        self._modes = self._rows.before.reshape(self._parts.shape)

        # With one plane any dy gives the same answer; a long one keeps float32 well conditioned.
        dy = geometry.dy if ny > 1 else max(1.0, geometry.grid.size[0])
        vertical, analysis, synthesis = vertical_modes(geometry)
        self._analysis = device.array(analysis * -(dy**2) / nx)
        self._synthesis = device.array(synthesis)
        vertical = vertical.ravel()[share(2 * half, grid.along_x.size, grid.along_x.rank)]
        horizontal = (2 / geometry.dx * np.sin(np.pi * np.arange(nx // 2 + 1) / nx)) ** 2
        shift = dy**2 * np.add.outer(vertical, horizontal.repeat(2))

        spectrum = device.zeros((block, *shift.shape))
        self._to_spectrum, self._to_rows = device.plan_row_fft(self._rows.after, spectrum)
        self._along_y = PeriodicTridiagonal(device, grid.along_y, ny, shift, spectrum)
        self.join = self._along_y.join

    def absorb(self, planes: range) -> None:
        """Take in a block of the right-hand side."""
        self._matmul(self._analysis, self._parts, out=self._modes)
        self._rows.forward()
        self._to_spectrum()
        self._along_y.eliminate(planes)

    def emit(self, planes: range) -> None:
        """Give out a block of the solution."""
        self._along_y.substitute(planes)
        self._to_rows()
        self._rows.backward()
        self._matmul(self._synthesis, self._modes, out=self._parts)


def vertical_modes(geometry: Geometry) -> tuple[NDArray[np.float64], ...]:
    """Eigenvalues of -d2/dz2 between impermeable walls, and the matrices to and from its modes.

    Each result has a first axis of (even, odd). On uniform levels the modes are cosines.
    """
    depths = geometry.dz
    nz, half = len(depths), (len(depths) + 1) // 2
    gradient = np.diff(np.eye(nz), axis=0) / np.sqrt(geometry.gaps[1:-1, None])
    eigenvalues = np.ones((2, half))  # With odd nz the last odd mode is padding, and stays empty.
    analysis, synthesis = np.zeros((2, 2, half, half))
    for parity, (sign, count) in enumerate([(1, half), (-1, nz // 2)]):
        unfold = np.sign(np.eye(nz) + sign * np.eye(nz)[::-1])[:, :count]
        scale = 1 / np.sqrt(depths @ unfold**2)
        # Singular values keep the small eigenvalues accurate under strong stretching.
        _, singular, vectors = np.linalg.svd(gradient @ unfold * scale)
        eigenvalues[parity, :count] = np.r_[singular, 0][:count] ** 2
        modes = vectors.T * scale[:, None]
        counted_twice = 2 / (unfold**2).sum(axis=0)
        synthesis[parity, :count, :count] = modes
        analysis[parity, :count, :count] = modes.T * depths[:count] / counted_twice
    eigenvalues[0, -1] = 0
    return eigenvalues, analysis, synthesis

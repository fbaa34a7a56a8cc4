"""Real FFTs of rows on the CPU, with the same bits in every run.

FFTW's measured plans differ from one planning to the next, and so do their last bits. Its estimated
plans are repeatable, and for complex data as fast as measured ones, while its real transforms are
two to four times slower. So a row of even length n is transformed as n/2 complex numbers
z = even + i odd, and a vectorised kernel turns those coefficients into the real transform's:

    X[k] = (Z[k] + Z*[n/2 - k])/2 - i exp(-2 pi i k/n) (Z[k] - Z*[n/2 - k])/2
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyfftw

from hpc.runtime.device import Device
from hpc.runtime.kernels import Array, Index, kernel


class _Twiddle(NamedTuple):
    """The coefficients of out[k] = a Z[k] + b Z*[half - k], where b = total - a."""

    real: Array
    imaginary: Array
    total: float
    half: int


@kernel("out")
def _untangle(at: Index, out: Array, source: Array, twiddle: _Twiddle) -> None:
    plane, row, k = at
    mirror = twiddle.half - k
    mirror_real = source[plane, row, 2 * mirror]
    mirror_imaginary = -source[plane, row, 2 * mirror + 1]
    real = source[plane, row, 2 * k] - mirror_real
    imaginary = source[plane, row, 2 * k + 1] - mirror_imaginary
    out[plane, row, 2 * k] = (
        twiddle.total * mirror_real + twiddle.real[k] * real - twiddle.imaginary[k] * imaginary
    )
    out[plane, row, 2 * k + 1] = (
        twiddle.total * mirror_imaginary + twiddle.real[k] * imaginary + twiddle.imaginary[k] * real
    )


def plan_row_fft(device: Device, rows: Array, modes: Array) -> tuple[Callable[[], None], ...]:
    """See `Device.plan_row_fft`."""
    complex_type = np.result_type(device.real, np.complex64)
    planes, count, length = rows.shape
    if length % 2:
        return _plan_pair(rows, modes.view(complex_type))

    half = length // 2
    packed = device.zeros((planes, count, length + 8))
    forward, backward = _plan_pair(rows.view(complex_type), packed.view(complex_type)[..., :half])
    turn = 1 - 1j * np.exp(-2j * np.pi * np.arange(half) / length)
    to_real = _Twiddle(device.array(turn.real / 2), device.array(turn.imag / 2), 1.0, half)
    to_packed = _Twiddle(device.array(turn.real), device.array(-turn.imag), 2.0, half)
    untangle = device.bind(_untangle, (planes, count, half), modes, packed, to_real)
    tangle = device.bind(_untangle, (planes, count, half), packed, modes, to_packed)
    first, last = packed.view(complex_type)[..., 0], packed.view(complex_type)[..., half]

    def to_modes() -> None:
        forward()
        last[...] = first
        untangle(range(planes))
        np.subtract(first.real, first.imag, out=modes[..., length])
        modes[..., length + 1] = 0

    def to_rows() -> None:
        tangle(range(planes))
        backward()

    return to_modes, to_rows


def _plan_pair(rows: Array, modes: Array) -> tuple[Any, Any]:
    flags = ("FFTW_ESTIMATE", "FFTW_DESTROY_INPUT")
    return (
        pyfftw.FFTW(rows, modes, direction="FFTW_FORWARD", flags=flags).execute,
        pyfftw.FFTW(modes, rows, direction="FFTW_BACKWARD", flags=flags).execute,
    )

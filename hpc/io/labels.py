"""A coordinate of the store that is made of names."""

from collections.abc import Iterable

import h5py
import numpy as np

from hpc.io.store import Variable


def labels_of(dimension: str, names: Iterable[str]) -> Variable:
    """The names along a dimension, as UTF-8 text."""
    return Variable((dimension,), np.array(list(names), dtype=h5py.string_dtype()))

"""Kernels as vectorised numba loops. Every private name of numba that we use is in this file."""

import hashlib
import operator
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.core import cgutils, compiler
from numba.core.datamodel import models
from numba.extending import lower_builtin, register_model

from hpc.runtime.kernels import Kernel, clone, is_cell, used_globals

# Carrying a load over from the previous iteration keeps stencil loops scalar.
llvmlite.binding.set_option("", "--enable-load-in-loop-pre=false")

types: Any = numba.types

_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False}
_ENTRY_POINTS: dict[Any, Any] = {}
_CELL: Any = None  # Each copy of `_loop` sees its own kernel under this name.


def _loop(first: int, last: int, rows: int, columns: int, arguments: tuple[Any, ...]) -> None:
    for plane in range(first, last):
        for row in range(rows):
            for column in range(columns):
                _CELL((plane, row, column), *arguments)


def compile_loop(kernel: Kernel, real: np.dtype[Any], arguments: tuple[Any, ...]) -> Any:
    """The entry point of the compiled loop: it skips numba's slow typing of tuples at each call."""
    key = kernel, real, _outline(arguments)
    if key not in _ENTRY_POINTS:
        loop = dispatcher(kernel, real, argument_types(kernel, real, arguments))
        _ENTRY_POINTS[key] = loop.overloads[loop.signatures[0]].entry_point
    return _ENTRY_POINTS[key]


def _outline(value: Any) -> Any:
    """All that decides a value's numba type, found far faster than that type."""
    if isinstance(value, tuple):
        return type(value), *map(_outline, value)
    if isinstance(value, np.ndarray):
        if value.size and value.shape[-1] > 1 and value.strides[-1] != value.itemsize:
            raise ValueError("a kernel's arrays must be contiguous along their last axis")
        return value.dtype, value.ndim
    return type(value), type(value) is int and value >= 2**63


def argument_types(kernel: Kernel, real: np.dtype[Any], arguments: tuple[Any, ...]) -> Any:
    """The numba type of a kernel's arguments."""
    named = zip(kernel.parameters, arguments, strict=True)
    return types.Tuple([_type_of(value, real, name in kernel.writes) for name, value in named])


@cache
def dispatcher(kernel: Kernel, real: np.dtype[Any], arguments: Any, *, disk: bool = True) -> Any:
    """Compile a kernel's loop, or load it from the disk cache.

    Numba's cache index has no lock and does not notice a change in a called function. So all that
    decides the machine code goes into the loop's name: each index then has one possible entry,
    and ranks that compile at once only rename equal files over each other.
    """
    identity = (_target_identity(), _identity(kernel.function), real.name, _describe(arguments))
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:24]
    loop = clone(_loop, {"_CELL": _compile_cell(kernel.function, real)})  # type: ignore[arg-type]
    loop.__qualname__ = f"{kernel.function.__name__}_{digest}"
    compiled = numba.njit(cache=disk, pipeline_class=_NoAliasCompiler, **_OPTIONS)(loop)
    compiled.compile((types.intp,) * 4 + (arguments,))
    return compiled


@cache
def _compile_cell(function: FunctionType, real: np.dtype[Any]) -> Any:
    """A cell, inlined by LLVM, with its constants cast so that they do not promote float32."""

    def convert(value: Any) -> Any:
        if is_cell(value):
            return _compile_cell(value, real)
        return real.type(value) if isinstance(value, float) else value

    code = function.__code__
    code = code.replace(co_consts=tuple(map(convert, code.co_consts)))
    names = {name: convert(value) for name, value in used_globals(function).items()}
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(**options, **_OPTIONS)(clone(function, names, code))


class _NoAliasCompiler(compiler.Compiler):  # type: ignore[misc]
    """Promises LLVM that array arguments do not overlap, which the launcher checks."""

    def define_pipelines(self) -> Any:
        self.state.flags.noalias = True
        return super().define_pipelines()


class _View(types.Array):  # type: ignore[misc]
    """An array with unit stride along its last axis, whose negative indices do not wrap around."""

    def __init__(self, dtype: Any, ndim: int, writable: bool) -> None:
        name = f"view({dtype}, {ndim}d, writable={writable})"
        super().__init__(dtype, ndim, "A", readonly=not writable, name=name)

    @property
    def key(self) -> Any:
        return self.name


register_model(_View)(models.ArrayModel)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    view_type, index_type = signature.args[:2]
    view = context.make_array(view_type)(context, builder, values[0])
    if isinstance(index_type, types.BaseTuple):
        given = list(zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True))
    else:
        given = [(values[1], index_type)]
    *outer, last = (context.cast(builder, index, kind, types.intp) for index, kind in given)
    row = builder.bitcast(view.data, cgutils.voidptr_t)
    for index, stride in zip(outer, cgutils.unpack_tuple(builder, view.strides)[:-1], strict=True):
        row = builder.gep(row, [builder.mul(index, stride)])
    return builder.gep(builder.bitcast(row, view.data.type), [last])


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = _address(context, builder, signature, values)
    return context.unpack_value(builder, signature.args[0].dtype, address)


def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    dtype = signature.args[0].dtype
    value = context.cast(builder, values[2], signature.args[2], dtype)
    context.pack_value(builder, dtype, value, _address(context, builder, signature, values))
    return context.get_dummy_value()


for _index in (types.Integer, types.BaseTuple):
    lower_builtin(operator.getitem, _View, _index)(_load)
    lower_builtin(operator.setitem, _View, _index, types.Any)(_store)


def _type_of(value: Any, real: np.dtype[Any], writable: bool) -> Any:
    if isinstance(value, tuple):
        parts = [_type_of(part, real, writable) for part in value]
        return types.BaseTuple.from_types(parts, type(value))
    if isinstance(value, np.ndarray):
        return _View(numba.from_dtype(value.dtype), value.ndim, writable)
    return numba.from_dtype(real) if isinstance(value, float) else numba.typeof(value)


def _describe(kind: Any) -> Any:
    """A type, with the field names that its own text leaves out."""
    if isinstance(kind, types.BaseTuple):
        return str(kind), getattr(kind, "fields", ()), [_describe(part) for part in kind]
    return str(kind)


def _identity(function: FunctionType) -> Any:
    code = function.__code__
    used = [
        _identity(value) if is_cell(value) else getattr(value, "__name__", value)
        for value in used_globals(function).values()
    ]
    return code.co_code, code.co_consts, code.co_names, used


@cache
def _target_identity() -> Any:
    binding = llvmlite.binding
    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    chosen = numba.config.CPU_NAME, numba.config.CPU_FEATURES
    return Path(__file__).read_bytes(), numba.__version__, processor, chosen

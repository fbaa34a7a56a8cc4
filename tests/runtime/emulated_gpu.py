"""The GPU device on NumPy, with its generated CUDA compiled by g++ and run thread by thread."""

import contextlib
import ctypes
import re
import subprocess
from importlib import metadata
from pathlib import Path

import cupy
import numpy as np
import pytest
from cupy_backends.cuda.libs import nvrtc

from hpc.runtime.device import Device
from hpc.runtime.gpu import Gpu

PRELUDE = """
#include <cmath>
#include <cstddef>
#include <tuple>
#define __device__
#define __global__
#define CUDART_NAN NAN
namespace STD = std;
using std::ptrdiff_t; using std::isnan; using std::fabs; using std::abs; using std::floor;
template <class T, class U> T max(T a, U b) { return a > b ? a : b; }
template <class T, class U> T min(T a, U b) { return a < b ? a : b; }
template <class T> T atomicAdd(T* at, T more) { T old = *at; *at += more; return old; }
long _floor_divide(long a, long b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }
struct { int x, y, z; } blockIdx, threadIdx, blockDim, gridDim;
template <class T, int N, bool, bool> struct CArray {
  char* data; ptrdiff_t shape[3], strides[3];
  T& operator[](ptrdiff_t i) const { return *(T*)(data + i * strides[0]); }
  template <class I> T& _indexing(I at) const {
    ptrdiff_t offset = 0; int axis = 0;
    std::apply([&](auto... i) { ((offset += i * strides[axis++]), ...); }, at);
    return *(T*)(data + offset);
  }
  auto get_shape() const { return std::make_tuple(shape[0], shape[1], shape[2]); }
};
"""
# Threads run backwards, so that a kernel which leans on the CPU's order gives other results.
DRIVER = """
#define EACH(i, n) for (i = n - 1; i >= 0; --i)
extern "C" void emulate(int* grid, int* block, void** a) {
  gridDim = {grid[0], grid[1], grid[2]}; blockDim = {block[0], block[1], block[2]};
  EACH(blockIdx.z, grid[2]) EACH(blockIdx.y, grid[1]) EACH(blockIdx.x, grid[0])
  EACH(threadIdx.z, block[2]) EACH(threadIdx.y, block[1]) EACH(threadIdx.x, block[0])
  launch(%s);
}
"""

NVRTC_OPTIONS = ("-arch=compute_90", "--device-as-default-execution-space")
CCCL = ("libcudacxx", "thrust", "cub")


def cuda_headers():
    wheel = metadata.distribution("nvidia-cuda-runtime")
    return wheel.locate_file(
        next(file for file in wheel.files if file.name == "cuda_fp16.h")
    ).parent


class EmulatedGpu(Gpu):
    xp = np

    def __init__(self, precision, folder):
        Device.__init__(self, precision)
        self.folder, self.sources = folder, {}

    def to_host(self, array):
        return array

    def exclusive(self):
        return contextlib.nullcontext()

    def load(self, source):
        if source not in self.sources:
            self.sources[source] = self._compile(source.code)
        library = self.sources[source]

        def entry(grid, block, arguments):
            packed = [_pack(value) for value in arguments]
            pointers = (ctypes.c_void_p * len(packed))(*(each.ctypes.data for each in packed))
            library.emulate((ctypes.c_int * 3)(*grid), (ctypes.c_int * 3)(*block), pointers)

        return entry

    def compile_for_real_cards(self):
        """The same sources must also pass the compiler that CuPy uses."""
        include = Path(cupy.__file__).parent / "_core" / "include"
        folders = [include, *(include / "cupy" / "_cccl" / part for part in CCCL), cuda_headers()]
        # Reading the headers takes most of the time, so sources with the same ones share a program.
        groups = {}
        for number, source in enumerate(self.sources):
            headers = "\n".join(re.findall(r"#include .*", source.code))
            body = re.sub(r"#include .*", "", source.code).replace(" launch(", f" launch{number}(")
            bodies = groups.setdefault((headers, source.options), [])
            bodies.append(f"namespace source{number} {{\n{body}\n}}")
        for (headers, own_options), bodies in groups.items():
            program = nvrtc.createProgram("\n".join([headers, *bodies]), "kernel.cu", [], [])
            options = [*own_options, *NVRTC_OPTIONS, *(f"-I{folder}" for folder in folders)]
            try:
                nvrtc.compileProgram(program, options)
            except nvrtc.NVRTCError:
                pytest.fail(nvrtc.getProgramLog(program))
            assert nvrtc.getPTX(program).count(b".entry launch") == len(bodies)

    def _compile(self, code):
        parameters = re.search(r"void launch\((.*)\) \{", code)[1]
        kinds = re.findall(r"(CArray<.*?>|\w[\w ]*?) \w+(?:, |$)", parameters)
        arguments = ", ".join(f"*({kind}*)a[{place}]" for place, kind in enumerate(kinds))
        text = re.sub(r"#include .*", "", code) + DRIVER % arguments
        library = self.folder / f"{self.real}_{len(self.sources)}.so"
        compiler, prelude = ["g++", "-std=c++17", "-fPIC"], self.folder / "prelude.hpp"
        if not prelude.exists():
            prelude.write_text(PRELUDE)
            subprocess.run([*compiler, prelude], check=True)  # Precompiled, for all that follow.
        line = [*compiler, "-shared", "-include", prelude, "-x", "c++", "-", "-o", library]
        done = subprocess.run(line, input=text, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr[:3000]
        return ctypes.CDLL(library)


def _pack(value):
    if not isinstance(value, np.ndarray):
        return np.array(value)
    spare = (0,) * (3 - value.ndim)
    return np.array([value.ctypes.data, *value.shape, *spare, *value.strides, *spare], np.int64)

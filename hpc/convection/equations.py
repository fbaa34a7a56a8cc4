"""Equations 7 and 9-11 of the paper, in free-fall units. `projection.py` imposes equation 8.

    du/dt = -grad p - f ez x u + nu lap u + B ez        (7)
    dD/dt = kappa lap D                                 (9)
    dM/dt = kappa lap M                                 (10)
    B = max(M, D - Ns^2 z)                              (11)

where d/dt follows the flow. The tendencies below are at a fixed place, without the pressure.
"""

from typing import NamedTuple

from hpc.convection.bounded import bounded_advection
from hpc.convection.mesh import Flow, Mesh
from hpc.convection.operators import (
    laplacian,
    momentum_advection,
    scalar_advection,
    u_at_v,
    v_at_u,
)
from hpc.runtime.kernels import Array, Index, Real, cell
from hpc.runtime.stencil import below, south, west


class Fluid(NamedTuple):
    """The coefficients of the equations."""

    viscosity: float
    diffusivity: float
    coriolis: float
    stratification: float


@cell
def buoyancy(at: Index, flow: Flow, mesh: Mesh, fluid: Fluid) -> Real:
    """Equation 11, at a cell centre."""
    return max(flow.M[at], flow.D[at] - fluid.stratification * mesh.height[at[1]])


@cell
def cloud_water(at: Index, flow: Flow, mesh: Mesh, fluid: Fluid) -> Real:
    """max(0, M - D + Ns^2 z): the buoyancy that condensation has added."""
    return max(0.0, flow.M[at] - flow.D[at] + fluid.stratification * mesh.height[at[1]])


@cell
def buoyancy_on_face(at: Index, flow: Flow, mesh: Mesh, fluid: Fluid) -> Real:
    """B on a cell's lower face."""
    return 0.5 * (buoyancy(at, flow, mesh, fluid) + buoyancy(below(at), flow, mesh, fluid))


@cell
def x_acceleration(at: Index, flow: Flow, mesh: Mesh, fluid: Fluid) -> Real:
    """Equation 7 for u, on a cell's west face."""
    return (
        -momentum_advection(at, west(at), flow.u, flow, mesh.horizontal, mesh, 0.5)
        + fluid.coriolis * v_at_u(at, flow.v)
        + fluid.viscosity * laplacian(at, flow.u, mesh.horizontal, mesh)
    )


@cell
def y_acceleration(at: Index, flow: Flow, mesh: Mesh, fluid: Fluid) -> Real:
    """Equation 7 for v, on a cell's south face."""
    return (
        -momentum_advection(at, south(at), flow.v, flow, mesh.horizontal, mesh, 0.5)
        - fluid.coriolis * u_at_v(at, flow.u)
        + fluid.viscosity * laplacian(at, flow.v, mesh.horizontal, mesh)
    )


@cell
def vertical_acceleration(at: Index, flow: Flow, mesh: Mesh, fluid: Fluid) -> Real:
    """Equation 7 for w, on a cell's lower face."""
    share = mesh.lower_share[at[1]]
    return mesh.is_open[at[1]] * (
        -momentum_advection(at, below(at), flow.w, flow, mesh.vertical, mesh, share)
        + fluid.viscosity * laplacian(at, flow.w, mesh.vertical, mesh)
        + buoyancy_on_face(at, flow, mesh, fluid)
    )


@cell
def scalar_tendency(at: Index, q: Array, flow: Flow, mesh: Mesh, fluid: Fluid) -> Real:
    """Equation 9 for q = D, and 10 for q = M."""
    diffusion = fluid.diffusivity * laplacian(at, q, mesh.scalar, mesh)
    return -scalar_advection(at, q, flow, mesh) + diffusion


@cell
def bounded_scalar_tendency(at: Index, q: Array, flow: Flow, mesh: Mesh, fluid: Fluid) -> Real:
    """Equations 9 and 10 with advection that makes no new extremes."""
    diffusion = fluid.diffusivity * laplacian(at, q, mesh.scalar, mesh)
    return -bounded_advection(at, q, flow, mesh) + diffusion

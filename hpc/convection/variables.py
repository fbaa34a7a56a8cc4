"""The name, meaning and units of everything that a convection run writes.

H is the depth, dM = M0 - MH, U = sqrt(dM H) the free-fall speed and T = H/U the free-fall time.
"""

from hpc.jobs.variables import Glossary

_ENTRIES = {
    "time": ("time", "T"),
    "x": ("x", "H"),
    "y": ("y", "H"),
    "z": ("height", "H"),
    "u": ("velocity along x", "U"),
    "v": ("velocity along y", "U"),
    "w": ("vertical velocity", "U"),
    "D": ("dry buoyancy", "dM"),
    "M": ("moist buoyancy", "dM"),
    "pressure": ("kinematic pressure", "U2"),
    "buoyancy": ("buoyancy B", "dM"),
    "kinetic_energy": ("kinetic energy, (u^2 + v^2 + w^2)/2", "U2"),
    "moist_flux": ("w M", "U dM"),
    "dry_flux": ("w D", "U dM"),
    "buoyancy_flux": ("w B", "U dM"),
    "moist_variance": ("variance of M about its horizontal mean", "dM2"),
    "cloud_water": ("cloud water, max(0, M - D + Ns^2 z)", "dM"),
    "cloud_fraction": ("share of the volume with cloud water above 1e-6", "1"),
    "nusselt": ("Nusselt number of M in the volume, 1 + <w M>/kappa", "1"),
    "nusselt_bottom": ("Nusselt number of M at the lower wall", "1"),
    "nusselt_top": ("Nusselt number of M at the upper wall", "1"),
    "dissipation": ("viscous dissipation, nu |grad u|^2", "U2/T"),
    "peak_vorticity": ("largest magnitude of the vertical vorticity", "1/T"),
    "divergence": ("largest magnitude of div u", "1/T"),
    "overshoot": ("how far M is outside the range of its walls and first state", "dM"),
    "spacing_over_smallest_scale": ("widest spacing over the Kolmogorov or Batchelor length", "1"),
    "cloud_path": ("vertical integral of cloud water", "dM H"),
    "cloud_path_variance": ("variance of the cloud path", "dM2 H2"),
    "vorticity": ("vertical vorticity", "1/T"),
    "section_y": ("y of the vertical section, which cuts the thickest cloud", "H"),
    "wavenumber": ("horizontal wavenumber", "1/H"),
    "height": ("height of a spectrum", "H"),
    "map_time": ("time of a map", "T"),
    "patch_size": ("wavelength of the cloud path, averaged over its variance", "H"),
    "vortex_time": ("time at which a vortex was seen", "T"),
    "vortex_x": ("x of the vortex", "H"),
    "vortex_y": ("y of the vortex", "H"),
    "vortex_strength": ("smoothed low-level cyclonic vorticity at the vortex's centre", "1/T"),
    "vortex_track": ("number of the track that the vortex belongs to", "1"),
    "radius": ("distance from the vortex's axis", "H"),
    "tangential_wind": ("cyclonic wind about the axis", "U"),
    "radial_wind": ("wind away from the axis", "U"),
    "vertical_wind": ("vertical wind", "U"),
    "buoyancy_anomaly": ("buoyancy less its horizontal mean", "dM"),
}
GLOSSARY = Glossary(_ENTRIES)

"""The variables of a QG run's files."""

from hpc.jobs.variables import Glossary

_ENERGY, _POWER, _RATE, _STREAM = "U^2", "U^3/lambda", "U/lambda", "U lambda"
GLOSSARY = Glossary(
    {
        "time": ("time", "lambda/U"),
        "x": ("distance east", "lambda"),
        "y": ("distance north", "lambda"),
        "wavenumber": ("total wavenumber", "1/lambda"),
        "kinetic_energy": ("kinetic energy without the mean flow, mean of the layers", _ENERGY),
        "barotropic_energy": ("kinetic energy of (psi1 + psi2)/2", _ENERGY),
        "baroclinic_energy": ("kinetic energy of (psi1 - psi2)/2", _ENERGY),
        "potential_energy": ("available potential energy, a quarter of eta's variance", _ENERGY),
        "energy": ("kinetic plus available potential energy", _ENERGY),
        "zonal_energy": ("kinetic energy of the zonal-mean flow", _ENERGY),
        "moisture_variance": ("variance of m", "U^2/lambda^2"),
        "generation": ("energy gained from the mean shear", _POWER),
        "latent_heating": ("energy gained from latent heating", _POWER),
        "drag": ("energy gained from drag", _POWER),
        "dissipation": ("energy gained from hyperviscosity", _POWER),
        "kinetic_transfer": ("energy gained by advection of relative vorticity", _POWER),
        "potential_transfer": ("energy gained by advection of eta", _POWER),
        "rms_vorticity": ("root mean square relative vorticity of the layers", _RATE),
        "jets": ("number of eastward jets in the zonal-mean barotropic wind", "1"),
        "mean_eta": ("domain mean of eta", _RATE),
        "mean_m": ("domain mean of m", _RATE),
        "mean_precipitation": ("domain mean of P", "U^2/lambda^2"),
        "rain_fraction": ("share of the area in which it rains", "1"),
        "jet_wind": ("zonal-mean barotropic wind", "U"),
        "linear_growth_rate": ("growth rate of a small zonal wave in unsaturated air", _RATE),
        "saturated_growth_rate": ("growth rate of a small zonal wave in saturated air", _RATE),
        "u1": ("upper zonal wind without the mean flow", "U"),
        "u2": ("lower zonal wind without the mean flow", "U"),
        "barotropic_vorticity": ("lap (psi1 + psi2)/2", _RATE),
        "baroclinic_vorticity": ("lap (psi1 - psi2)/2", _RATE),
        "source": ("source of baroclinic vorticity, (eta + L m)/(1 - L)", _RATE),
        "precipitation": ("precipitation P", "U^2/lambda^2"),
        "psi1": ("upper streamfunction without the mean flow", _STREAM),
        "psi2": ("lower streamfunction without the mean flow", _STREAM),
        "q1": ("upper potential vorticity without the mean gradient", _RATE),
        "q2": ("lower potential vorticity without the mean gradient", _RATE),
        "eta": ("interface height psi1 - psi2, a proxy for temperature", _RATE),
        "m": ("moisture", _RATE),
    }
)

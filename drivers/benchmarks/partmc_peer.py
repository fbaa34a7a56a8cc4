"""One run of PyPartMC, in an environment that has it. aerosol_speed.py starts this.

The argument is JSON: modes, particles, step, end, seed and edges. It prints JSON too: the seconds
from sampling to the last step, and the numbers in the bins then.
"""

import json
import math
import sys
import time
from typing import Any

import numpy as np
import PyPartMC


def distribution(modes: list[dict[str, float]]) -> list[dict[str, Any]]:
    """Log-normal modes of one species."""
    common = {"mass_frac": [{"SO4": [1]}], "diam_type": "geometric", "mode_type": "log_normal"}
    sizes = [
        {
            "num_conc": mode["number"],
            "geom_mean_diam": mode["diameter"],
            "log10_geom_std_dev": math.log10(mode["spread"]),
        }
        for mode in modes
    ]
    return [{f"mode{place}": common | size for place, size in enumerate(sizes)}]


def main() -> None:
    case = json.loads(sys.argv[1])
    matter = PyPartMC.AeroData(({"SO4": [1800.0, 0, 0.096, 0.65, 0, 0]},))
    gases, never = PyPartMC.GasData(("SO2",)), [{"time": [0]}, {"rate": [0]}]
    no_particles = [*never, {"dist": [distribution([case["modes"][0] | {"number": 0}])]}]
    surroundings = {
        "temp_profile": [{"time": [0]}, {"temp": [290]}],
        "pressure_profile": [{"time": [0]}, {"pressure": [101325]}],
        "height_profile": [{"time": [0]}, {"height": [1]}],
        **{key: [*never, {"SO2": [0]}] for key in ("gas_emissions", "gas_background")},
        **dict.fromkeys(("aero_emissions", "aero_background"), no_particles),
        "loss_function": "none",
    }
    scenario = PyPartMC.Scenario(gases, matter, surroundings)
    place = ("rel_humidity", "latitude", "longitude", "altitude", "start_time", "start_day")
    air = PyPartMC.EnvState(dict.fromkeys(place, 0))
    scenario.init_env_state(air, 0.0)
    options = PyPartMC.RunPartOpt(
        {"output_prefix": "unused", "do_coagulation": True, "coag_kernel": "brown"}
        | {"t_max": case["end"], "del_t": case["step"], "t_output": 0, "t_progress": 0}
        | {"rand_init": case["seed"] + 1}
    )
    modes = PyPartMC.AeroDist(matter, distribution(case["modes"]))
    rest = gases, PyPartMC.GasState(gases), options, PyPartMC.CampCore(), PyPartMC.Photolysis()
    began = time.process_time()
    state = PyPartMC.AeroState(matter, case["particles"], "flat")
    state.dist_sample(modes)
    PyPartMC.run_part(scenario, air, matter, state, *rest)
    seconds = time.process_time() - began
    number, _ = np.histogram(state.diameters(), case["edges"], weights=state.num_concs)
    print(json.dumps({"seconds": seconds, "number": number.tolist()}))


if __name__ == "__main__":
    main()

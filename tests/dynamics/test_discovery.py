"""Equation discovery on known systems."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray
from scipy import integrate, linalg

import hpc
from hpc import InputError
from hpc.dynamics import SparseDynamics, synthetic
from tests.test_docs import blocks


def assert_equations(found, truth, rel):
    assert found == {name: pytest.approx(terms, rel=rel) for name, terms in truth.items()}


def solved(slope, start, times):
    options = {"t_eval": times, "rtol": 1e-9, "atol": 1e-9}
    return integrate.solve_ivp(slope, times[[0, -1]], start, **options).y.T


@pytest.mark.parametrize("name", synthetic.SYSTEMS)
def test_known_systems_are_found_with_and_without_noise(name):
    truth, exact = synthetic.SYSTEMS[name].equations, synthetic.trajectories(name)
    model = SparseDynamics(list(truth), degree=3).fit(*zip(*exact, strict=True))
    assert_equations(model.equations, truth, 1e-3)
    noisy = synthetic.with_noise(exact, 0.05, np.random.default_rng(0))
    model = SparseDynamics(list(truth)).fit(*zip(*noisy, strict=True))
    assert_equations(model.equations, truth, 0.05)
    assert model.probability_[model.coefficients_ != 0].min() > 0.9
    assert model.probability_[model.coefficients_ == 0].mean() < 0.1


def test_noise_alone_has_no_equation():
    walk = np.random.default_rng(0).normal(size=(1000, 2)).cumsum(axis=0)
    assert SparseDynamics("xy").fit(np.arange(1000), walk).equations == {"x": {}, "y": {}}


def test_a_system_that_noise_drives_keeps_its_damping():
    rng, state = np.random.default_rng(0), np.zeros((20_000, 2))
    step = linalg.expm(0.1 * np.array([[-0.5, 1], [-1, -0.5]]))
    for row, kick in enumerate(rng.normal(size=(len(state) - 1, 2)) @ [[1, 0.5], [0, 1]]):
        state[row + 1] = step @ state[row] + kick
    found = SparseDynamics("xy").fit(0.1 * np.arange(len(state)), state).equations
    assert_equations(found, {"x": {"x": -0.5, "y": 1}, "y": {"x": -1, "y": -0.5}}, 0.2)


def test_units_and_gaps_change_nothing():
    rng = np.random.default_rng(1)
    ((times, values),) = synthetic.with_noise(synthetic.trajectories("lotka-volterra"), 0.02, rng)
    values[(rng.random(len(times)) < 0.4) | ((times > 30) & (times < 35)), 0] = np.nan
    found = SparseDynamics("xy").fit(1e3 * times + 1e9, values * [1e6, 1e-4]).equations
    truth = {"x": {"x": 1e-3, "x*y": -1.0}, "y": {"y": -1e-3, "x*y": 5e-11}}
    assert found.keys() == truth.keys()
    for name, terms in truth.items():
        assert found[name] == pytest.approx(terms, rel=0.03, abs=0)


def test_a_forced_pendulum_with_a_users_term():
    def slope(t, s):
        return [s[1], -2 * np.sin(s[0]) - 0.3 * s[1] * abs(s[1]) + 1.5 * np.cos(0.9 * t)]

    times = np.arange(0, 40, 0.02)
    path = solved(slope, [2.5, 0], times)
    x, v = (path + np.random.default_rng(2).normal(0, 0.02, path.shape)).T
    pd.DataFrame({"t": times, "x": x, "v": v, "push": np.cos(0.9 * times)}).to_csv("a.csv")
    keys = {"forcing": "push", "degree": 1, "harmonics": 1, "terms": ["v*abs(v)", "exp(-t)"]}
    run = hpc.run({"job": "dynamics.discover", "data": "a.csv", **keys}, "a", quiet=True)
    truth = {"x": {"v": 1}, "v": {"push": 1.5, "sin(x)": -2, "v*abs(v)": -0.3}}
    assert_equations(run.summary["equations"], truth, 0.02)
    np.testing.assert_allclose(run.result()["simulated"][:300], path[:300], atol=0.3)


def test_the_bundled_case_and_the_docs():
    run = hpc.run("biosphere", "a", quiet=True)
    assert_equations(run.summary["equations"], synthetic.SYSTEMS["biosphere"].equations, 0.05)
    assert run.summary["test"]["explained"]["y"] > 0.9 > run.summary["test"]["linear"]["y"]
    assert {path.name for path in Path("a").glob("*.png")} == {"phase_portrait.png", "terms.png"}
    path = SparseDynamics.load("a/model.h5").simulate([0.05, 0], np.linspace(0, 100, 1001))
    assert np.isfinite(path[:3]).all()
    assert np.isnan(path[10:]).all()

    Path("a/synthetic.csv").rename("series.csv")
    case = tomllib.loads(blocks("dynamics.md", "toml")[1])
    with pytest.raises(InputError, match="occurs twice"):
        hpc.run(case, "b", quiet=True)
    again = hpc.run(case | {"trajectory": "record"}, "b", quiet=True, figures=False)
    assert_equations(again.summary["equations"], run.summary["equations"], 1e-6)


def test_a_pca_result_is_an_input():
    times, x = 0.05 * np.arange(400), np.linspace(0, 2 * np.pi, 32, endpoint=False)
    wave = np.cos(x - 2 * times[:, None])
    xarray.Dataset({"u": (("time", "x"), wave)}, {"time": times, "x": x}).to_netcdf(
        "wave.nc", engine="h5netcdf"
    )
    pca = {"job": "modes.pca", "data": "wave.nc", "variable": "u", "rank": 2, "remove": "nothing"}
    hpc.run(pca, "pca", ranks=1, quiet=True, figures=False)
    case = {"job": "dynamics.discover", "data": "pca", "degree": 1}
    found = hpc.run(case, "a", quiet=True, figures=False).summary["equations"]
    assert [list(terms) for terms in found.values()] == [["PC2"], ["PC1"]]
    assert found["PC1"]["PC2"] * found["PC2"]["PC1"] == pytest.approx(-4, rel=1e-3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"degree": 10, "harmonics": 20, "terms": [f"x^{n}.5" for n in range(200)]},
            "the limit is",
        ),
        ({"degree": 5}, "too few"),
        ({"terms": ["__import__('os')"]}, "The term"),
        ({"terms": ["log(x)"]}, "log(x) is not always finite"),
        ({"terms": ["x*y"]}, "twice"),
    ],
)
def test_bad_input_is_refused(keys, message):
    times = np.arange(30.0)
    pd.DataFrame({"t": times, "x": np.sin(times), "y": np.cos(times / 3)}).to_csv("a.csv")
    with pytest.raises(InputError, match=re.escape(message)):
        hpc.run({"job": "dynamics.discover", "data": "a.csv", **keys}, "a", quiet=True)
    assert not Path("a/case.toml").exists()

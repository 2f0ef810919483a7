import copy
import pickle

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import rhocalc

CHATTY = """
weight w[j, i] = 1; weight gain = 1; weight named[i] = 1; param r = 1;
observe x[i in [1, 2 ^ 40]] = w[0, 1] + gain + named["é"];
observe y[i in [1, "a"]] = 1;
new a, say(`rho:io:stdout`) in { for (_ <= a) { say!("θ") } | 2 of a!() }
"""


def stored(data, folder):
    data.to_netcdf(folder / "data.nc", engine="scipy")
    return xr.load_dataset(folder / "data.nc", engine="scipy")


@pytest.mark.parametrize("text", [CHATTY, "Nil"], ids=["chatty", "empty"])
@pytest.mark.parametrize("settings", [{}, {"keep": False, "runs": 2, "average_from": 1}])
def test_a_run_survives(tmp_path, text, settings):
    data = rhocalc.parse(text).run(50, points=3, rng=1, events=True, weights=True, **settings)
    back = stored(data, tmp_path)
    assert set(back.variables) == set(data.variables)
    for name in data:
        np.testing.assert_array_equal(back[name], data[name])
    assert back.attrs["output"].splitlines() == data.attrs["output"]


@pytest.mark.parametrize("until", [0, 5])
@pytest.mark.parametrize("key", ["syn", "default"])
def test_the_events_of_chosen_keys_survive(tmp_path, until, key):
    data = rhocalc.load("plastic_pair").run(until, points=1, rng=1, events=[key])
    assert stored(data, tmp_path).sizes["event"] == data.attrs[f"fired({key})"]


def test_the_default_engine_stores_greek_names(tmp_path):
    data = rhocalc.parse(f"key φ = leak(@1) {{ rate 1; }} default {{ rate 1; }} observe θ = 2; {CHATTY}").run(
        50, rng=2**70, events=True, weights=True
    )
    data.to_netcdf(tmp_path / "data.nc")
    back = xr.load_dataset(tmp_path / "data.nc")
    assert (back.θ == 2).all() and back.attrs["fired(φ)"] == 0 and back.attrs["output"] == "θ\nθ"


def test_output_is_a_list_of_lines():
    output = rhocalc.parse(CHATTY).run(50, rng=1).attrs["output"]
    for lines in (output, copy.deepcopy(output), pickle.loads(pickle.dumps(output))):
        assert lines == ["θ", "θ"] == list(lines) and (len(lines), lines[1]) == (2, "θ")


@pytest.mark.parametrize("seed", [7, 3_000_000_000, 2**70 + 1])
def test_a_stored_seed_reproduces_the_run(tmp_path, seed):
    model = rhocalc.load("plastic_pair")
    back = stored(data := model.run(4, rng=seed), tmp_path)
    assert int(back.seed) == seed and model.run(4, rng=back.seed).equals(data)


def test_a_stored_sweep_can_be_plotted(tmp_path):
    grid = {"eta": np.array([0.1, 0.2]), "w_max": [2, 10**10]}
    settings = {"points": np.int32(3), "runs": np.int64(2), "jobs": np.int64(1), "rng": np.uint8(1)}
    data = rhocalc.load("plastic_pair").sweep(grid, np.int64(2), **settings, store=tmp_path / "points")
    back = stored(data, tmp_path)
    xr.testing.assert_equal(back, data)
    assert rhocalc.plot(back, "sweep", Figure().subplots()).get_xlabel() == "eta"

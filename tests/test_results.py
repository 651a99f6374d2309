import json
from dataclasses import replace

import jax
import numpy as np
import pandas
import pytest
from pyarrow import parquet

import jaxsim
from jaxsim.report.batches import plot_tracks
from jaxsim.report.files import POSE, TRACK, save_flights

ABOUT = {"scenario": 'seconds = 2\n# a, "b" \\', "seed": 7, "aircraft": "mine, too\n0,Title=x"}
HEIGHT = "position/h-sl-ft"


@pytest.fixture(scope="module")
def flights(trainer):
    start = trainer.trim({"ic/h-sl-ft": 40.0, "ic/vc-kts": 90.0})

    def fly(dive):
        params = {"point-mass/flight-path-rad": dive}
        return jaxsim.simulate(
            trainer, start, seconds=2, params=params, record=[*TRACK, *POSE], every=60
        )

    return jax.jit(jax.vmap(fly))(np.array([0.0, -0.25, 0.1]))


def test_pandas_and_xarray(flights):
    table, data = flights.to_pandas(), flights.to_xarray()
    assert (
        table.loc[(2, 1.5), HEIGHT]
        == data[HEIGHT].sel(aircraft=2, time=1.5)
        == flights[HEIGHT][2, 2]
    )
    assert table.loc[1, "status"].tolist() == ["FLYING", "FLYING", "GROUND", "GROUND"]
    assert data["status"].values.tolist() == [0, jaxsim.Status.GROUND, 0]
    one = jax.tree.map(lambda x: x[0], flights)
    assert (one.to_xarray()[HEIGHT].dims, len(one.to_pandas())) == (("time",), 4)


@pytest.mark.parametrize("kind", ["csv", "parquet", "npz"])
def test_a_file_gives_back_the_numbers_and_where_they_came_from(flights, kind, tmp_path):
    save_flights(path := tmp_path / f"run.{kind}", [flights, flights], **ABOUT)
    if kind == "npz":
        table = np.load(path)
        about = str(table["provenance"])
    else:
        table = getattr(pandas, f"read_{kind}")(path)
        about = (
            table["provenance"][0]
            if kind == "csv"
            else parquet.read_schema(path).metadata[b"jaxsim"]
        )
        assert table["aircraft"].tolist() == np.repeat(np.arange(6), 4).tolist()
    np.testing.assert_array_equal(np.float32(table[HEIGHT]).reshape(2, 3, 4)[1], flights[HEIGHT])
    assert json.loads(about) == ABOUT | {"format": 1, "version": "0.1.0"}


def test_a_replay_has_each_aircraft_until_it_stops(flights, tmp_path):
    save_flights(path := tmp_path / "run.acmi", flights, **ABOUT)
    lines = path.read_text().splitlines()
    assert "".join(line[0] for line in lines[5:]) == "#123#123#1-3#13"
    assert lines[6].endswith(r"Name=mine\, too 0\,Title=x")
    metres = float(lines[-1].split("|")[2])
    assert metres == pytest.approx(0.3048 * float(flights[HEIGHT][2, -1]), abs=1e-3)
    with pytest.raises(jaxsim.ModelError, match="needs these properties to be recorded"):
        save_flights(path, replace(flights, records={}))
    plot_tracks(tmp_path / "tracks.svg", flights)
    assert "<svg" in (tmp_path / "tracks.svg").read_text()

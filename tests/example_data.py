"""Writes the made-up files of docs/examples.md: python -m tests.example_data"""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter

FOLDER = Path(__file__).parent.parent / "fixtures" / "examples"


def persistent(random, memory, *shape):
    """AR(1) along the first axis, with variance 1."""
    return lfilter([(1 - memory**2) ** 0.5], [1, -memory], random.normal(size=shape), axis=0)


def tickers(random):
    """Three sectors and an index. Two pairs are cointegrated, and TECH2 leaves TECH1 at the end."""
    days = pd.bdate_range("2022-01-03", "2024-06-28", name="Date")

    def walk(size):
        return random.normal(0, size, len(days)).cumsum()

    logs = {"INDEX": walk(0.01)}
    for sector in ("BANK", "OIL", "TECH"):
        shared = logs["INDEX"] + walk(0.012)
        logs |= {f"{sector}{at}": shared + walk(0.008) for at in range(1, 5)}
    logs["OIL1"] = 0.6 * logs["OIL2"] + 0.4 * logs["OIL3"] + walk(0.004)
    for sector in ("BANK", "TECH"):
        logs[f"{sector}2"] = logs[f"{sector}1"] + 0.012 * persistent(random, 0.75, len(days))
    logs["TECH2"][-80:] += np.linspace(0, 0.2, 80)
    (FOLDER / "tickers").mkdir(parents=True, exist_ok=True)
    for name, own in logs.items():
        closes = pd.Series(50 * np.exp(own), days, name="Close")
        closes.round(2).to_csv(FOLDER / "tickers" / f"{name}.csv")


def field(random):
    """Seasons, ice in the north, two far pairs of patches, and a cell that leads by 4 months."""
    months = pd.date_range("2001-01", periods=240, freq="MS")
    lat, lon = np.arange(-40, 81, 20), np.arange(140, 281, 20)
    own = 0.4 * persistent(random, 0.4, 240, len(lat), len(lon))
    seesaw, twins, lead = persistent(random, 0.5, 244, 3).T
    own[:, 2, :2] += seesaw[4:, None]
    own[:, 2, 6:] -= seesaw[4:, None]
    own[:, 0, 1:3] += twins[4:, None]
    own[:, 4, 4:6] += twins[4:, None]
    own[:, 3, 1] += lead[4:]
    own[:, 1, 5] += lead[:-4]
    season = np.cos(2 * np.pi * (months.month.to_numpy() - 8) / 12)[:, None]
    climate = 29 - 33 * (lat / 80) ** 2 + season * np.where(lat < 0, -3, 3)
    sst = np.maximum(climate[:, :, None] + own, -1.8).round(2).astype(np.float32)
    coordinates = {"time": months, "lat": lat.astype(float), "lon": lon.astype(float)}
    xr.DataArray(sst, coordinates, name="sst").to_netcdf(FOLDER / "sst.nc", engine="scipy")


def brain(random):
    """PCC follows two unrelated regions. All regions carry two confounds."""
    names = ["PCC", "Angular", "Frontal", "Insula", "Thalamus", "Caudate", "Putamen", "Amygdala"]
    regions, confounds = persistent(random, 0.4, 300, 8), persistent(random, 0.8, 300, 2)
    regions[:, 0] = 0.5 * regions[:, 0] + 0.7 * (regions[:, 1] + regions[:, 2])
    regions += confounds @ random.uniform(0.5, 1.5, (2, 8))
    table = pd.DataFrame(np.c_[confounds, regions], columns=["WM", "Vent", *names])
    table.round(2).to_csv(FOLDER / "brain.csv", index=False)


def genes(random):
    """Probes 1 to 5 and 6 to 10 are modules. The samples come in two batches."""
    values = random.normal(size=(120, 40))
    values[:10] = 0.4 * values[:10] + random.normal(size=(2, 40)).repeat(5, axis=0)
    values += 8 + random.normal(size=(120, 1)) * random.choice([-1, 1], 40)
    probes = pd.Index([f"p{at}_at" for at in range(1, 121)], name="ID_REF")
    table = pd.DataFrame(values, probes, [f"GSM{at}" for at in range(101, 141)])
    text = table.round(2).to_csv(sep="\t")
    (FOLDER / "series_matrix.txt").write_text(
        f'!Series_title\t"Made up"\n!series_matrix_table_begin\n{text}!series_matrix_table_end\n'
    )


def house(random):
    """Three pairs of like sensors, at uneven times. T_attic drifts from 17 March on."""
    times = pd.date_range("2024-03-01", "2024-03-20 23:50", freq="10min", name="time")
    inside, roof, damp = persistent(random, 0.97, len(times), 3).T
    table = pd.DataFrame(
        {
            "T_kitchen": 21 + inside,
            "T_hall": 19 + 0.8 * inside,
            "T_attic": 14 + 2 * roof,
            "T_roof": 9 + 3 * roof,
            "RH_bath": 55 + 4 * damp,
            "RH_laundry": 48 + 3 * damp,
        },
        times,
    )
    table += random.normal(0, 0.2, table.shape)
    table["T_attic"] += (
        ((times - pd.Timestamp("2024-03-17")) / pd.Timedelta("2D")).to_numpy().clip(0)
    )
    table[random.random(len(times)) < 0.4].round(1).to_csv(FOLDER / "house.csv")


if __name__ == "__main__":
    for seed, write in enumerate([tickers, field, brain, genes, house]):
        write(np.random.default_rng(seed))

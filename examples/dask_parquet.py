"""Fits NystroemRidge to a folder of Parquet files on a local Dask cluster."""

import argparse
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

from kernridge import NystroemRidge


def write_sample(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for part in range(8):
        frame = pd.DataFrame(rng.uniform(-2, 2, (25_000, 3)), columns=["a", "b", "c"])
        frame["y"] = np.sin(frame.a * frame.b) + frame.c + 0.1 * rng.normal(size=len(frame))
        frame.to_parquet(folder / f"part-{part}.parquet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="of Parquet files; by default, simulated ones")
    parser.add_argument("--target", default="y", help="the column to predict from all the others")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None),
    ):
        if arguments.folder is None:
            write_sample(Path(scratch))
        frame = dd.read_parquet(arguments.folder or scratch)
        if arguments.target not in frame.columns:
            parser.error(f"--target must be one of {list(frame.columns)}")
        X, y = frame.drop(columns=arguments.target), frame[arguments.target]
        model = NystroemRidge(n_centers=300, length_scale=X.std().compute(), random_state=0).fit(
            X, y
        )
        print(f"{len(model.centers_)} centres, alpha {model.alpha_:.2g}")
        print(f"training R2 {model.score(X, y):.4f}")


if __name__ == "__main__":
    main()

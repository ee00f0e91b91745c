"""NumPy's arrays: their reductions, and .npz files of them."""

import zipfile
from collections.abc import Container
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright._errors import Refusal
from shardwright._files import written_whole

Array = NDArray[Any]
Arrays = dict[str, Array]

REDUCTIONS: dict[str, np.ufunc] = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def read_arrays(path: Path, names: Container[str]) -> Arrays:
    with path.open("rb") as file:
        try:
            return {
                name: archive[name] for archive in [np.lib.npyio.NpzFile(file)] for name in archive if name in names
            }
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise Refusal(f"{path} is not an .npz file of arrays, as numpy.savez writes: {error}") from error


def write_arrays(path: Path, arrays: Arrays) -> None:
    # Not by numpy.savez, which takes a tensor called "file" for its own argument.
    with written_whole(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                plain = array if array.dtype.isbuiltin != 2 else array.view((np.void, array.itemsize))
                np.lib.format.write_array(entry, plain, allow_pickle=False)  # type: ignore[no-untyped-call]

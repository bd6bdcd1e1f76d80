import io

import numpy as np
import pandas as pd
import pytest

from graphclust import InputError
from graphclust.io.dataset import read_dataset
from graphclust.io.read_options import ColumnRoles, ReadOptions

FRAME = pd.DataFrame({"x": [0.5, 1.5, 2.5, 9.5]})


@pytest.mark.parametrize("index", [pd.RangeIndex(100, 108, 2), pd.RangeIndex(4, name="customer_id")])
def test_read_parquet_restores_range_index(read_file, index):
    points = read_file(FRAME.set_axis(index).to_parquet(), "a.parquet").data
    assert (points.keys.as_list, points.values.shape) == (list(map(str, index)), (4, 1))


def test_read_parquet_reads_partitioned_directory(tmp_path):
    FRAME.assign(id=list("abcd"), site=list("nnss")).to_parquet(tmp_path, partition_cols=["site"])
    (tmp_path / "_SUCCESS").touch()
    dataset = read_dataset(tmp_path, ReadOptions(), ColumnRoles())
    assert dataset.get_text("site").to_dict() == dict(zip("abcd", "nnss", strict=True))
    FRAME.to_parquet(tmp_path / "other.parquet")
    with pytest.raises(InputError, match="different columns"):
        read_dataset(tmp_path, ReadOptions(), ColumnRoles())


def test_read_dataset_foreign_binary_file_names_cause(read_file):
    np.savez(stream := io.BytesIO(), x=np.ones(2))
    with pytest.raises(InputError, match=r"a\.npz is not a sparse matrix that scipy.sparse.save_npz wrote\."):
        read_file(stream.getvalue(), "a.npz")
    with pytest.raises(InputError, match="binary file"):
        read_file(b"\x89HDF\r\n\x1a\n" + bytes(range(256)), "cells.loom")

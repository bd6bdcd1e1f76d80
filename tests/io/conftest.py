import pytest

from graphclust.io.dataset import read_dataset
from graphclust.io.read_options import ColumnRoles, ReadOptions


@pytest.fixture
def read_file(tmp_path):
    """Write a file, and read it as a command would."""

    def read_file(content, name="data.csv", options=None, **roles):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dataset(tmp_path / name, ReadOptions(**(options or {})), ColumnRoles(**roles))

    return read_file

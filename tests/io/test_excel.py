import io

import openpyxl
import pyarrow as pa
import pytest

from graphclust import InputError, LimitError
from graphclust.io.export import write_table


@pytest.mark.parametrize(
    ("dimension", "key", "expected"), [("row", 3, [[1, 2], [5, 6]]), ("column", "C", [[1], [3], [5]])]
)
def test_read_workbook_hidden_cells_need_option(read_file, dimension, key, expected):
    workbook = openpyxl.Workbook()
    for row in (["id", "x", "y"], ["a", 1, 2], ["b", 3, 4], ["c", 5, 6]):
        workbook.active.append(row)
    workbook.active.row_dimensions[9].hidden = True  # empty, so irrelevant
    getattr(workbook.active, f"{dimension}_dimensions")[key].hidden = True
    workbook.save(stream := io.BytesIO())
    with pytest.raises(InputError, match=f"cells: '{dimension} {key}'. Pass --hidden"):
        read_file(stream.getvalue(), "a.xlsx")
    assert read_file(stream.getvalue(), "a.xlsx", {"hidden": False}).data.values.tolist() == expected
    assert read_file(stream.getvalue(), "a.xlsx", {"hidden": True}).data.values.shape == (3, 2)


def test_write_workbook_keeps_long_ids_and_rejects_long_text(tmp_path):
    write_table(pa.table({"id": [2**53 + 1, 7], "x": [float("inf"), None]}), path := tmp_path / "a.xlsx")
    assert list(openpyxl.load_workbook(path).active.values)[1:] == [("9007199254740993", "inf"), (7, None)]
    with pytest.raises(LimitError, match="'text' has a text of 40,000"):
        write_table(pa.table({"text": ["x" * 40_000]}), path)

import csv
import datetime
import gzip
import io
import random

import numpy as np
import openpyxl
import pandas as pd
import pytest

from graphclust import InputError
from graphclust.io.formats import read_table
from graphclust.io.read_options import ReadOptions

CLEAN = "id,x,y\n007,1.5,-2\n08,1200.25,4\nc d,3,0.5\n"
IDS, VALUES = ["007", "08", "c d"], [[1.5, -2], [1200.25, 4], [3, 0.5]]
SEMICOLONS = CLEAN.replace(",", ";")


DIALECTS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "thousands spaces": CLEAN.replace("1200", "1\u00a0200"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "wide digits": CLEAN.replace("1.5", "\uff11\uff0e\uff15"),
    "exponent": CLEAN.replace("1.5", "15E-1"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r", 1).replace("4\n", "4\r\n"),
    "title": "Survey, spring 2024\n\n" + CLEAN,
    "padded title": "Survey;;\n;;\n" + SEMICOLONS.replace(".", ","),
    "details": "Exported,2024-01-01\nRows,3\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "comment": "# made by a, b, c and d\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "empty rows": CLEAN.replace("4\n", "4\n\n  \n,,\n") + "\n\n",
    "offset": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " , "),
    "capitals": CLEAN.replace("id,x,y", "ID,X,Y"),
    "total": CLEAN + "Total,1204.75,2.5\n",
}


@pytest.mark.parametrize("text", DIALECTS.values(), ids=DIALECTS)
def test_read_dataset_csv_dialects_give_same_points(read_file, text):
    points = read_file(text).data
    assert (points.keys.as_list, points.values.tolist()) == (IDS, VALUES)


@pytest.mark.parametrize(
    "text",
    [
        "x;y\n1,5;2,5\n3,5;4,5\n",
        "1,5;2,5\n3,5;4,5\n",
        "1.5 2.5\n  3.5   4.5\n",
        "1,5 2,5\n3,5 4,5\n",
        ",0,1\n7,1.5,2.5\n9,3.5,4.5",
    ],
)
def test_read_dataset_numbers_without_ids_are_parsed(read_file, text):
    assert read_file(text).data.values.tolist() == [[1.5, 2.5], [3.5, 4.5]]


def test_read_table_round_trips_csv_writer(tmp_path):
    rng = random.Random(0)
    for trial in range(25):
        names = [f"n{''.join(rng.choices('a é,;|' + chr(9) + chr(10) + chr(34), k=4))}{i}" for i in range(12)]
        values = [rng.uniform(-1e4, 1e4) for _ in names]
        text = io.StringIO()
        writer = csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
        writer.writerows([("id", "value"), *zip(names, values, strict=True)])
        (path := tmp_path / f"{trial}.csv").write_bytes(text.getvalue().encode())
        table = read_table(path, ReadOptions())
        assert (table.get_text("id").tolist(), table.get_numbers("value").tolist()) == (names, values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\n" + CLEAN.replace("\n08", "\n\n08").replace(",4", ",oops"), "row 6, column 'y': 'oops'"),
        (CLEAN.replace(",4", ","), "row 3, column 'y': the cell is empty"),
        (CLEAN.replace(",4", ""), "row 3, column 'y': the cell is empty"),
        (CLEAN.replace(",4", ",inf"), "row 3, column 'y': 'inf'"),
        (CLEAN.replace(",4", ",4,5"), "row 3: there are more cells"),
        ("x,y\n" + "1.5,2\n" * 300 + "1,2,3,4,5\n", "row 302: there are more cells"),
        ("id,x,y\na,1 kg,2\nb,2 kg,3\n", "row 2, column 'x': '1 kg'"),
        ('id,x\n"a,1\nb,2\n', "row 2: a quote opens"),
        ("id;x\na;1,234\nb;5\n", "row 2, column 'x'.*--decimal"),
        ("id;x\na;950\nb;1.234\n", "row 3, column 'x'.*--decimal"),
        ("x\n1,5\n2,5\n", "--delimiter"),
        ("0,1\n1.5,2.5\n3.5,4.5\n", "--header"),
        ("country,2019,2020\na,1.5,2\nb,3,4\n", "--header"),
        ("1.5,oops\n2.5,3\n4.5,5\n", "row 1"),
        ("1.5,\n2.5,3\n4.5,5\n", "row 1, column 'column 2'"),
        ("", "empty"),
        ("id,x\n", "no rows"),
        (CLEAN.replace("c d", "é").encode("cp1252"), "--encoding"),
    ],
)
def test_read_dataset_invalid_file_names_cause(read_file, text, message):
    with pytest.raises(InputError, match=message):
        read_file(text)


def test_read_options_resolve_ambiguity(read_file):
    assert read_file("id;x\na;1,234\nb;5\n", options={"decimal": ","}).data.values.tolist() == [[1.234], [5]]
    assert read_file("id;x\na;1,234\nb;5\n", options={"decimal": "."}).data.values.tolist() == [[1234], [5]]
    assert read_file("x\n1,5\n2,5\n", options={"delimiter": ";"}).data.values.tolist() == [[1.5], [2.5]]
    assert read_file("0,1\n1.5,2.5\n", options={"header": True}).data.values.tolist() == [[1.5, 2.5]]
    assert read_file("a,b,c\n" + CLEAN, options={"skip": 1}).data.values.tolist() == VALUES
    assert read_file(CLEAN.encode("utf-16"), options={"encoding": "utf-16"}).data.keys.as_list == IDS


def test_remove_footer_keeps_row_named_total(read_file):
    assert read_file(CLEAN + "Total,7,8\n").data.keys.as_list == [*IDS, "Total"]
    assert read_file("rating,year,x\ngood,2024,1.5\npoor,2024,3\naverage,2024,9\n").data.n_nodes == 3


def test_detect_table_header_may_share_word_with_column(read_file):
    text = "person,smoker\nAnn,smoker\nBo,never\nCy,never\n"
    assert read_file(text, input_types=("graph", "points", "table")).data.index.tolist() == ["Ann", "Bo", "Cy"]
    assert read_file("ann,bo\nbo,cy\n", kind="edges").data.n_edges == 2


def test_open_bytes_decompresses_and_detects_truncation(read_file):
    assert read_file(gzip.compress(CLEAN.encode()), "a[1].CSV.gz").data.values.tolist() == VALUES
    with pytest.raises(InputError, match="truncated"):
        read_file(gzip.compress(CLEAN.encode())[:-9], "data.csv.gz")


def build_workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def write_bytes_with(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def test_read_workbook_keeps_formats_and_names_bad_cell(read_file):
    day = datetime.datetime(2024, 3, 1)
    rows = [["Survey"], [], [None, "id", "x", "y", "day"], [None, 7, 1.234, "2,5", day], [], [None, "08", 3, 4, day]]
    book = build_workbook(Notes=[["Read me"]], Data=rows)
    book["Data"]["B4"].number_format = "000"
    dataset = read_file(write_bytes_with(book.save), "data.xlsx")
    assert (dataset.data.keys.as_list, dataset.data.values.tolist()) == (["007", "08"], [[1.234, 2.5], [3, 4]])
    assert dataset.get_text("DAY").tolist() == ["2024-03-01"] * 2
    book["Data"]["C6"] = "#DIV/0!"
    with pytest.raises(InputError, match="sheet 'Data', row 6, column 'x'"):
        read_file(write_bytes_with(book.save), "data.xlsx")


def test_read_workbook_several_sheets_need_option(read_file):
    content = write_bytes_with(build_workbook(A=[["x", "y"], [1, 2]], B=[["x", "y"], [3, 4]]).save)
    with pytest.raises(InputError, match="--sheet"):
        read_file(content, "data.xlsx")
    assert read_file(content, "data.xlsx", {"sheet": "b"}).data.values.tolist() == [[3, 4]]


def test_read_dataset_binary_formats_and_vectors_give_same_points(read_file):
    frame = pd.DataFrame(VALUES, pd.Index(IDS), ["x", "y"])
    embedded = pd.DataFrame({"id": IDS, "embedding": VALUES, "year": [2001, 2005, 2001]})
    for content, name in [
        (write_bytes_with(frame.to_parquet), "a.parquet"),
        (gzip.compress(write_bytes_with(embedded.to_parquet)), "a.parquet.gz"),
        (embedded.to_csv(index=False), "a.csv"),
    ]:
        points = read_file(content, name).data
        assert (points.keys.as_list, points.values.tolist()) == (IDS, VALUES)
    for dtype in (">f8", "<f4"):
        assert (
            read_file(
                write_bytes_with(lambda s, t=dtype: np.save(s, np.array(VALUES, t))), "a.npy"
            ).data.values.tolist()
            == VALUES
        )
    with pytest.raises(InputError, match="row 2, column 'embedding'"):
        read_file('id,embedding\na,"[1, x]"\nb,"[1, 2]"\n')


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.npy", "a.npz", "a.graphml", "a.gml", "a.pickle"])
def test_read_dataset_wrong_format_raises(read_file, name):
    with pytest.raises(InputError):
        read_file(CLEAN, name)


def test_read_npy_object_array_raises(read_file):
    with pytest.raises(InputError, match="numbers or text"):
        read_file(write_bytes_with(lambda stream: np.save(stream, np.array([{}, {}]))), "a.npy")


STAFF = "no;name;age;score\n01;Ann;31;7,5\n02;Bo;58;6\n03;Cy;44;7,6\n"
FOOTERS = {
    "a rounded mean": "Average;;44;7\n",
    "a stale mean, set apart": "\nAverage;;40;9,1\n",
    "a total and a mean": "Total;;133;21,1\nMean;;44,3;7,03\n",
    "a count beside a mean": ";;;\nTotal;3;44,3;\n",
    "a footnote": "* joins in May;;;\n",
    "a total and a source": "Total;;133;21,1\n\n* from the payroll;;;\n",
    "a remark": "\nAsk Ann about the rest;;;\n",
}


@pytest.mark.parametrize("footer", FOOTERS.values(), ids=FOOTERS)
def test_remove_footer_drops_totals_and_footnotes(read_file, footer):
    dataset = read_file(STAFF + footer, input_types=("table", "points"))
    assert dataset.data.index.tolist() == ["01", "02", "03"]
    assert any("was skipped" in note for note in dataset.notes)


@pytest.mark.parametrize("last", ["Di Lee,,", "\nDi Lee,,", "\nTotal,7,8", "Mean,7,8"])
def test_remove_footer_keeps_possible_data(read_file, last):
    assert len(read_file(f"name,x,y\nAnn,1,2\nBo,3,4.5\n{last}\n", input_types=("table", "points")).data) == 3


def test_parse_numbers_accepts_percent_and_currency(read_file):
    text = "id;share;pay;fee\na;91%;1.250,50 €;$3\nb;7,5 %;-40 €;-$1\nc;;n/a;$ 2\n"
    np.testing.assert_array_equal(
        read_file(text, input_types=("table", "points")).data,
        [[0.91, 1250.5, 3], [0.075, -40, -1], [np.nan, np.nan, 2]],
    )


@pytest.mark.parametrize("cells", [("5%", "7"), ("$5", "€7"), ("7", "5%")])
def test_parse_numbers_mixed_units_raise(read_file, cells):
    with pytest.raises(InputError, match="column 'x'"):
        read_file("id,x\na,{}\nb,{}\n".format(*cells))


@pytest.mark.parametrize(
    "days",
    [
        ("2020-03-01", "2020-03-11"),
        ("2020/03/01", "2020/03/11"),
        ("1.3.2020", "11.03.2020"),
        ("05/03/2020", "15/03/2020"),
        ("3/5/2020", "3/15/2020"),
        ("1 Mar 2020", "11 Mar 2020"),
    ],
)
def test_parse_dates_accepts_common_formats(read_file, days):
    text = "id,start,age,notes\na,{},30,late\nb,{},41,\nc,,52,vegan\n".format(*days)
    table = read_file(text, input_types=("table", "points")).data
    assert list(table) == ["start", "age"]
    assert (table["start"]["b"] - table["start"]["a"]).days == 10
    assert table["start"].isna().tolist() == [False, False, True]


def test_parse_dates_ambiguous_order_raises_only_if_used(read_file):
    text = "id,start,age\na,1/1/2020,30.5\nb,1/2/2020,41\n"
    with pytest.raises(InputError, match=r"row 3, column 'start'.*day or the month first"):
        read_file(text, input_types=("table", "points"))
    assert read_file(text).used_columns == ("age",)


@pytest.mark.parametrize("text", [f"```\n{CLEAN}```\n", CLEAN.replace("y\n", "y\n,-,-\n")])
def test_detect_table_skips_code_fence_and_dashes(read_file, text):
    assert read_file(text, input_types=("table", "points")).data.index.tolist() == IDS


def test_read_graph_file_needs_no_final_newline(read_file):
    assert read_file("DL n=3\nformat = edgelist1\ndata:\n1 2\n2 3", "a.dl").data.n_edges == 2


def test_read_dataset_note_abbreviates_unnamed_columns(read_file):
    assert "using all 30 columns" in read_file("\n".join(",".join([f"{i}.5"] * 30) for i in range(3))).notes[-1]

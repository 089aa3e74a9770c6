import csv
import io
import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tutorial_lib import CourseError
from tutorial_lib.data.readers.tables import read_table
from tutorial_lib.data.readers.text import read_lines

COLUMNS = ["source", "target"]
ROWS = [["Où, ça ?", 'Say "where"'], ["007", "NA"]]
CSV = 'source,target\n"Où, ça ?","Say ""where"""\n007,NA\n'


@pytest.fixture
def read(tmp_path):
    def read(content, name="pairs.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(
            tmp_path / name, COLUMNS, options=["source_column", "target_column"], **options
        )

    return read


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace("\n", "\n\n"),
        CSV.rstrip(),
        CSV.replace('?","', '?" , "').replace('"""', '""" '),
        f"```csv\n{CSV}```\n",
        CSV.replace("\n007", "\n\ufeffsource,target\n007"),
        unicodedata.normalize("NFD", CSV),
        json.dumps([dict(zip(COLUMNS, row, strict=True)) for row in ROWS], indent=2),
        CSV + ",\n,\n",
        "My pairs\n\n" + CSV,
        CSV.replace("source,target", " Source , TARGET "),
        *(CSV.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-32", "cp1252")),
        'sep=;\nsource;target\nOù, ça ?;"Say ""where"""\n007;NA\n',
        'id\ttarget\tsource\n1\tSay "where"\tOù, ça ?\n2\tNA\t007\n',
        "".join(json.dumps(dict(zip(COLUMNS, row, strict=True))) + "\n" for row in ROWS),
    ],
)
def test_the_same_table_however_it_was_saved(content, read):
    assert read(content) == ROWS


def test_quotes_in_a_tab_separated_file_from_a_script_are_text(read):
    assert read('source\ttarget\n"Oui\t"Yes\n"Non", dit-il\tNo"\n') == [
        ['"Oui', '"Yes'],
        ['"Non", dit-il', 'No"'],
    ]


cells = st.text('ab é,;"\n語', min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.lists(cells, min_size=2, max_size=2), min_size=1), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_comes_back(tmp_path_factory, rows, delimiter):
    text, file = io.StringIO(), tmp_path_factory.getbasetemp() / "written.csv"
    csv.writer(text, delimiter=delimiter).writerows([COLUMNS, *rows])
    file.write_bytes(text.getvalue().encode())
    assert read_table(file, COLUMNS) == rows


@pytest.mark.parametrize("delimiter", "\t,;|")
def test_columns_of_a_table_without_a_header_go_by_number(delimiter, tmp_path):
    (file := tmp_path / "a.txt").write_text("1_2_x\nb c_a_y".replace("_", delimiter), "utf-8")
    assert read_table(file, ["2", "1"]) == [["2", "1"], ["a", "b c"]]
    with pytest.raises(CourseError, match="same 4 or more cells"):
        read_table(file, ["4"])


def test_a_cell_may_hold_a_whole_article(read):
    assert read(f"source,target\n{'a' * 200_000},b") == [["a" * 200_000, "b"]]


def test_json_values_become_the_cells_that_a_spreadsheet_would_show(read):
    lines = '{"source": 1.0, "target": true}\n{"source": "\\ud83d", "target": 2}\n{"source": NaN}'
    assert read(lines) == [["1", "true"], ["\ufffd", "2"]]


def test_skipped_rows_are_reported_by_line(read, capsys):
    assert read(CSV + "seul,\n") == ROWS
    assert "Skipped 1 with an empty source or target (line 4)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: expected a header"),
        ("fr,en\na,b\n", "line 1: .*'fr,en'.*--source-column"),
        ("source,target,source\na,b,c\n", "line 1: two columns are 'source'"),
        (CSV + "un, deux,one\n", "line 4: 3 cells under 2 headings"),
        (CSV + '"ouvert,open\na,b\n', "line 4: .*quote left open"),
        (CSV.encode() + b"caf\xe9,coffee\n", "line 4: this is not valid utf-8"),
        (b"PK\x03\x04\0\0", "a zip, Excel or Word file"),
        (CSV.encode("utf-16-le"), "line 1: this is not plain text.*--encoding"),
        ('{"source": "a", "goal": "b"}\n', "line 1: .*'target', but found source, goal"),
        ('{"source": "a", "target": ["b"]}\n', "line 1: there is no text under 'target'"),
        ('[\n{"source": "a", "target": "b"},\n', "line 2: the list is never closed"),
        ('{"source": "a", "target": "b"}\n{"source\n', "line 2: expected one JSON object"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(content, message, read):
    with pytest.raises(CourseError, match=f"pairs.csv.*{message}"):
        read(content)


def test_a_named_encoding_is_obeyed(read):
    assert read("source,target\nда,yes\n".encode("koi8-r"), encoding="koi8-r") == [["да", "yes"]]
    with pytest.raises(CourseError, match="no encoding called 'klingon'"):
        read(CSV, encoding="klingon")


def test_lines_keep_their_numbers(tmp_path):
    (tmp_path / "in.txt").write_bytes("un\r\n\r\ndeux\u2028trois\r\n".encode("utf-8-sig"))
    assert read_lines(tmp_path / "in.txt") == ["un", "", "deux\u2028trois"]

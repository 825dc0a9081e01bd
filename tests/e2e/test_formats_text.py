"""Real-world variants of CSV and JSON, through `snowchute convert`."""

import gzip
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest


@pytest.mark.parametrize(
    "strings",
    [
        ["00123", "94107"],
        ["NA", "NULL", "none"],
        ["41_10_1"],
        ["0E8", "0E0"],
        ["+4917", "+4918"],
        [" spaced ", "text"],
    ],
)
def test_codes_stay_text(converter, strings):
    assert (
        converter.convert_file("a.csv", "\n".join(["code", *strings])).get_column("code") == strings
    )


def test_only_an_empty_cell_is_null(converter):
    assert converter.convert_file("a.csv", "id,code\n1,NA\n2,\n").get_column("code") == ["NA", None]


def test_numbers_keep_every_digit(converter):
    integer = 123456789012345678901234567890
    conversion = converter.convert_file("a.json", f'{{"v":12345678901234567.89,"w":{integer}}}')
    assert conversion.rows == [{"v": Decimal("12345678901234567.89"), "w": integer}]


def test_conflicting_last_row_preserves_every_original_string(converter):
    strings = ["10.50", *["10.5"] * 500_000, "11.0.1"]
    assert converter.convert_file("a.csv", "\n".join(["v", *strings])).get_column("v") == strings


def test_backslash_is_a_literal_character(converter):
    assert converter.convert_file("a.csv", "a,b,c\n1,\\,3\n").rows == [{"a": 1, "b": "\\", "c": 3}]


def test_timestamps_keep_their_offset_and_gain_no_zone(converter):
    conversion = converter.convert_file(
        "a.csv",
        "fine,zoned,plain\n"
        "2024-01-01T00:00:00.123456789Z,2024-01-01T05:30:00+05:30,2024-01-01 09:00:00\n",
    )
    assert conversion.table["fine"].cast(pa.int64()).to_pylist() == [1_704_067_200_123_456_789]
    assert conversion.get_column("zoned") == ["2024-01-01T05:30:00+05:30"]
    assert conversion.get_column("plain") == [datetime(2024, 1, 1, 9)]


def test_compressed_streams_in_one_file_all_load(converter):
    data = gzip.compress(b"id\n1\n") + gzip.compress(b"2\n")
    assert converter.convert_file("a.csv.gz", data).get_column("id") == [1, 2]


def test_row_with_the_wrong_field_count_is_invalid(converter):
    data = "a;b\n1;2\n3;4;5\n"
    assert "a.csv, line 3: the row has 3 field(s)" in converter.convert_refused_file("a.csv", data)
    conversion = converter.convert_file("a.csv", data, max_rejected=1)
    assert conversion.rows == [{"a": 1, "b": 2}]
    [rejected_row] = conversion.rejects
    assert (rejected_row["line"], rejected_row["raw"]) == (3, "3;4;5")
    assert "the header has 2" in rejected_row["reason"]


@pytest.mark.parametrize(
    "data",
    [
        "id;name\r\n1;Zoë\r\n2;Al\r\n",
        "id\tname\r1\tZoë\r2\tAl",
        "\ufeffsep=|\nid|name\n1|Zoë\n2|Al\n",
        "id, name\n1, Zoë\n2, Al\n",
        '"id","name"\n"1","Zoë"\n\n,\n"2","Al"\n\x1a',
        "id,name,\n1,Zoë,\n2,Al,\n",
        "id,name\n1,Zoë,\n2,Al,\n",
        "Customers,\n,\nID,Name\n1,Zoë\n2,Al\n",
        "Customers, all regions\n\nid;name\n1;Zoë\n2;Al\n",
        "<id>,<name>\n1,Zoë\n2,Al\n",
        "id,name\n1,Zoë\n2,Al\n".encode("utf-16"),
    ],
)
def test_dialects_produce_the_same_rows(converter, data):
    conversion = converter.convert_file("a.txt", data)
    assert [name.strip("_") for name in conversion.table.column_names] == ["id", "name"]
    assert [list(row.values()) for row in conversion.rows] == [[1, "Zoë"], [2, "Al"]]


@pytest.mark.parametrize(
    ("data", "names"),
    [
        ("id,1001,1017\na,true,false\n", ["id", "1001", "1017"]),
        ("item,2024-01-01,2024-01-02\na,1,2\n", ["item", "2024_01_01", "2024_01_02"]),
        ("Output,,\n,,\nsector,2023,2024\na,1,2\n", ["sector", "2023", "2024"]),
        ("a,a,,select\n1,2,3,4\n", ["a", "a_2", "column_3", "select"]),
    ],
)
def test_unusual_headers_produce_column_names(converter, data, names):
    conversion = converter.convert_file("a.csv", data)
    assert (conversion.table.column_names, len(conversion.rows)) == (names, 1)


@pytest.mark.parametrize(
    "data", ["1,a\n2,b\n", "2024-01-01,2024-02-01\n2024-01-02,2024-02-02\n", "17\nunknown\n"]
)
def test_first_data_row_is_not_detected_as_a_header(converter, data):
    assert "set `header`" in converter.convert_refused_file("a.csv", data)
    assert len(converter.convert_file("a.csv", data, header=False).rows) == 2


@pytest.mark.parametrize(
    ("text", "option", "option_value", "value"),
    [
        ("03/04/2024", "date_format", "%d/%m/%Y", date(2024, 4, 3)),
        ("1.234", "decimal_comma", True, 1234),
        ("1.234", "decimal_comma", False, Decimal("1.234")),
    ],
)
def test_ambiguous_values_stay_text_until_an_option_disambiguates_them(
    converter, text, option, option_value, value
):
    data = f"id;v\n1;{text}\n"
    conversion = converter.convert_file("a.csv", data)
    assert conversion.get_column("v") == [text]
    assert "column v stays text" in conversion.notes
    assert f"`{option}`" in conversion.notes
    assert converter.convert_file("a.csv", data, **{option: option_value}).get_column("v") == [
        value
    ]


def test_note_names_the_cells_that_keep_a_column_from_being_numbers(converter):
    data = "v\n1\n2\nN/A\n"
    assert "`N/A`" in converter.convert_file("a.csv", data).notes
    assert converter.convert_file("a.csv", data, null_values=["N/A"]).get_column("v") == [
        1,
        2,
        None,
    ]


def test_numbers_in_strings_stay_text_with_a_note(converter):
    conversion = converter.convert_file("a.json", '[{"v":"1.50"}]')
    assert conversion.get_column("v") == ["1.50"]
    assert "stored as text" in conversion.notes
    declared = converter.convert_file("a.json", '[{"v":"1.50"}]', **{"columns.v": "decimal(4,2)"})
    assert declared.get_column("v") == [Decimal("1.50")]


def test_other_encodings_require_the_encoding_option(converter):
    data = "name\nAl\nZoë\n".encode("cp1252")
    assert "line 3: this is not UTF-8 text; set `encoding`" in converter.convert_refused_file(
        "a.csv", data
    )
    assert converter.convert_file("a.csv", data, encoding="windows-1252").get_column("name") == [
        "Al",
        "Zoë",
    ]


def test_footer_longer_than_a_chunk_is_dropped(converter):
    data = "id\n0\n1\n" + "a note\n" * 100_000
    assert converter.convert_file("a.csv", data, skip_footer=100_000).get_column("id") == [0, 1]


def test_malformed_json_line_is_an_invalid_row_that_quotes_the_error(converter):
    data = f'{{"id":1}}\n{{"id":2,"text":"{"x" * 100}","v":Nil}}\n{{"id":3}}\n'
    conversion = converter.convert_file("a.jsonl", data, max_rejected=1)
    assert conversion.get_column("id") == [1, 3]
    assert [
        (rejected_row["line"], rejected_row["reason"][-9:]) for rejected_row in conversion.rejects
    ] == [(2, "at `Nil}`")]


@pytest.mark.parametrize(
    ("name", "data", "expected_message"),
    [
        ("a.csv", "<!DOCTYPE html>\n<html><body>Sign in</body></html>", "an HTML page"),
        ("a.json", "<html><h1>502 Bad Gateway</h1></html>", "an HTML page"),
        ("a.xls", "<table><tr><td>1</td></tr></table>", "an HTML page"),
        ("a.csv", "%PDF-1.7\n1 0 obj\n", "a PDF"),
        ("a.csv", bytes(range(256)), "binary"),
        ("a.csv", "id,name\n1,Al\n".encode("utf-16-le"), "UTF-16 that needs `encoding`"),
        ("a.csv", '{"error":"expired"}', "looks like JSON"),
        ("a.csv", '<?xml version="1.0"?><Error/>', "looks like XML"),
        ("a.parquet", "id\n1\n", "its magic bytes do not match"),
        ("a.xlsx", "", "is empty"),
        ("a.csv", 'id,text\n1,"cut sh', "never closed"),
        ("a.json", '[{"id":1},{"id"', "truncated"),
        pytest.param("a.json", '{"a":' * 300 + "1" + "}" * 300, "nested deeper", id="deep"),
        pytest.param("a.csv", ",".join(f"c{n}" for n in range(10_001)), "10000 columns", id="wide"),
    ],
)
def test_non_tabular_file_is_refused_with_its_cause(converter, name, data, expected_message):
    assert expected_message in converter.convert_refused_file(name, data)


def test_table_below_many_blank_rows_is_found(converter):
    assert converter.convert_file("a.csv", ",\n" * 500 + "a,b\n1,2\n").rows == [{"a": 1, "b": 2}]


def test_refusal_names_the_first_invalid_row_whichever_column_has_it(converter):
    data = "a,b\n1,x\n" + "y,2\n" * 1_000
    types = {"columns.a": "integer", "columns.b": "integer"}
    assert "line 2, column b" in converter.convert_refused_file("a.csv", data, **types)


@pytest.mark.slow
def test_long_field_after_its_records_uses_bounded_memory(converter):
    data = '{"rows":[' + ",".join(['{"id":1}'] * 2_000) + f'],"terms":"{"x" * 100_000}"}}'
    assert converter.measure_peak_mib("a.json", data, records="rows") < 96
    assert converter.count_staged_rows() == 2_000


@pytest.mark.parametrize("last_rows", ["1,2,3,4\n5,6,7,8", "checked,by,Al,today"])
def test_narrow_table_above_a_wider_row_is_not_skipped_as_titles(converter, last_rows):
    data = f"id,name\n1,Al\n2,Bo\n\n{last_rows}\n"
    assert "a.csv, line 5: " in converter.convert_refused_file("a.csv", data)

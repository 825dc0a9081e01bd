"""Type inference across the columns of one file, through `snowchute convert`."""

import math
from datetime import date
from decimal import Decimal

import pytest


def format_table(columns, delimiter):
    """Returns delimited text with the columns `a`, `b` and so on, each a space-separated string."""
    lines = zip(*(column.split() for column in columns), strict=True)
    header = delimiter.join(["id", *"abc"[: len(columns)]])
    quoted = (delimiter.join(["x", *(f'"{cell}"' for cell in line)]) for line in lines)
    return "\n".join([header, *quoted])


@pytest.mark.parametrize(
    ("delimiters", "columns", "expected"),
    [
        ("\t|,", ["1.500", "19,99"], ["1.500", "19,99"]),
        ("\t", ["1.500 2.500", "19,99 N/A"], ["1.500", "19,99"]),
        ("\t", ["1.500", "19,99€"], ["1.500", "19,99€"]),
        ("\t", ["1.500", "1,125"], ["1.500", "1,125"]),
        (";", ["1.500", "19,99"], [1500, Decimal("19.99")]),
        ("\t;", ["1.500", "1.019,99", "3,5"], [1500, Decimal("1019.99"), Decimal("3.5")]),
        (",;", ["1,500", "19.99"], [1500, Decimal("19.99")]),
        (",", ["1.500", "7"], [Decimal("1.5"), 7]),
        (",", ["1.500", "19.99", "38,40"], [Decimal("1.5"), Decimal("19.99"), "38,40"]),
        (",", ["100,200", "19.99"], ["100,200", Decimal("19.99")]),
        (";", ["10.100.100.100", "19,99"], ["10.100.100.100", Decimal("19.99")]),
        # Columns with conflicting separators each keep their own, and disambiguate no other.
        (";", ["52.52", "19,99", "1.500"], [Decimal("52.52"), Decimal("19.99"), "1.500"]),
        (",", ["03/29/2024", "05/02/2024"], [date(2024, 3, 29), date(2024, 5, 2)]),
        (",", ["05/02/2024", "29/03/2024"], [date(2024, 2, 5), date(2024, 3, 29)]),
        (
            ",",
            ["03/29/2024", "29/03/2024", "05/02/2024"],
            [date(2024, 3, 29), date(2024, 3, 29), "05/02/2024"],
        ),
        (",", ["4.00638E+12 4006381333931"], ["4.00638E+12"]),
    ],
)
def test_columns_share_a_decimal_separator_and_a_date_order(
    converter, delimiters, columns, expected
):
    for delimiter in delimiters:
        first_row = converter.convert_file("a.txt", format_table(columns, delimiter)).rows[0]
        assert list(first_row.values())[1:] == expected, delimiter


def test_column_that_is_not_selected_still_shows_decimal_commas(converter):
    conversion = converter.convert_file(
        "a.tsv", "quantity\tprice\n1.500\t19,99\n", select=["quantity"]
    )
    assert conversion.rows == [{"quantity": "1.500"}]


@pytest.mark.parametrize(
    ("delimiter", "strings", "expected"),
    [
        (",", "$1,200.00 ($7.25) -$3 4", ["1200", "-7.25", "-3", "4"]),
        (";", "1.234,50- 7,25 3€", ["-1234.5", "7.25", "3"]),
    ],
)
def test_accounting_notation_is_read_once_declared(converter, delimiter, strings, expected):
    data = format_table([strings], delimiter)
    inferred = converter.convert_file("a.csv", data)
    assert inferred.get_column("a") == strings.split()
    assert "declare the column as decimal" in inferred.notes
    declared = converter.convert_file("a.csv", data, **{"columns.a": "decimal(10,2)"})
    assert declared.get_column("a") == [Decimal(text) for text in expected]
    assert "column a is read in accounting notation" in declared.notes


def test_column_of_several_currencies_is_not_a_number(converter):
    refusal = converter.convert_refused_file("a.csv", "a\n$5\n€5\n", **{"columns.a": "decimal"})
    assert "several currency symbols" in refusal


def test_json_has_nan_and_infinity_as_floats(converter):
    data = '[{"v":NaN},{"v":1.5},{"v":Infinity},{"v":-Infinity},{"v":-2}]'
    first, *others = converter.convert_file("a.json", data).get_column("v")
    assert math.isnan(first)
    assert others == [1.5, math.inf, -math.inf, -2]


def test_quoted_numbers_are_numbers_only_beside_unquoted_ones(converter):
    data = '{"a":1,"b":"1","c":1.1,"d":1}\n{"a":"2","b":"2","c":"1.10","d":"007"}\n'
    assert converter.convert_file("a.jsonl", data).rows == [
        {"a": 1, "b": "1", "c": "1.1", "d": "1"},
        {"a": 2, "b": "2", "c": "1.10", "d": "007"},
    ]


def test_json_keys_in_two_normal_forms_fill_one_column(converter):
    assert converter.convert_file("a.jsonl", '{"größe":1}\n{"gro\u0308ße":2}\n').rows == [
        {"größe": 1},
        {"größe": 2},
    ]

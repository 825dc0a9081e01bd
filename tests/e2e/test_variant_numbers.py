"""A JSON number that Snowflake's VARIANT would round makes its row invalid."""

from decimal import Decimal

import pytest

LONG_INTEGER = "1234567890" * 4 + "123"


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("a.jsonl", '{"v":{"n":1}}\n{"v":{"n":[NUMBER]}}', {}),
        ("a.jsonl", '{"v":{"n":1}}\n{"v":NUMBER}', {}),
        ("a.jsonl", '{"v":NUMBER}\n{"v":{"n":1}}', {}),
        ("a.csv", 'id,v\n1,"{""n"":1}"\n2,[NUMBER]\n', {"columns.v": "json"}),
    ],
)
@pytest.mark.parametrize("number", [LONG_INTEGER, "1.2345678901234567891e5", "1e999"])
def test_inexact_number_is_an_invalid_row(converter, name, data, options, number):
    conversion = converter.convert_file(
        name, data.replace("NUMBER", number), max_rejected=1, **options
    )
    assert conversion.get_column("v") == ['{"n":1}']
    assert "declare the column as text" in conversion.rejects[0]["reason"]


@pytest.mark.parametrize(("column", "options"), [("v", {}), ("data", {"raw": True})])
def test_column_declared_as_text_keeps_every_digit(converter, column, options):
    data = f'{{"v":[{LONG_INTEGER}]}}'
    assert "declare the column as text" in converter.convert_refused_file("a.json", data, **options)
    conversion = converter.convert_file("a.json", data, **options, **{f"columns.{column}": "text"})
    assert f"[{LONG_INTEGER}]" in conversion.get_column(column)[0]


def test_numbers_that_variant_stores_exactly_load(project, snowflake):
    numbers = ["9" * 38, "0." + "3" * 37, "5.551115123125783e-17", "1E300", "1" + "0" * 45]
    data = f'{{"v":[{",".join(numbers)}],"s":["{LONG_INTEGER}"]}}'
    project.run_cli("load", project.write_file("a.json", data), "--table", "t")
    assert project.query_rows("SELECT v, s FROM t") == [
        {"v": [Decimal(number) for number in numbers], "s": [LONG_INTEGER]}
    ]

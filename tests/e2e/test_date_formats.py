"""A configured date format parses only matching strings, and hints name a format that works."""

from datetime import UTC, date, datetime

import pytest


@pytest.mark.parametrize("columns", [{}, {"columns.day": "date"}])
def test_two_digit_year_under_a_four_digit_format_is_an_invalid_row(converter, columns):
    text, options = "day\n02/04/24\n03/04/2024\n04/04/24\n", {"date_format": "%d/%m/%Y", **columns}
    assert "date_format" in converter.convert_refused_file("a.csv", text, **options)
    conversion = converter.convert_file("a.csv", text, max_rejected=2, **options)
    assert conversion.get_column("day") == [date(2024, 4, 3)]
    assert [row["raw"] for row in conversion.rejects] == ["02/04/24", "04/04/24"]


def test_options_named_for_a_two_digit_year_load_it(converter):
    text = "day\n02/04/24\n"
    assert '"%d/%m/%y"' in converter.convert_refused_file("a.csv", text, date_format="%d/%m/%Y")
    assert converter.convert_file("a.csv", text, date_format="%d/%m/%y").get_column("day") == [
        date(2024, 4, 2)
    ]
    as_text = converter.convert_file(
        "a.csv", text, date_format="%d/%m/%Y", **{"columns.day": "text"}
    )
    assert as_text.get_column("day") == ["02/04/24"]


@pytest.mark.parametrize(
    ("text", "timestamp_format", "expected"),
    [
        ("02.04.2024 10:00:00.5", "%d.%m.%Y %H:%M:%S.%f", datetime(2024, 4, 2, 10, 0, 0, 500_000)),
        ("02.04.2024 10:00 GMT", "%d.%m.%Y %H:%M %Z", datetime(2024, 4, 2, 10, tzinfo=UTC)),
        ("02.04.2024 10:00 CST", "%d.%m.%Y %H:%M %Z", "02.04.2024 10:00 CST"),
        ("02/Apr/2024:23:00:00 -0500", "%d/%b/%Y:%H:%M:%S %z", "2024-04-02T23:00:00-05:00"),
    ],
)
def test_format_preserves_the_fraction_and_the_zone(converter, text, timestamp_format, expected):
    conversion = converter.convert_file(
        "a.csv", f"id,seen\n1,{text}\n", timestamp_format=timestamp_format
    )
    assert conversion.get_column("seen") == [expected]


@pytest.mark.parametrize(
    ("text", "option", "value", "expected"),
    [
        ("14-Mar-24", "date_format", "%d-%b-%y", date(2024, 3, 14)),
        ("14 March 24", "date_format", "%d %B %y", date(2024, 3, 14)),
        ("14.03.24", "date_format", "%d.%m.%y", date(2024, 3, 14)),
        ("3/14/24 9:05 PM", "timestamp_format", "%m/%d/%y %I:%M %p", datetime(2024, 3, 14, 21, 5)),
    ],
)
def test_two_digit_year_stays_text_and_the_note_names_its_format(
    converter, text, option, value, expected
):
    data = f"id,day\n1,{text}\n"
    conversion = converter.convert_file("a.csv", data)
    assert conversion.get_column("day") == [text]
    assert f'`{option}` to "{value}"' in conversion.notes
    assert converter.convert_file("a.csv", data, **{option: value}).get_column("day") == [expected]

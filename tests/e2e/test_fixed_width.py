"""Tests `format = "fixed_width"`, and `trailer` for fixed-width and delimited files."""

import hmac
import io
import tomllib
import zipfile
from datetime import date
from decimal import Decimal

import pytest

COLUMNS = {
    "account": {"start": 1, "length": 6, "type": "text"},
    "name": {"start": 7, "length": 10},
    "amount": {"start": 17, "length": 8, "type": "decimal(9,2)", "implied_scale": 2},
    "booked": {"start": 25, "length": 8, "type": "date"},
    "note": {"start": 34, "length": 12},
}
LAYOUT = {"format": "fixed_width"} | {
    f"columns.{name}.{key}": value
    for name, options in COLUMNS.items()
    for key, value in options.items()
}
LINES = [
    "000123Zoë Müller0001250 20240321 first",
    "000124  Al      0000300-20240322",
    "000125Bo        -0000005         x           filler",
]
ROWS = [
    ("000123", "Zoë Müller", Decimal("12.50"), date(2024, 3, 21), "first"),
    ("000124", "Al", Decimal("-3.00"), date(2024, 3, 22), None),
    ("000125", "Bo", Decimal("-0.05"), None, "x"),
]
TRAILER = r"T(?<row_count>\d{6})(?<sum_amount>\d+[-+]?)"
BANK_OPTIONS = LAYOUT | {"skip_rows": 1, "trailer": TRAILER}


def format_bank_file(lines=LINES, trailer="T000003945", newline="\n"):
    return newline.join(["H20240323", *lines, trailer, ""])


def list_values(result):
    return [tuple(row.values()) for row in result.rows]


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (format_bank_file(), {}),
        (format_bank_file().rstrip(), {}),
        (format_bank_file(newline="\r").encode("cp1252"), {"encoding": "windows-1252"}),
        (format_bank_file(newline="\r\n").encode("utf-16"), {}),
        (format_bank_file(newline="      \r\n\r\n") + "\x1a", {}),
    ],
    ids=["plain", "unterminated", "cp1252", "utf-16", "padded"],
)
def test_positions_count_characters_in_any_encoding(converter, data, options):
    result = converter.convert_file("bank.txt", data, **BANK_OPTIONS, **options)
    assert result.table.column_names == list(COLUMNS)
    assert list_values(result) == ROWS


def test_totals_are_verified_across_batches(converter):
    lines, repeat_count = "\n".join(LINES), 50_000
    trailer = f"T{3 * repeat_count:06}{945 * repeat_count}"
    text = format_bank_file([lines] * repeat_count, trailer)
    result = converter.convert_file("bank.txt", text, **BANK_OPTIONS)
    assert result.get_column("name") == [row[1] for row in ROWS] * repeat_count
    altered_text = text.replace("0001250", "0001251", 1)
    error = converter.convert_refused_file("bank.txt", altered_text, **BANK_OPTIONS)
    assert "`sum_amount` is 472500.00, but that of the file is 472500.01" in error


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (format_bank_file(LINES[:2]), BANK_OPTIONS, "`row_count` is 3, but that of the file is 2"),
        (format_bank_file(trailer="T000003945-"), BANK_OPTIONS, "`sum_amount` is -9.45"),
        (format_bank_file()[:-20], BANK_OPTIONS, "may be truncated"),
        ("", BANK_OPTIONS, "may be truncated"),
        (format_bank_file(), LAYOUT, "looks like a header"),
        (format_bank_file(), LAYOUT | {"skip_rows": 1}, "looks like a trailer"),
        (LINES[0][:20], LAYOUT, "the line ends inside this number"),
        (f"{LINES[2]}\n{LINES[2][:7]}", LAYOUT, "only 7 of the 45 characters"),
        (LINES[0].replace("1250 ", "1250N"), LAYOUT, "set the column's `sign`"),
        (LINES[2] * 3, LAYOUT, "it has no line breaks"),
    ],
)
def test_incomplete_or_ambiguous_file_is_refused(converter, text, options, expected):
    assert expected in converter.convert_refused_file("bank.txt", text, **options)


def test_invalid_rows_count_towards_trailer(project):
    columns = "\n".join(f"{key} = {value!r}" for key, value in BANK_OPTIONS.items())
    config = columns.replace("\\\\", "\\")
    project.write_config(f'[pipelines.a]\nfiles = "*"\ntable = "a"\nmax_rejected = 1\n{config}\n')
    lines = [LINES[0].replace("20240321", "20241321"), *LINES[1:]]
    project.landing.put_object("bank.txt", format_bank_file(lines))
    project.run_cli("run")
    assert project.query_column("SELECT account FROM a ORDER BY 1") == ["000124", "000125"]
    assert project.query_rows("SELECT line, raw FROM a_rejects") == [{"line": 2, "raw": lines[0]}]


def test_options_for_signs_nulls_comments_and_footers(converter):
    text = "000123Al        0000125}00000000\n# note\n000124Bo        0000125E20240321\nEND\n"
    options = {"null_values": ["00000000"], "comment": "#", "skip_footer": 1}
    result = converter.convert_file(
        "a.txt", text, **LAYOUT, **options, **{"columns.amount.sign": "overpunch"}
    )
    assert result.get_column("amount") == [Decimal("-12.50"), Decimal("12.55")]
    assert result.get_column("booked") == [None, date(2024, 3, 21)]


def test_fields_can_be_excluded_and_hashed(converter):
    converter.project.env["HASH_KEY"] = "key"
    options = {"exclude": ["name"], "columns.account.hash.secret": "HASH_KEY", "max_rejected": 1}
    text = f"{LINES[0]}\n{LINES[0].replace('20240321', '20241321')}\n"
    result = converter.convert_file("a.txt", text, **LAYOUT, **options)
    assert list_values(result) == [
        (hmac.new(b"key", b"000123", "sha256").hexdigest(), *ROWS[0][2:])
    ]
    assert "20241321" in result.rejects[0]["raw"]
    assert not [text for text in ("Zoë", "000123") if text in str(result.rejects)]


def test_trailer_of_each_delimited_member_is_verified(converter):
    def build_archive(*texts):
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for index, text in enumerate(texts):
                archive.writestr(f"{index}.csv", text)
        return file.getvalue()

    options = {
        "trailer": r"END;(?<row_count>\d+);(?<sum_net_amount>[-\d.,]+);(?<line_count>\d+)",
        "select": ["id"],
    }
    first = 'id;Net Amount;note\n1;1.200,50;"two\nlines"\n2;-0,5;\nEND;2;1200,00;5;;\r\n;;\r\n'
    second = "id;Net Amount;note\n3;;x\nEND;1;0;3"
    empty = "id;Net Amount;note\nEND;0;0;2\n"
    result = converter.convert_file("a.zip", build_archive(first, empty, second), **options)
    assert result.get_column("id") == [1, 2, 3]

    archive = build_archive(first.replace("END;2", "END;3"), second.replace("END;1", "END;0"))
    error = converter.convert_refused_file("a.zip", archive, **options)
    assert "0.csv, line 5: the trailer's `row_count` is 3" in error
    error = converter.convert_refused_file("a.csv", second.replace("Net ", ""), **options)
    assert "`sum_net_amount`, which names no column" in error
    error = converter.convert_refused_file("a.json", '[{"id": 1}]', **options)
    assert "`trailer` is for delimited and fixed-width text" in error


def test_inspect_proposes_layout_that_loads(project):
    project.write_file(
        "report.txt",
        "ID   Name        Amount\n0001 Zoë           1.50\n0002 Marianne    120.00\n"
        "0003 Al           -3.25\n",
    )
    output = project.run_cli("inspect", "report.txt", "-o", "format=fixed_width", status=1).stdout
    [pipeline] = tomllib.loads(output[output.index("[pipelines.") :])["pipelines"].values()
    assert pipeline["skip_rows"] == 1
    assert pipeline["columns"] == {
        "id": {"start": 1, "length": 5},
        "name": {"start": 6, "length": 10},
        "amount": {"start": 16, "length": 8},
    }
    assert "Marianne" in output
    output = project.run_cli("inspect", "report.txt", status=None).stdout
    assert "# columns.name = { start = 6, length = 10 }" in output


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "requires `columns` with a `start`"),
        ("columns.a = { start = 1 }", "both `start` and `length`"),
        ("columns.a = { start = 0, length = 1 }", "counts characters from 1"),
        ('columns.a = { start = 1, length = 2, type = "integer", implied_scale = 1 }', "exceeds"),
        ("columns = { a = { start = 1, length = 2 }, b = { start = 2, length = 1 } }", "overlaps"),
        ('columns.a = { start = 1, length = 2 }\ndelimiter = ","', "has no effect"),
        ("columns.a = { start = 1, length = 2 }\ntrailer = '(?<rows>.)'", "would not be verified"),
        ("columns.a = { start = 1, length = 2 }\ntrailer = '(?<sum_b>.)'", "names no entry"),
    ],
)
def test_invalid_layout_is_config_error(project, options, expected):
    project.write_config(
        f'[pipelines.a]\nfiles = "*"\ntable = "a"\nformat = "fixed_width"\n{options}\n'
    )
    assert expected in project.run_cli("check", status=2).stderr

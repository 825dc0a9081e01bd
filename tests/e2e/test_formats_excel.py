"""Workbooks, through `snowchute convert`."""

import io
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pytest
import xlwt
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

TABLE = [["id", "name"], [1, "Zoë"], [2, "Al"]]
ROWS = [{"id": 1, "name": "Zoë"}, {"id": 2, "name": "Al"}]


def build_xlsx(hidden=(), epoch=CALENDAR_WINDOWS_1900, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    workbook.epoch = epoch
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def zip_members(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def unzip_members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_only_visible_sheet_with_data_is_chosen(converter):
    data = build_xlsx(Blank=[], Lists=[["a"]], Orders=TABLE, hidden=["Lists"])
    assert converter.convert_file("a.xlsx", data).rows == ROWS


def test_several_sheets_require_the_sheet_option(converter):
    data = build_xlsx(Notes=[["Read me"]], Orders=TABLE)
    assert "set `sheet` to one of `Notes`, `Orders`" in converter.convert_refused_file(
        "a.xlsx", data
    )
    assert "no sheet `Sales`" in converter.convert_refused_file("a.xlsx", data, sheet="Sales")
    assert converter.convert_file("a.xlsx", data, sheet="orders").rows == ROWS


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
def test_dates_and_times_load_with_temporal_types(converter, epoch):
    row = {
        "day": date(2024, 2, 29),
        "moment": datetime(2024, 2, 29, 23, 59, 59, 999_000),
        "clock": time(8, 30, 15),
    }
    data = build_xlsx(S=[[*row, "span"], [*row.values(), timedelta(hours=36.5)]], epoch=epoch)
    assert converter.convert_file("a.xlsx", data).rows == [{**row, "span": "36:30:00"}]


def test_dates_before_the_1900_leap_day_bug_are_correct(converter):
    days = [date(1900, 1, 1), date(1900, 2, 28), date(1900, 3, 1), date(9999, 12, 31)]
    assert (
        converter.convert_file("a.xlsx", build_xlsx(S=[["day"], *zip(days)])).get_column("day")
        == days
    )


@pytest.mark.parametrize(
    ("stored", "conversion"),
    [
        ("1.1000000000000001", "1.1"),
        ("0.30000000000000004", "0.3"),
        ("3.1415926535897931", "3.141592653589793"),
        ("1234567890123456", "1234567890123456"),
        ("1000000000000001", "1000000000000001"),
        ("9.9999999999999995E-8", "0.0000001"),
        ("1E+20", "100000000000000000000"),
    ],
)
def test_numbers_load_without_rounding_artifacts_or_lost_digits(converter, stored, conversion):
    parts, sheet = unzip_members(build_xlsx(S=[["v"], [777]])), "xl/worksheets/sheet1.xml"
    parts[sheet] = parts[sheet].replace(b">777<", f">{stored}<".encode())
    [value] = converter.convert_file("a.xlsx", zip_members(parts)).get_column("v")
    assert not isinstance(value, float)
    assert value == Decimal(conversion)


def test_text_cells_stay_text(converter):
    data = build_xlsx(S=[["code"], ["00513"], ["94107"], [" NA "]])
    assert converter.convert_file("a.xlsx", data).get_column("code") == ["00513", "94107", " NA "]


def test_error_cells_are_text_unless_listed_in_null_values(converter):
    data = build_xlsx(S=[["v"], [1.5], ["#DIV/0!"]])
    conversion = converter.convert_file("a.xlsx", data)
    assert conversion.get_column("v") == ["1.5", "#DIV/0!"]
    assert "`null_values`" in conversion.notes
    with_nulls = converter.convert_file("a.xlsx", data, null_values=["#DIV/0!"])
    assert with_nulls.get_column("v") == [Decimal("1.5"), None]


def test_formula_with_no_saved_result_is_an_invalid_row(converter):
    data = build_xlsx(S=[["a", "b"], [1, "=A2*2"], [2, 4]])
    assert "line 2, column b: a formula has no saved result" in converter.convert_refused_file(
        "a.xlsx", data
    )
    assert converter.convert_file("a.xlsx", data, max_rejected=1).rows == [{"a": 2, "b": 4}]
    data = build_xlsx(S=[["a", "=1+1"], [1, 2]])
    assert "in the header, a formula has no saved result" in converter.convert_refused_file(
        "a.xlsx", data
    )


def test_formula_whose_saved_result_is_empty_text_is_null(converter):
    parts, sheet = unzip_members(build_xlsx(S=[["a", "b"], [1, '=""']])), "xl/worksheets/sheet1.xml"
    parts[sheet] = parts[sheet].replace(b'<c r="B2">', b'<c r="B2" t="str">')
    assert converter.convert_file("a.xlsx", zip_members(parts)).rows == [{"a": 1, "b": None}]


def test_changed_digit_fails_the_checksum(converter):
    data = zip_members(unzip_members(build_xlsx(S=[["v"], [777]])), zipfile.ZIP_STORED)
    assert "corrupt" in converter.convert_refused_file("a.xlsx", data.replace(b">777<", b">778<"))


def test_table_is_found_below_titles_and_beside_a_margin(converter):
    rows = [[None, "Customers"], [], *([None, *row] for row in TABLE), [], [None, "Total", 2]]
    assert "`skip_footer = 1`" in converter.convert_refused_file("a.xlsx", build_xlsx(S=rows))
    assert converter.convert_file("a.xlsx", build_xlsx(S=rows), skip_footer=1).rows == ROWS
    with_header = converter.convert_file(
        "a.xlsx", build_xlsx(S=rows), skip_rows=3, skip_footer=1, header=["id", "name"]
    )
    assert with_header.rows == ROWS


def test_cell_beyond_the_header_gets_a_column(converter):
    data = build_xlsx(S=[*TABLE, [3, "Bo", None, "check"]])
    assert converter.convert_file("a.xlsx", data).get_column("column_4") == [None, None, "check"]


def test_invalid_row_is_reported_with_its_sheet_row_number(converter):
    data = build_xlsx(S=[*TABLE, [], [3.5, "Bo"]])
    assert "line 5, column id" in converter.convert_refused_file(
        "a.xlsx", data, **{"columns.id": "integer"}
    )


def test_workbook_is_detected_from_content_and_loads_from_an_archive(converter):
    assert converter.convert_file("export.dat", build_xlsx(S=TABLE)).rows == ROWS
    assert (
        converter.convert_file("a.zip", zip_members({"in/a.xlsx": build_xlsx(S=TABLE)})).rows
        == ROWS
    )
    assert converter.convert_file("a.xls", "id\tname\n1\tZoë\n2\tAl\n").rows == ROWS


def test_xls_workbook_loads(converter):
    workbook = xlwt.Workbook()
    workbook.add_sheet("Blank")
    sheet = workbook.add_sheet("Orders")
    row = {"code": "00513", "price": Decimal("19.99"), "day": date(2024, 2, 29)}
    for column, (name, value) in enumerate(row.items(), start=1):
        sheet.write(2, column, name)
        style = xlwt.easyxf(num_format_str="dd/mm/yyyy" if name == "day" else "General")
        sheet.write(3, column, value, style)
    workbook.save(buffer := io.BytesIO())
    assert converter.convert_file("a.xls", buffer.getvalue()).rows == [row]


def test_ods_workbook_loads(converter):
    def build_row(*cells):
        return f"<table:table-row>{''.join(cells)}</table:table-row>"

    def build_text_cell(value):
        start = '<table:table-cell office:value-type="string">'
        return f"{start}<text:p>{value}</text:p></table:table-cell>"

    def build_typed_cell(kind, attribute, value):
        return f'<table:table-cell office:value-type="{kind}" office:{attribute}="{value}"/>'

    rows = build_row(
        build_text_cell("price"), build_text_cell("day"), build_text_cell("clock")
    ) + build_row(
        build_typed_cell("float", "value", 1.1),
        build_typed_cell("date", "date-value", "2024-02-29"),
        build_typed_cell("time", "time-value", "PT08H30M00S"),
    )
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<table:table table:name="S">{rows}</table:table>',
    }
    expected = {"price": Decimal("1.1"), "day": date(2024, 2, 29), "clock": time(8, 30)}
    assert converter.convert_file("a.ods", zip_members(parts)).rows == [expected]


def test_shared_strings_past_the_limit_are_refused(converter):
    parts = unzip_members(build_xlsx(S=TABLE)) | {"xl/sharedStrings.xml": b" " * (129 << 20)}
    assert "its shared strings must be held in memory" in converter.convert_refused_file(
        "a.xlsx", zip_members(parts)
    )


def test_encrypted_workbook_is_reported_as_encrypted(converter):
    """Builds an OLE file with a header, one FAT sector and one directory sector."""
    end, free = b"\xfe\xff\xff\xff", b"\xff" * 4

    def build_directory_entry(name, kind, child):
        encoded_name = f"{name}\0".encode("utf-16-le")
        links = bytes([len(encoded_name), 0, kind, 1]) + free * 2 + child
        return encoded_name.ljust(64, b"\0") + links + bytes(36) + end + bytes(8)

    versions = bytes.fromhex("3e000300feff09000600") + bytes(10)
    sector_locations = (
        bytes.fromhex("01000000 01000000 00000000 00100000") + (end + bytes(4)) * 2 + bytes(4)
    )
    header = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(16) + versions + sector_locations
    links = b"\xfd\xff\xff\xff" + end
    entries = build_directory_entry("Root Entry", 5, b"\1\0\0\0") + build_directory_entry(
        "EncryptedPackage", 2, free
    )
    data = header.ljust(512, b"\xff") + links.ljust(512, b"\xff") + entries.ljust(512, b"\0")
    assert "the workbook is encrypted" in converter.convert_refused_file("a.xlsx", data)

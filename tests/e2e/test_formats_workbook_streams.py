"""The ods reader, and xls and xlsb files that pass the size checks."""

import io
import struct

import xlwt

from support.workbooks import (
    build_ods,
    build_ods_cell,
    build_ods_row,
    build_xlsb,
    build_xlsb_record,
    encode_xlsb_string,
)

HEADER = build_ods_row(build_ods_cell("a"), build_ods_cell("b"), build_ods_cell("c"))


def test_ods_repeats_are_expanded_and_empty_repeats_are_skipped(converter):
    gap = '<table:covered-table-cell table:number-columns-repeated="2"/>'
    boolean_cell = '<table:table-cell office:value-type="boolean" office:boolean-value="true"/>'
    padding = '<table:table-cell table:number-columns-repeated="16384"/>'
    rows = [
        f"<table:table-header-rows>{HEADER}</table:table-header-rows>",
        build_ods_row(build_ods_cell("x", 2), repeat_count=2),
        build_ods_row(gap, boolean_cell, padding),
        build_ods_row(padding, repeat_count=1_048_000),
    ]
    assert converter.convert_file("a.ods", build_ods("".join(rows))).rows == [
        {"a": "x", "b": "x", "c": None},
        {"a": "x", "b": "x", "c": None},
        {"a": None, "b": None, "c": True},
    ]


def test_ods_text_keeps_its_white_space_and_omits_comments(converter):
    comment = "<office:annotation><text:p>comment</text:p></office:annotation>"
    first = 'A &amp; <text:span>B</text:span><text:s text:c="3"/>&#67;<text:tab/>D'
    content = f"\n {comment}\n <text:p>{first}</text:p>\n <text:p>E<text:line-break/>F</text:p>\n"
    cell = f'<table:table-cell office:value-type="string">{content}</table:table-cell>'
    error = (
        '<table:table-cell table:formula="of:=1/0" office:value-type="string" '
        'office:string-value="" calcext:value-type="error">'
        "<text:p>#DIV/0!</text:p></table:table-cell>"
    )
    data = build_ods(HEADER + build_ods_row(cell, error, build_ods_cell("z")))
    expected = {"a": "A & B   C\tD\nE\nF", "b": "#DIV/0!", "c": "z"}
    assert converter.convert_file("a.ods", data).rows == [expected]


def test_hidden_ods_sheet_loads_only_by_name(converter):
    properties = '<style:table-properties table:display="false"/>'
    rows = build_ods_row(build_ods_cell("hidden")) + build_ods_row(build_ods_cell("y"))
    preamble = (
        f'<style:style style:name="h">{properties}</style:style>'
        f'<table:table table:name="H" table:style-name="h">{rows}</table:table>'
    )
    data = build_ods(HEADER + build_ods_row(build_ods_cell("x", 3)), preamble)
    assert converter.convert_file("a.ods", data).rows == [dict.fromkeys("abc", "x")]
    assert converter.convert_file("a.ods", data, sheet="H").rows == [{"hidden": "y"}]


def test_encrypted_ods_is_reported_as_encrypted(converter):
    entry = "<manifest:file-entry><manifest:encryption-data/></manifest:file-entry>"
    message = converter.convert_refused_file("a.ods", build_ods(HEADER, manifest=entry))
    assert "the workbook is encrypted" in message


def test_xlsb_loads(converter):
    records = b"".join(
        build_xlsb_record(0, struct.pack("<I", index) + bytes(13))
        + build_xlsb_record(6, bytes(8) + encode_xlsb_string(text))
        for index, text in enumerate(["name", "Ann", "x" * 300])
    )
    assert converter.convert_file("a.xlsb", build_xlsb(records)).get_column("name") == [
        "Ann",
        "x" * 300,
    ]


def test_xls_strings_that_span_records_load(converter):
    strings = [f"{index} {'aé世'[index % 3] * 5_000}" for index in range(12)]
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("S")
    for index, text in enumerate(["text", *strings]):
        sheet.write(index, 0, text)
    workbook.save(buffer := io.BytesIO())
    assert converter.convert_file("a.xls", buffer.getvalue()).get_column("text") == strings


def test_ods_formula_with_no_saved_result_is_an_invalid_row(converter):
    formula = '<table:table-cell table:formula="of:=1+1"/>'
    data = build_ods(HEADER + build_ods_row(build_ods_cell("x", 2), formula))
    assert "line 2, column c: a formula has no saved result" in converter.convert_refused_file(
        "a.ods", data
    )

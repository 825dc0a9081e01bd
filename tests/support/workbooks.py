"""Builds ods, xlsx and xlsb files from their parts."""

import io
import struct

import openpyxl

from support.archives import Files, build_zip
from support.thrift import encode_varint

_RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def build_ods_cell(content: str, repeat_count: int = 1) -> str:
    attributes = f'office:value-type="string" table:number-columns-repeated="{repeat_count}"'
    return f"<table:table-cell {attributes}><text:p>{content}</text:p></table:table-cell>"


def build_ods_row(*cells: str, repeat_count: int = 1) -> str:
    start = f'<table:table-row table:number-rows-repeated="{repeat_count}">'
    return f"{start}{''.join(cells)}</table:table-row>"


def build_ods(rows: str, preamble: str = "", manifest: str = "") -> bytes:
    """`preamble` is the XML before the sheet `S`, such as styles and other sheets."""
    sheet = f'<table:table table:name="S">{rows}</table:table>'
    return build_zip(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": f"<manifest:manifest>{manifest}</manifest:manifest>",
            "content.xml": f"<office:document-content>{preamble}{sheet}</office:document-content>",
        }
    )


def _build_relationships(kind: str, target: str) -> str:
    relationship = f'<Relationship Id="r" Type="{_RELATIONSHIPS}/{kind}" Target="{target}"/>'
    return f"<Relationships>{relationship}</Relationships>"


def _build_package(extension: str, parts: Files) -> bytes:
    sheet = _build_relationships("worksheet", f"worksheets/sheet1.{extension}")
    common = {
        "[Content_Types].xml": "<Types/>",
        "_rels/.rels": _build_relationships("officeDocument", f"xl/workbook.{extension}"),
        f"xl/_rels/workbook.{extension}.rels": sheet,
    }
    return build_zip({**common, **parts})


def build_xlsx(rows: str, parts: Files | None = None) -> bytes:
    sheets = '<sheets><sheet name="S" sheetId="1" r:id="r"/></sheets>'
    required = {
        "xl/workbook.xml": f'<workbook xmlns:r="{_RELATIONSHIPS}">{sheets}</workbook>',
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{rows}</sheetData></worksheet>",
    }
    return _build_package("xml", {**required, **(parts or {})})


def build_xlsb_record(record_type: int, body: bytes = b"") -> bytes:
    return encode_varint(record_type) + encode_varint(len(body)) + body


def encode_xlsb_string(text: str) -> bytes:
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def build_xlsb(cell_records: bytes) -> bytes:
    """The record types are those of [MS-XLSB]."""
    record = build_xlsb_record
    sheet_entry = record(156, bytes(8) + encode_xlsb_string("r") + encode_xlsb_string("S"))
    workbook = record(131) + record(143) + sheet_entry + record(144) + record(157) + record(132)
    sheet = record(129) + record(148, bytes(16)) + record(145) + cell_records + record(146)
    return _build_package("bin", {"xl/workbook.bin": workbook, "xl/worksheets/sheet1.bin": sheet})


def _build_xlsx_from_csv(text: str) -> bytes:
    """Returns an xlsx file with the comma-separated `text`, starting in column B."""
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for line in text.split("\n"):
        cells = [
            int(cell) if cell.isdigit() and cell[0] != "0" else cell for cell in line.split(",")
        ]
        workbook.active.append([None, *(cell or None for cell in cells)])
    workbook.save(buffer)
    return buffer.getvalue()


def build_csv_and_xlsx(text: str) -> list[tuple[str, bytes | str]]:
    return [("a.csv", text), ("a.xlsx", _build_xlsx_from_csv(text))]

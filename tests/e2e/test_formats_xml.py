"""XML, through `snowchute convert`."""

import json
from datetime import date
from decimal import Decimal

import pytest

RATES = """<?xml version="1.0" encoding="UTF-8"?>
<g:Envelope xmlns:g="urn:envelope" xmlns="urn:rates">
  <g:subject>Reference rates</g:subject>
  <g:Sender><g:name>A central bank</g:name></g:Sender>
  <Cube>
    <Cube time="2024-03-01">
      <Cube currency="USD" rate="1.0813"/>
      <Cube currency="JPY" rate="162.82"/>
    </Cube>
    <Cube time='2024-02-29'><Cube currency='USD' rate='1.0826'/></Cube>
  </Cube>
</g:Envelope>
"""


@pytest.mark.parametrize(
    "path", ["Envelope.Cube.Cube.Cube", "Cube.Cube.Cube", "/g:Envelope/Cube/Cube/Cube"]
)
def test_rows_repeat_the_fields_of_their_ancestors(converter, path):
    conversion = converter.convert_file("rates.xml", RATES, records=path)
    assert conversion.table.column_names == ["g_subject", "time", "currency", "rate"]
    assert [list(row.values()) for row in conversion.rows] == [
        ["Reference rates", date(2024, 3, 1), "USD", Decimal("1.0813")],
        ["Reference rates", date(2024, 3, 1), "JPY", Decimal("162.82")],
        ["Reference rates", date(2024, 2, 29), "USD", Decimal("1.0826")],
    ]
    assert "outside `records`: g:Sender" in conversion.notes


@pytest.mark.parametrize(
    ("data", "options", "path"),
    [
        (RATES, {}, "Envelope.Cube.Cube.Cube"),
        (RATES, {"records": "Cube.Rate"}, "Envelope.Cube.Cube.Cube"),
        ("<r><items><item a='1'/><item a='2'/></items></r>", {}, "r.items.item"),
        ("<error><code>403</code></error>", {}, "error"),
        ("<error><code>403</code></error>", {"records": "order"}, "error"),
        ("<error>Forbidden</error>", {}, "error"),
        ("<rate value='1.08'/>", {}, "rate"),
        pytest.param("<r>" + "<a x='1'/>" * 10_000 + "<b y='2'/></r>", {}, "r.a", id="late"),
    ],
)
def test_ambiguous_record_path_is_refused_with_a_suggestion(converter, data, options, path):
    assert f"such as `{path}`" in converter.convert_refused_file("a.xml", data, **options)


@pytest.mark.parametrize(
    ("data", "options"),
    [("<orders/>", {}), ("<r><head><n>0</n></head><items/></r>", {"records": "items.item"})],
)
def test_empty_list_is_a_load_of_no_rows(converter, data, options):
    assert converter.convert_file("a.xml", data, **options).rows == []


def test_repeated_and_nested_children_are_json(converter):
    data = """<orders><order id="7">
        <tag>a</tag><id>007</id><tag>b</tag>
        <price currency="EUR">5.10</price>
        <ship><city>Köln</city><line>1</line><line/></ship>
        <note>Very <b>urgent</b> &amp; fragile</note>
    </order></orders>"""
    [row] = converter.convert_file("a.xml", data).rows
    assert (row["id"], row["id_2"]) == (7, "007")
    assert json.loads(row["tag"]) == ["a", "b"]
    assert json.loads(row["price"]) == {"@currency": "EUR", "#text": "5.10"}
    assert json.loads(row["ship"]) == {"city": "Köln", "line": ["1", None]}
    assert row["note"] == "Very <b>urgent</b> &amp; fragile"


def test_text_is_unescaped_and_keeps_its_spaces(converter):
    data = """<r xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
        <rate code="A&amp;B"> 1 &lt; 2 &#233;<![CDATA[<&>]]></rate><rate xsi:nil="true"/></r>"""
    assert converter.convert_file("a.xml", data).rows == [
        {"code": "A&B", "value": " 1 < 2 é<&>"},
        {"code": None, "value": None},
    ]


def test_repeated_sibling_is_not_a_parent_field(converter):
    data = "<r><tag>a</tag><row id='1'/><tag>b</tag><day>5</day></r>"
    conversion = converter.convert_file("a.xml", data, records="row")
    assert conversion.rows == [{"day": 5, "id": 1}]
    assert "outside `records`: tag" in conversion.notes


def test_raw_keeps_the_document_as_json(converter):
    [document] = converter.convert_file("a.xml", "<r v='1'><a>x</a></r>", raw=True).get_column(
        "data"
    )
    assert json.loads(document) == {"@v": "1", "a": "x"}


@pytest.mark.parametrize(
    ("declared_encoding", "actual_encoding"),
    [("windows-1251", "cp1251"), ("UTF-16", "utf-16"), ("UTF-16", "utf-8")],
)
def test_declared_encoding_is_honoured(converter, declared_encoding, actual_encoding):
    data = f'<?xml version="1.0" encoding="{declared_encoding}"?><r><row name="Евро"/></r>'
    assert converter.convert_file("a.xml", data.encode(actual_encoding)).rows == [{"name": "Евро"}]


def test_declared_entities_are_not_expanded(converter):
    converter.project.write_file("other.txt", "from another file")
    data = """<!DOCTYPE r [<!ENTITY inner "text"><!ENTITY outer SYSTEM "other.txt">]>
        <r><row><v>ok</v></row>
        <row><v>&inner;</v></row>
        <row><v>&outer;</v></row></r>"""
    conversion = converter.convert_file("a.xml", data, max_rejected=2)
    assert conversion.rows == [{"v": "ok"}]
    assert [
        (rejected_row["line"], rejected_row["reason"][:9]) for rejected_row in conversion.rejects
    ] == [
        (3, "`&inner;`"),
        (4, "`&outer;`"),
    ]


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        ("<r>\n<a x='1'/>\n<a x='2'>", "line 3: an element is never closed"),
        ("<r>\n<a x='1'><b></a></r>", "line 2: this is not valid XML"),
        pytest.param("<r><a x='1'>" + "<b>" * 300, "nested deeper", id="deep"),
    ],
)
def test_malformed_document_is_refused(converter, data, expected_message):
    assert expected_message in converter.convert_refused_file("a.xml", data)

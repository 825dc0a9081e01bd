"""The rows that `child_tables` produces from each format, and its config errors."""

import hashlib
import hmac
import io
import json
from datetime import date
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.archives import build_zip
from support.load_helpers import configure_pipeline, put_landing_file, query_rows

METADATA_COLUMNS = ["_source", "_source_row", "_source_time", "_load_id"]
ITEMS = {"child_tables.items": "lines.item"}
ORDERS = [
    {"id": 1, "lines": {"item": [{"sku": "007", "qty": 2}, {"sku": "008", "qty": 3}]}},
    {"id": 2, "lines": {"item": []}},
    {"id": 3, "lines": {"item": [{"sku": "009", "qty": 4}]}},
]
XML_ORDERS = """<orders>
<order id="1"><lines><item sku="007"><qty>2</qty></item><item sku="008"><qty>3</qty></item></lines>
</order><order id="2"><lines/></order>
<order id="3"><lines><item sku="009"><qty>4</qty></item></lines></order>
</orders>"""


def format_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def build_parquet(records):
    pq.write_table(pa.Table.from_pylist(records), buffer := io.BytesIO())
    return buffer.getvalue()


def build_avro(records):
    def build_record(name, **fields):
        fields = [{"name": field, "type": kind} for field, kind in fields.items()]
        return {"type": "record", "name": name, "fields": fields}

    items = {"type": "array", "items": build_record("item", sku="string", qty="int")}
    schema = build_record("order", id="long", lines=build_record("lines", item=items))
    fastavro.writer(buffer := io.BytesIO(), schema, records)
    return buffer.getvalue()


def read_child_rows(converter, table="items"):
    rows = pq.read_table(converter.output_directory / table).drop_columns(METADATA_COLUMNS)
    return [
        {name: value for name, value in row.items() if value is not None}
        for row in rows.to_pylist()
    ]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.json", json.dumps(ORDERS, indent=2)),
        ("a.jsonl", format_json_lines(ORDERS)),
        ("a.xml", XML_ORDERS),
        ("a.avro", build_avro(ORDERS)),
        ("a.parquet", build_parquet(ORDERS)),
        ("a.zip", build_zip({"1.json": json.dumps(ORDERS[:2]), "2.json": json.dumps(ORDERS[2:])})),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("a.") else "",
)
def test_every_format_has_the_same_children(converter, name, data):
    result = converter.convert_file(name, data, **ITEMS)
    assert result.get_column("id") == [1, 2, 3]
    assert "007" not in str(result.rows)
    assert read_child_rows(converter) == [
        {"parent_id": 1, "_index": 0, "sku": "007", "qty": 2},
        {"parent_id": 1, "_index": 1, "sku": "008", "qty": 3},
        {"parent_id": 3, "_index": 0, "sku": "009", "qty": 4},
    ]


def test_scalars_single_objects_and_colliding_names(converter):
    records = [
        {
            "Shop": "a",
            "no": 1,
            "tags": ["x", None, "y"],
            "Extra Items": {"parent_no": 9, "_index": 8},
        },
        {
            "Shop": None,
            "no": 2,
            "tags": "z",
            "Extra Items": [{"at": "2024-03-21", "o": {"p": 1.5}}],
        },
        {"Shop": "b", "no": 3, "tags": None},
    ]
    options = {"child_tables.tags": "tags", "child_tables.items": "extra_items", "flatten": 1}
    result = converter.convert_file(
        "a.jsonl", format_json_lines(records), mode="merge", key=["shop", "no"], **options
    )
    assert result.table.column_names == ["shop", "no"]
    first = {"parent_shop": "a", "parent_no": 1}
    assert read_child_rows(converter, "tags") == [
        {**first, "_index": 0, "value": "x"},
        {**first, "_index": 1},
        {**first, "_index": 2, "value": "y"},
        {"parent_no": 2, "_index": 0, "value": "z"},
    ]
    assert read_child_rows(converter) == [
        {**first, "_index": 0, "parent_no_2": 9, "_index_2": 8},
        {"parent_no": 2, "_index": 0, "at": date(2024, 3, 21), "o_p": Decimal("1.5")},
    ]


def test_array_within_an_array_has_the_index_of_each(converter):
    record = {"id": 1, "items": [{"sku": "a", "taxes": []}, {"sku": "b", "taxes": [5, 7]}]}
    options = {"child_tables.items": "items", "child_tables.taxes": "items.taxes"}
    converter.convert_file("a.jsonl", json.dumps(record), **options)
    assert read_child_rows(converter) == [
        {"parent_id": 1, "_index": 0, "sku": "a"},
        {"parent_id": 1, "_index": 1, "sku": "b"},
    ]
    assert read_child_rows(converter, "taxes") == [
        {"parent_id": 1, "_items_index": 1, "_index": 0, "value": 5},
        {"parent_id": 1, "_items_index": 1, "_index": 1, "value": 7},
    ]


def test_late_values_change_the_types_of_all_rows(converter):
    records = [{"id": number, "items": [{"qty": 1, "pad": "x" * 200}]} for number in range(20_000)]
    records.append({"id": "A", "items": [{"qty": 0.5, "late": True}]})
    options = {"child_tables.items": "items"}
    converter.convert_file("a.jsonl", format_json_lines(records), **options)
    rows = pq.read_table(converter.output_directory / "items")
    assert rows["_source_row"].to_pylist() == list(range(1, 20_002))
    assert rows["qty"].to_pylist() == [1] * 20_000 + [Decimal("0.5")]
    assert rows["parent_id"].to_pylist() == [str(record["id"]) for record in records]


def test_invalid_element_rejects_its_parent_and_leaks_no_protected_field(project):
    project.env["HASH_KEY"] = "key"
    options = """
        child_tables.items = "order.items"
        max_rejected = 1
        exclude = ["order.items.ssn"]
        columns."order.items.qty" = "integer"
        columns.contact = { from = "order.items.email", hash = { secret = "HASH_KEY" } }
    """
    configure_pipeline(project, options, files="*.jsonl")
    item = {"qty": 1, "ssn": "SECRET-1", "email": "SECRET-2"}
    records = [
        {"id": 1, "order": {"items": [item, item | {"qty": "many", "extra": 1}]}},
        {"id": 2, "order": {"items": [item], "note": "kept"}},
    ]
    put_landing_file(project, "a.jsonl", format_json_lines(records))
    result = project.run_cli("run")
    assert query_rows(project, 'id, "order"') == [(2, {"note": "kept"})]
    [row] = project.query_rows("SELECT * FROM items")
    digest = hmac.new(b"key", b"SECRET-2", hashlib.sha256).hexdigest()
    assert list(row.items())[:4] == [
        ("parent_id", 2),
        ("_index", 0),
        ("qty", 1),
        ("contact", digest),
    ]
    assert "extra" not in row
    assert query_rows(project, "line, column_name", "t_rejects") == [(1, "order.items[1].qty")]
    stored_files = (path for path in project.path.rglob("*") if path.is_file())
    leaks = [path.name for path in stored_files if b"SECRET" in path.read_bytes()]
    assert leaks == ["a.jsonl"]
    assert "SECRET" not in result.stdout + result.stderr


def test_misspelled_path_is_refused(converter):
    options = {"child_tables.items": "line_itmes"}
    message = converter.convert_refused_file("a.jsonl", '{"line_items":[1]}', **options)
    assert "`child_tables.items` is `line_itmes`" in message
    assert "did you mean `line_items`?" in message


@pytest.mark.slow
def test_memory_does_not_grow_with_the_key_or_the_number_of_elements(converter):
    record = json.dumps({"id": "k" * 10_000, "tags": [1] * 50_000}, separators=(",", ":"))
    options = {"child_tables.tags": "tags"}
    assert converter.measure_peak_mib("a.jsonl", f"{record}\n" * 60, **options) < 128


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ('child_tables.c = "a"\ndelivery = "snowpipe"', "Snowpipe loads each table separately"),
        ('child_tables.c = "a"\nraw = true', "cannot be combined with `raw`"),
        ('child_tables.c = "a..b"', "must be a dotted path"),
        ('child_tables.t = "a"', "`t` is already"),
        ('child_tables.t_rejects = "a"', "`t_rejects` is already"),
        ('child_tables = { c = "a", d = "A" }', "`c` has the same path"),
        ('child_tables.c = "a"\nexclude = ["a"]', "would be empty"),
        ('child_tables.c = "a"\ncolumns.a = "json"', "is loaded into the child table `c`"),
        ('child_tables.c = "a"\n[pipelines.q]\nfiles = "q/*.json"\ntable = "c"', "`c` is already"),
    ],
)
def test_invalid_config_names_the_cause(project, options, expected):
    configure_pipeline(project, options)
    assert expected in project.run_cli("check", status=2).stderr

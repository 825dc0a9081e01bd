"""Tests `flatten`, nested paths and aliases in `from`, `exclude` and `hash`."""

import hmac
import io
import json
from datetime import date
from decimal import Decimal

import fastavro
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

HASH_KEY = "key-9f27c1"
HASHED = {"hash.secret": "HASH_KEY"}
EMAIL, SSN, CARD = "zoë@example.com", "078-05-1120", "4111-1111"
ORDERS = [
    {
        "id": 1,
        "email": EMAIL,
        "customer": {"name": "Zoë", "age": 41, "ssn": SSN, "home": {"city": "Oslo", "pin": 1234}},
        "cards": [{"kind": "visa", "number": CARD}, {"kind": "gift", "number": CARD}],
    },
    {"id": 2, "email": None, "customer": None, "cards": None},
]


def compute_hash(text):
    return hmac.new(HASH_KEY.encode(), text.encode(), "sha256").hexdigest()


def format_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def format_xml(name, value):
    if isinstance(value, list):
        return "".join(format_xml(name, item) for item in value)
    if isinstance(value, dict):
        value = "".join(format_xml(*field) for field in value.items())
    return "" if value is None else f"<{name}>{value}</{name}>"


def infer_avro_type(name, value):
    if isinstance(value, list):
        return {"type": "array", "items": infer_avro_type(name, value[0])}
    if not isinstance(value, dict):
        return "long" if isinstance(value, int) else "string"
    fields = [{"name": k, "type": ["null", infer_avro_type(k, v)]} for k, v in value.items()]
    return {"type": "record", "name": name, "fields": fields}


def encode_records(extension, records):
    file = io.BytesIO()
    match extension:
        case "json":
            return json.dumps(records, indent=1)
        case "jsonl":
            return format_lines(*records)
        case "xml":
            return f"<orders>{format_xml('order', records)}</orders>"
        case "avro":
            fastavro.writer(file, infer_avro_type("order", records[0]), records)
        case "parquet":
            pq.write_table(pa.Table.from_pylist(records), file)
    return file.getvalue()


def build_column_options(**columns):
    return {
        f"columns.{name}.{key}": value
        for name, options in columns.items()
        for key, value in options.items()
    }


def assert_not_stored(project, *texts):
    """Checks the warehouse and the work bucket. The rows of staged files are in the warehouse."""
    for path in project.path.rglob("*"):
        if path.is_file() and "landing" not in path.parts:
            assert not [text for text in texts if text.encode() in path.read_bytes()], path


@pytest.fixture(autouse=True)
def hash_key(project):
    project.env["HASH_KEY"] = HASH_KEY


@pytest.mark.parametrize("extension", ["json", "jsonl", "xml", "avro", "parquet"])
def test_nested_formats_produce_same_rows(converter, extension):
    result = converter.convert_file(
        f"orders.{extension}",
        encode_records(extension, ORDERS),
        flatten=1,
        exclude=["customer_ssn", "cards.number"],
        **({"records": "order"} if extension == "xml" else {}),
        **build_column_options(
            email=HASHED,
            pin={"from": "customer.home.pin", **HASHED},
            city={"from": ["customer.home.city", "City"]},
        ),
    )
    first, second = result.rows
    assert {name for name, value in second.items() if value is not None} == {"id"}
    assert json.loads(first.pop("cards")) == [{"kind": "visa"}, {"kind": "gift"}]
    assert json.loads(first.pop("customer_home")) == {"city": "Oslo", "pin": compute_hash("1234")}
    assert first.pop("customer", None) is None
    assert first == {
        "id": 1,
        "email": compute_hash(EMAIL),
        "customer_name": "Zoë",
        "customer_age": 41,
        "pin": compute_hash("1234"),
        "city": "Oslo",
    }


def test_value_has_same_hash_in_every_format(converter):
    record = {"email": EMAIL, "code": 42, "day": date(2024, 3, 21), "price": Decimal("1.25")}
    workbook, xlsx = openpyxl.Workbook(), io.BytesIO()
    workbook.active.append(list(record))
    workbook.active.append(list(record.values()))
    workbook.save(xlsx)
    files = {
        "a.csv": f"Email,code,day,price\n{EMAIL},42,2024-03-21,1.25\n",
        "a.jsonl": format_lines(record | {"day": "2024-03-21", "price": 1.25}),
        "a.parquet": encode_records("parquet", [record | {"code": 42.0}]),
        "a.xlsx": xlsx.getvalue(),
    }
    options = build_column_options(**dict.fromkeys(record, HASHED))
    expected = {name: compute_hash(str(value)) for name, value in record.items()}
    for name, data in files.items():
        assert converter.convert_file(name, data, **options).rows == [expected], name


def test_from_list_selects_first_field_with_value(converter):
    changes = format_lines(
        {"before": None, "after": {"id": 1, "name": "Ann"}, "source": {"lsn": 10}},
        {"after": {"id": 1, "name": None}, "before": {"id": 1, "name": "Ann"}, "source": {}},
        {"before": {"id": 2, "name": "Bob"}, "after": None, "source": {"lsn": 12}},
    )
    options = build_column_options(
        id={"from": ["after.id", "before.id"]},
        name={"from": ["after.name", "before.name"]},
        lsn={"from": "source.lsn"},
    )
    result = converter.convert_file(
        "a.jsonl", changes, exclude=["before", "after", "source"], **options
    )
    assert result.rows == [
        {"id": 1, "name": "Ann", "lsn": 10},
        {"id": 1, "name": None, "lsn": None},
        {"id": 2, "name": "Bob", "lsn": 12},
    ]

    options = build_column_options(
        city={"from": ["ship.city", "Town", "City"]}, total={"from": "Amt."}
    )
    text = 'City,Town,Amt.,ship\nA,B,1,\nC,,2,\n,,3,\nD,E,4,"{""city"":""F""}"\n'
    result = converter.convert_file("a.csv", text, **options)
    assert result.table.column_names == ["city", "total", "ship"]
    assert result.get_column("city") == ["B", "C", None, "F"]
    assert result.get_column("total") == [1, 2, 3, 4]


def test_flatten_limits_levels_and_keeps_declared_objects(converter):
    text = format_lines(
        {"a": {"b": {"c": {"d": 1}}, "list": [1]}, "meta": {"x": 1}, "mixed": {"y": 1.5}},
        {"a": {}, "mixed": "none"},
    )
    result = converter.convert_file("a.jsonl", text, flatten=2, **{"columns.meta": "json"})
    assert [{k: v for k, v in row.items() if v is not None} for row in result.rows] == [
        {"a_b_c": '{"d": 1}', "a_list": "[1]", "meta": '{"x": 1}', "mixed_y": Decimal("1.5")},
        {"mixed": "none"},
    ]


@pytest.mark.parametrize("is_split", [False, True])
def test_flattened_name_collision_is_refused_until_renamed(project, is_split):
    config = '[pipelines.a]\nfiles = "*"\ntable = "a"\nflatten = 1\n'
    project.write_config(config)
    records = [{"id": 1, "customer_name": "top"}, {"id": 2, "customer": {"name": "nested"}}]
    project.landing.put_object("1.jsonl", format_lines(*(records[:1] if is_split else records)))
    if is_split:
        project.run_cli("run")
        project.landing.put_object("2.jsonl", format_lines(records[1]))
    result = project.run_cli("run", status=1)
    assert "`customer_name` and `customer.name`" in result.stdout + result.stderr

    project.write_config(config + 'columns.buyer.from = "customer.name"\n')
    project.run_cli("run")
    assert project.query_rows("SELECT customer_name, buyer FROM a ORDER BY id") == [
        {"customer_name": "top", "buyer": None},
        {"customer_name": None, "buyer": "nested"},
    ]


def test_table_template_needs_protected_field_in_only_some_tables(project):
    project.write_config(
        '[pipelines.a]\nfiles = "{name}.csv"\ntable = "{name}"\nexclude = ["ssn"]\n'
    )
    project.landing.put_object("people.csv", f"id,ssn\n1,{SSN}\n")
    project.landing.put_object("orders.csv", "id,total\n1,2\n")
    project.landing.put_object("staff.csv", f"id,ssns\n1,{SSN}\n")
    result = project.run_cli("run", status=1)
    assert "it has no field `ssn`" in result.stdout + result.stderr
    assert "did you mean `ssns`" in result.stdout + result.stderr
    assert project.query_column("SELECT total FROM people, orders") == [2]
    assert_not_stored(project, SSN)


def test_failed_fetch_does_not_quote_protected_records(project, api):
    api.handler = lambda _: {"data": [{"ssn": SSN}], "status": "partial"}
    project.write_config(f"""
        [pipelines.a]
        fetch = {{ url = "{api.url}/orders", expect.status = "complete" }}
        records = "data"
        table = "a"
        exclude = ["ssn"]
    """)
    result = project.run_cli("run", "a", status=1)
    assert "status" in result.stdout + result.stderr
    assert SSN not in result.stdout + result.stderr
    assert_not_stored(project, SSN)


def test_fetched_response_is_flattened_and_hashed(project, api):
    api.handler = lambda request: {"data": ORDERS}
    project.write_config(f"""
        [pipelines.a]
        fetch.url = "{api.url}/orders"
        records = "data"
        table = "a"
        flatten = 2
        exclude = ["cards", "customer.ssn"]
        columns.email.hash = {{ secret = "HASH_KEY" }}
    """)
    project.run_cli("run", "a")
    [row] = project.query_rows("SELECT * FROM a WHERE id = 1")
    assert {name: value for name, value in row.items() if not name.startswith("_")} == {
        "id": 1,
        "email": compute_hash(EMAIL),
        "customer_name": "Zoë",
        "customer_age": 41,
        "customer_home_city": "Oslo",
        "customer_home_pin": 1234,
    }


def test_cleartext_reaches_no_stored_object_or_output(project):
    project.write_config("""
        [pipelines.people]
        files = "*"
        table = "people"
        mode = "merge"
        key = ["email"]
        max_rejected = 3
        exclude = ["ssn"]
        columns.age = "integer"
        columns.email.hash = { secret = "HASH_KEY" }
    """)
    header, row = "email,name,ssn,age\n", f"{EMAIL},Zoë,{SSN},"
    invalid_rows = f'{row}old\n{row}1,extra\n{EMAIL},"Al,{SSN},1\nb@x,"Bo,x,2\n'
    files = {
        "1.csv": f"Export for {EMAIL}\n\n{header}{row}41\n{invalid_rows}",
        "2.jsonl": format_lines({"email": EMAIL, "age": 42}) + f'{{"ssn": "{SSN}" "{EMAIL}"}}\n',
        "refused-rows.csv": header + f"{row}old\n" * 4,
        "refused-header.csv": f"{row}41\n{row}42\n",
        "refused-syntax.json": f'[{{"age": 1}} {{"ssn": "{SSN}"}}]',
    }
    host, output = project.start_function("cloud-run"), ""
    for name, text in files.items():
        project.landing.put_object(name, text)
        assert host.send_object_event(project.landing, name)
    for status, *command in [
        (0, "inspect", "1.csv"),
        (1, "inspect", "refused-rows.csv"),
        (1, "rejects", "people"),
        (1, "status"),
    ]:
        result = project.run_cli(*command, status=status)
        output += result.stdout + result.stderr

    assert project.query_rows("SELECT email, age FROM people") == [
        {"email": compute_hash(EMAIL), "age": 42}
    ]
    raw_rows = project.query_column("SELECT raw FROM people_rejects ORDER BY _source, line")
    expected_row = {"email": compute_hash(EMAIL), "name": "Zoë", "age": "old"}
    assert [raw and json.loads(raw) for raw in raw_rows] == [expected_row, "", "", ""]
    secrets = ["example", SSN, "078_05", HASH_KEY]
    assert not [text for text in secrets if text in output + json.dumps(host.logs)]
    assert_not_stored(project, *secrets)


def test_protected_fields_are_removed_from_text_and_raw_documents(converter):
    document = {"id": 1, "ssn": SSN, "owner": json.dumps({"ssn": SSN})}
    result = converter.convert_file(
        "a.jsonl", format_lines(document), raw=True, exclude=["ssn", "owner.ssn"]
    )
    assert json.loads(result.get_column("data")[0]) == {"id": 1, "owner": "{}"}

    rows = [
        f'<r><id>1</id><p ssn="{SSN}"><n>Al</n></p></r>',
        f"<r><id>2</id><p>see <ssn>{SSN}</ssn></p></r>",
        f"<r><id>3</id>see <p><ssn>{SSN}</ssn></p></r>",
    ]
    result = converter.convert_file(
        "a.xml", f"<rs>{''.join(rows)}</rs>", records="r", exclude=["p.ssn"], max_rejected=2
    )
    assert result.rows == [{"id": 1, "p": '{"n":"Al"}'}]
    assert len(result.rejects) == 2
    assert SSN not in str(result.rejects)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"exclude": ["customer.snn"]}, "did you mean `customer.ssn`"),
        ({"exclude": ["ssn"], "flatten": 1}, "did you mean `customer.ssn`"),
        ({"exclude": ["cards.pan"]}, "`exclude` has `cards.pan`, which matches no field"),
        (build_column_options(emial=HASHED), "did you mean `email`"),
        (build_column_options(a={"from": ["id", "emial"], **HASHED}), "did you mean `email`"),
        (build_column_options(email={"hash.secret": "UNSET"}), "the secret UNSET is not set"),
    ],
)
def test_misspelt_protection_is_refused(converter, options, expected):
    assert expected in converter.convert_refused_file("a.jsonl", format_lines(*ORDERS), **options)
    assert converter.count_staged_rows() == 0


def test_table_remembers_matched_paths(project):
    config = '[pipelines.a]\nfiles = "*"\ntable = "a"\n'
    project.write_config(config + 'exclude = ["ssn"]\n')
    for name, text in [("1.csv", f"id,ssn\n1,{SSN}\n"), ("2.csv", "id,age\n2,41\n")]:
        project.landing.put_object(name, text)
        project.run_cli("run")

    project.write_config(config + 'exclude = ["ssn", "pan"]\n')
    project.landing.put_object("3.csv", f"id,card_number\n3,{CARD}\n")
    result = project.run_cli("run", status=1)
    assert "`exclude` has `pan`" in result.stdout + result.stderr
    assert CARD not in project.run_cli("inspect", "3.csv").stdout
    assert project.query_column("SELECT id FROM a ORDER BY id") == [1, 2]
    assert_not_stored(project, SSN, CARD)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ('exclude = ["id"]\nmode = "merge"\nkey = ["id"]', "the write mode needs"),
        ('exclude = ["a.b"]\ncolumns.c.from = "a.b"', "which `columns.c` loads"),
        ('columns.user.hash.secret = "K"', "part of the source's name"),
        ('columns.a = { type = "integer", hash.secret = "K" }', "a hash is text"),
        ('columns.a.hash.secret = "K"\ncolumns.b.from = "a"', "must have the same `hash`"),
        ('columns.a.hash = "pasted-key"', "expected a secret reference"),
        ("columns.a.from = []", "at least one field"),
        ("flatten = 1\nraw = true", "cannot be combined with `raw`"),
    ],
)
def test_contradictory_options_are_config_errors(project, options, expected):
    project.write_config(f'[pipelines.a]\nfiles = "{{user}}/*"\ntable = "a"\n{options}\n')
    assert expected in project.run_cli("check", status=2).stderr


def test_deployment_grants_hash_key_to_loader(project):
    project.write_file(
        "snowchute.toml",
        """
        storage = { landing = "s3://landing", work = "s3://work" }
        [snowflake]
        account = "a-b"
        user = "u"
        role = "r"
        warehouse = "w"
        database = "d"
        schema = "s"
        [pipelines.a]
        fetch.url = "https://api.example.com/a"
        schedule = "0 6 * * *"
        table = "a"
        columns.email.hash = { secret = "HASH_KEY" }
        """,
    )
    functions = json.loads(project.run_cli("deployment", "--cloud", "aws").stdout)["functions"]
    assert [name for name in functions if "HASH_KEY" in functions[name]["secrets"]] == [
        "object-created"
    ]

"""`snowchute inspect`."""

import gzip
import io
import re
import tomllib

import openpyxl
import pytest

from support.http_server import Response


def extract_suggested_config(output):
    return output.rsplit("\n\n", 1)[1]


def test_inspect_prints_dialect_types_reasons_rows_and_ddl(project):
    text = "Zip;Price;Seen;Stock\n00513;1,50;2024-03-21T06:00:00Z;3\n10005;2,25;;N/A\n"
    project.write_file("prices_2024.csv.gz", gzip.compress(text.encode("utf-16")))
    output = re.sub(" +", " ", project.run_cli("inspect", "prices_2024.csv.gz").stdout)
    for expected in [
        "2 rows, 4 columns",
        "format csv, encoding UTF-16LE, delimiter `;`",
        "zip text some values start with a zero",
        "price decimal(38,9)",
        "seen timestamp_tz its timestamps have a time zone",
        "stock text only cells like `N/A`",
        "00513 1.5 2024-03-21T06:00:00+00:00 3",
        'CREATE TABLE "PRICES"',
        '"SEEN" TIMESTAMP_TZ(9)',
        'files = "prices_*.csv.gz"',
    ]:
        assert expected in output


def test_types_are_inferred_from_the_entire_file_and_first_rows_are_printed(project):
    project.write_file("a.csv", "n\n" + "".join(f"{n}\n" for n in range(700_000)) + "0.5\n")
    output = project.run_cli("inspect", "a.csv", "--rows", "2").stdout
    assert "700,001 rows" in output
    assert "decimal(38,9)" in output
    assert output.split("First rows")[1].split("In Snowflake")[0].split() == ["n", "-", "0", "1"]


def build_workbook():
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for sheet in (workbook.active, workbook.create_sheet("Second")):
        sheet.append(["id"])
        sheet.append([1])
    workbook.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "data", "options", "row_count"),
    [
        ("a.csv", b"id,name\n1,Caf\xe9\n", {"encoding": "windows-1252"}, 1),
        ("a.csv", b"id,name\n1,a\n2,b\nEnd of report\n", {"skip_footer": 1}, 2),
        ("a.csv", b"id,name\n1,a\n2\n3,c\n", {"ragged_rows": True}, 3),
        ("a.csv", b"1,2.5\n2,3.5\n", {"header": False}, 2),
        ("a.csv", b'id,name\n1,"a \\"b\\" c"\n', {"escape": "\\"}, 1),
        ("a.csv", b'[{"id": 1}]', {"format": "json"}, 1),
        ("a.csv", b"id,a\n1,\xe9\nEnd\n", {"encoding": "windows-1252", "skip_footer": 1}, 1),
        ("a.jsonl", b'{"id": 1}\n{"id": 2, "id": 3}\n', {"max_rejected": 1}, 1),
        ("a.xlsx", build_workbook(), {"sheet": "Sheet"}, 1),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_suggested_pipeline_loads_a_refused_file(project, name, data, options, row_count):
    project.landing.put_object(f"in/{name}", data)
    output = project.run_cli("inspect", f"landing/in/{name}", status=1).stdout
    assert output.startswith("would refuse: ")
    pipeline = tomllib.loads(extract_suggested_config(output))["pipelines"]["a"]
    assert pipeline == {"files": "in/" + name.replace(".", "*."), "table": "a", **options}
    project.write_config(extract_suggested_config(output))
    project.run_cli("run")
    assert project.query_column("SELECT COUNT(*) FROM a") == [row_count]


def test_ambiguous_option_lists_its_alternative(project):
    project.write_file("a.csv", "day\n03/04/2024\n")
    output = project.run_cli("inspect", "a.csv", "-o", "columns.day=date", status=1).stdout
    assert 'columns.day = "date"\ndate_format = "%d/%m/%Y"' in extract_suggested_config(output)
    assert '# The file does not rule out date_format = "%m/%d/%Y"' in output


def test_unsupported_file_gets_no_suggestion(project):
    project.write_file("a.csv", "%PDF-1.7")
    output = project.run_cli("inspect", "a.csv", status=1).stdout
    assert "it is a PDF" in output
    assert "[pipelines" not in output


@pytest.mark.parametrize("kind", ["local", "s3"])
@pytest.mark.usefixtures("warehouse")
def test_landing_file_is_read_with_its_pipeline_options_and_table_schema(project, kind):
    project.use_buckets(kind)
    project.write_config('[pipelines.sales]\nfiles = "{shop}/*.csv"\ntable = "sales"')
    project.landing.put_object("north/1.csv", "units\n1\n")
    project.run_cli("run")
    project.landing.put_object("north/2.csv", "units\nn/a\n2\n")
    project.landing.put_object("north/3.csv", "units\n2x\n2\n")
    for argument in ("north/2.csv", f"{project.landing.url}/north/2.csv"):
        output = project.run_cli("inspect", argument, status=1).stdout
        assert (
            extract_suggested_config(output)
            == '# Set in [pipelines.sales]:\nnull_values = ["n/a"]\n'
        )
        assert re.search(r"shop +text", output)
    # A mistyped number must not be suggested for `null_values`.
    assert 'columns.units = "text"' in project.run_cli("inspect", "north/3.csv", status=1).stdout
    assert project.query_column("SELECT units FROM sales") == [1]


def test_url_yields_a_fetch_pipeline_and_stores_nothing(project, api):
    api.handler = lambda _: Response(200, b'{"shop": 7, "items": [{"id": 1}, {"id": 2}]}')
    url = f"{api.url}/v1/stock"
    assert 'records = "items"' in project.run_cli("inspect", url).stdout
    output = project.run_cli("inspect", url, "--records", "items").stdout
    assert project.work.list_keys() == []
    project.write_config(extract_suggested_config(output))
    project.run_cli("run")
    assert project.query_column("SELECT id FROM stock WHERE shop = 7 ORDER BY id") == [1, 2]


@pytest.mark.parametrize("text", ["", "id,name\n"])
def test_file_with_no_rows_is_described(project, text):
    project.write_file("a.csv", text)
    assert "a.csv: 0 rows" in project.run_cli("inspect", "a.csv").stdout

"""Sheet patterns, and sources whose sheets or members go to several tables."""

import io
import json

import openpyxl

from support.archives import build_zip
from support.http_server import Response
from support.load_helpers import query_rows


def build_workbook(sheets: dict[str, list[list[object]]], hidden: str = "") -> bytes:
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name == hidden else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(buffer)
    return buffer.getvalue()


def test_loads_matching_sheets_into_one_table(project):
    project.write_config("""
        [pipelines.p]
        files = "*.xlsx"
        sheet = "sales {region}"
        table = "t"
    """)
    sheets = {
        "Sales North": [["id", "amount"], [1, 10], [2, 20], ["Total", 30]],
        "Notes": [["text"], ["ignored"]],
        "SALES South": [["Amount", "ID"], [5, 3]],
        "Sales Old": [["id", "amount"], [9, 9]],
        "Sales West": [],
    }
    project.landing.put_object("a.xlsx", build_workbook(sheets, hidden="Sales Old"))
    project.landing.put_object("b.xlsx", build_workbook({"Notes": sheets["Notes"]}))
    assert "no visible sheet that matches" in project.run_cli("run", status=1).stderr
    expected = [(1, 10, "North"), (2, 20, "North"), (3, 5, "South")]
    assert query_rows(project, "id, amount, region") == expected


def test_loads_each_sheet_into_its_own_table(project, warehouse):
    project.write_config("""
        [pipelines.p]
        files = "*.xlsx"
        table = "erp_{sheet}"
        on_overwrite = "replace"
    """)
    sheets = {"Orders": [["id"], [1]], "Größe 'x'": [["code"], ["a"]], "Sheet3": []}
    project.landing.put_object("a.xlsx", build_workbook(sheets))
    output = project.run_cli("inspect", "a.xlsx").stdout
    assert "a table for each of `Orders`, `Größe 'x'`" in output
    assert '"ERP_ORDERS"' in output
    assert "1 source to load into" in project.run_cli("run", "--dry-run").stdout
    assert project.work.list_keys("routes/") == project.work.list_keys("receipts/") == []

    host = project.start_function()
    assert host.send_object_event(project.landing, "a.xlsx")
    assert host.send_object_event(project.landing, "a.xlsx")
    project.landing.put_object("b.xlsx", build_workbook({"Orders": [["id"], [2]]}))
    assert host.send_timer_event(None)
    assert query_rows(project, "id", "erp_orders") == [(1,), (2,)]
    assert query_rows(project, "code", "erp_grosse_x") == [("a",)]
    report = json.loads(project.run_cli("status", "p", "a.xlsx", "b.xlsx", "--json").stdout)
    assert [table["done"] for table in report["pipelines"][0]["load"]["tables"]] == [1, 2]
    assert [source["source"] for source in report["sources"]] == ["a.xlsx", "a.xlsx", "b.xlsx"]

    project.run_cli("unload", "a.xlsx", "--table", "erp_orders")
    assert "2 sources" not in project.run_cli("reload", "p").stdout
    assert query_rows(project, "id", "erp_orders") == [(2,)]
    # The rows of a sheet that a correction has removed do not remain unnoticed.
    project.landing.put_object("a.xlsx", build_workbook({"Orders": [["id"], [3]]}))
    assert "the earlier version's rows are retained" in project.run_cli("run", status=1).stderr
    assert query_rows(project, "id", "erp_orders") == [(2,), (3,)]


def test_refuses_a_workbook_unless_every_sheet_gets_a_table(project):
    config = '[pipelines.p]\nfiles = "*"\nsheet = "{name} data"\ntable = "{name}"\nmax_tables = 3\n'
    project.write_config(config)
    rows = [["id"], [1]]
    project.landing.put_object("a.xlsx", build_workbook({"a-b data": rows, "a b data": rows}))
    project.landing.put_object("b.csv", "id\n1\n")
    project.landing.put_object("c.xlsx", build_workbook({f"{n} data": rows for n in "wxyz"}))
    stderr = project.run_cli("run", status=1).stderr
    assert "`a b` and `a-b` both name the table a_b" in stderr
    assert "b.csv: it is not a workbook" in stderr
    assert "more than 3 tables" in stderr
    assert project.work.list_keys("routes/") == []
    assert "both name the table" in project.run_cli("status", "a.xlsx", status=1).stdout

    project.write_config(config + 'table_aliases = { "a b" = "a-b" }')
    project.run_cli("run", status=1)
    assert query_rows(project, "id", "a_b") == [(1,), (1,)]


def test_routes_members_and_parts(project):
    project.write_config("""
        [pipelines.members]
        files = "{partner}/*.zip"
        members = "{name}.csv"
        table = "{partner}_{name}"
        [pipelines.parts]
        files = "export/{day}/{name}.csv"
        multipart = true
        table = "{name}"
    """)
    members = {"users.csv": "id,name\n1,ann\n", "x/items.csv": "sku\na\n"}
    project.landing.put_object("acme/1.zip", build_zip(members))
    project.landing.put_object("export/mon/cars.csv", "id\n1\n")
    project.landing.put_object("export/mon/vans.csv", "code\nv\n")
    project.run_cli("run")
    assert query_rows(project, "id, name, sku", "acme_users, acme_items") == [(1, "ann", "a")]
    assert query_rows(project, "id, code, cars.day", "cars, vans") == [(1, "v", "mon")]


def test_retains_a_fetched_workbook_until_every_table_has_loaded(project, api):
    workbook = build_workbook({"a": [["id"], [1]], "b": [["id"], ["x"]]})
    api.handler = lambda request: Response(200, body=workbook)
    config = f"""
        [pipelines.p]
        fetch.url = "{api.url}/report.xlsx"
        table = "{{sheet}}"
        retention = "0s"
    """
    project.write_config(config + "columns.id = 'integer'")
    project.run_cli("run", status=1)
    assert len(project.work.list_keys("responses/")) == 1
    project.write_config(config)
    project.run_cli("run")
    assert query_rows(project, "a.id || b.id", "a, b") == [("1x",)]
    assert project.work.list_keys("responses/") == []

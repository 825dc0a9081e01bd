"""`table` with placeholders: one pipeline that loads a table for each value of a capture."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

from support.load_helpers import put_landing_file, query_rows
from support.project import Project

ROUTED = '[pipelines.p]\nfiles = "in/{name}/*.csv"\ntable = "{name}"\n'


def read_load_status(project: Project, status: int = 0) -> dict:
    report = json.loads(project.run_cli("status", "p", "--json", status=status).stdout)
    return report["pipelines"][0]["load"]


def list_tables(project: Project) -> list[str]:
    sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB '_*' ORDER BY 1"
    return project.query_column(sql)


def test_loads_and_maintains_a_table_for_each_capture(project, warehouse):
    project.write_config(ROUTED + "max_rejected = 1\ncolumns.id = 'integer'")
    put_landing_file(project, "in/Order Items/1.csv", "id,name\n1,bolt\nx,nut\n")
    put_landing_file(project, "in/2024/1.csv", "id,total\n2,5\n")

    preview = project.run_cli("run", "--dry-run").stdout
    assert "order_items" in preview
    assert "t_2024" in preview
    assert "CREATE TABLE" in preview
    assert project.work.list_keys("routes/") == project.work.list_keys("receipts/") == []

    assert "2 rows from 2 sources into 2 tables" in project.run_cli("run").stdout
    put_landing_file(project, "in/2024/2.csv", "id,total\n3,6\n")
    assert project.start_function().send_object_event(project.landing, "in/2024/2.csv")
    # The capture is not a column, so the file's own `name` keeps that name.
    assert query_rows(project, "id, name", "order_items") == [(1, "bolt")]
    assert query_rows(project, "id", "t_2024") == [(2,), (3,)]
    status = read_load_status(project)
    assert (status["done"], [table["done"] for table in status["tables"]]) == (3, [1, 2])
    assert "x,nut" in project.run_cli("rejects").stdout

    project.run_cli("unload", "in/2024/1.csv")
    assert "nothing new" in project.run_cli("run").stdout
    assert query_rows(project, "id", "t_2024") == [(3,)]
    assert "t_2024" in project.run_cli("status", "in/2024/1.csv", status=1).stdout
    project.run_cli("reload", "in/2024/1.csv", "--table", "t_2024")
    assert query_rows(project, "id", "t_2024") == [(2,), (3,)]


def test_refuses_names_that_belong_to_anything_else(project):
    other_pipelines = """
        [pipelines.payroll]
        files = "hr/*.csv"
        table = "payroll"
        [pipelines.other]
        files = "other/{name}/*.csv"
        table = "{name}"
    """
    project.write_config(ROUTED + "mode = 'replace'\n" + other_pipelines)
    project.run_cli("load", project.write_file("own.csv", "id\n7\n"), "--table", "manual")
    put_landing_file(project, "other/taken/1.csv", "id\n7\n")
    put_landing_file(project, "in/orders/1.csv", "id\n1\n", minute=0)
    expected_reasons = {
        "Orders": "both name the table orders",
        "PAYROLL": "belongs to the pipeline `payroll`",
        "taken": "belongs to the pipeline `other`",
        "manual": 'adopt_tables = ["manual"]',
        "orders rejects": "rejected rows",
        "sqlite_x": "SQLite reserves",
        "---": "no letter or digit",
        "x" * 121: "at most 120",
    }
    for name in [*expected_reasons, "_snowchute_orders", 'a"; DROP TABLE manual; --']:
        put_landing_file(project, f"in/{name}/1.csv", "id\n2\n", minute=1)
    project.run_cli("run", status=1)

    reasons = {s["source"]: s["reason"] for s in read_load_status(project, 1)["sources"]}
    assert len(reasons) == len(expected_reasons)
    for name, expected in expected_reasons.items():
        assert expected in reasons[f"in/{name}/1.csv"]
    assert list_tables(project) == [
        *("a_drop_table_manual", "manual", "orders", "snowchute_orders", "taken")
    ]
    union = "SELECT id FROM manual UNION ALL SELECT id FROM taken UNION ALL SELECT id FROM orders"
    assert project.query_column(union) == [7, 7, 1]
    assert "8 sources refused before" in project.run_cli("run", status=1).stderr
    assert "both name the table" in project.run_cli("reload", "in/Orders/1.csv", status=1).stderr

    # Each suggested option works, and `unload` dismisses a source that has no table.
    options = """
        mode = 'replace'
        adopt_tables = ["man*"]
        table_aliases = { Orders = "orders", PAYROLL = "partner payroll" }
    """
    project.run_cli("unload", "in/taken/1.csv", "in/*x/1.csv", "in/---/1.csv", "in/*cts/1.csv")
    project.run_cli("query", "DROP TABLE manual; DROP TABLE _snowchute_manual")
    project.run_cli("query", "CREATE TABLE manual (id INTEGER)")
    project.write_config(ROUTED + options + other_pipelines)
    project.run_cli("run")
    union = "SELECT id FROM manual UNION ALL SELECT id FROM partner_payroll UNION ALL "
    assert project.query_column(union + "SELECT id FROM orders") == [2, 2, 2]
    assert read_load_status(project)["unloaded"] == 5


def test_limits_tables_exactly_across_processes(project):
    project.write_config(ROUTED + "max_tables = 5")
    keys = [f"in/{name}{index}/1.csv" for index in range(8) for name in ("t", "T")]
    for key in keys:
        put_landing_file(project, key, "id\n1\n")
    hosts = [project.start_function(), project.start_function()]
    with ThreadPoolExecutor(len(keys)) as pool:
        events = [
            pool.submit(hosts[index % 2].send_object_event, project.landing, key)
            for index, key in enumerate(keys)
        ]
    assert all(event.result() for event in events)
    tables = list_tables(project)
    counts = " UNION ALL ".join(f"SELECT COUNT(*) AS n FROM {table}" for table in tables)
    assert project.query_column(counts) == [1] * 5
    refusals = [log for host in hosts for log in host.logs if log.get("event") == "load_refused"]
    assert len(refusals) == 11
    assert "Raise `max_tables`" in str(refusals)

    project.write_config(ROUTED)
    assert project.start_function().send_timer_event(None)
    assert len(list_tables(project)) == 8


def test_ledger_keeps_the_owner_when_the_work_bucket_is_lost(project):
    project.write_config(ROUTED)
    put_landing_file(project, "in/orders/1.csv", "id\n1\n", minute=5)
    project.run_cli("run")
    shutil.rmtree(project.path / ".snowchute/work")
    put_landing_file(project, "in/ORDERS/0.csv", "id\n2\n", minute=0)
    assert "orders: repaired 1 receipt" in project.run_cli("reconcile").stdout
    assert "both name the table orders" in project.run_cli("run", status=1).stderr
    assert query_rows(project, "id", "orders") == [(1,)]

    project.run_cli("query", "DELETE FROM orders")
    project.run_cli("reconcile", "--table", "orders")
    project.run_cli("run", status=1)
    assert query_rows(project, "id", "orders") == [(1,)]


def test_pipelines_of_one_prefix_share_their_tables(project):
    project.write_config("""
        [pipelines.full]
        files = "in/{name}/LOAD*.csv"
        table = "raw_{name}"
        header = ["id"]
        [pipelines.p]
        files = "in/{name}/2*.csv"
        table = "raw_{name}"
    """)
    put_landing_file(project, "in/a/LOAD1.csv", "1\n")
    put_landing_file(project, "in/a/2024.csv", "id\n2\n")
    project.run_cli("run")
    assert query_rows(project, "id", "raw_a") == [(1,), (2,)]


def test_routes_directories_with_their_completion_markers(project):
    project.write_config(ROUTED + "completion_marker = '_SUCCESS'")
    for key in ["in/a/1.csv", "in/a/2.csv", "in/b/1.csv"]:
        put_landing_file(project, key, "id\n1\n", minute=0)
    put_landing_file(project, "in/a/_SUCCESS", "", minute=1)
    host = project.start_function()
    assert host.send_object_event(project.landing, "in/a/_SUCCESS")
    assert host.send_object_event(project.landing, "in/b/1.csv")
    assert list_tables(project) == ["a"]
    assert query_rows(project, "_source", "a") == [("in/a/",)] * 2


def test_delivers_routed_tables_by_snowpipe_and_passes_doctor(project, snowflake):
    project.write_config(ROUTED + "delivery = 'snowpipe'")
    put_landing_file(project, "in/a/1.csv", "id\n1\n")
    put_landing_file(project, "in/b b/1.csv", "code\nx\n")
    project.run_cli("run")
    assert snowflake.query_rows("SELECT id, code FROM a, b_b") == [{"id": 1, "code": "x"}]
    assert "PUBLIC.B_B" in project.run_cli("doctor").stdout


def test_loads_a_table_in_another_database(project, snowflake):
    other = snowflake.create_other_database()
    project.write_config(f"""
        [pipelines.default]
        files = "a/*.csv"
        table = "t"
        [pipelines.p]
        files = "b/{{name}}.csv"
        table = "{{name}}"
        snowflake_database = "{other}"
        mode = "merge"
        key = ["id"]
    """)
    put_landing_file(project, "a/t.csv", "id\n1\n")
    put_landing_file(project, "b/t.csv", "id\n2\n")
    project.run_cli("run")
    assert snowflake.query_rows("SELECT id FROM t") == [{"id": 1}]
    assert snowflake.query_rows(f"SELECT id FROM {other}.public.t") == [{"id": 2}]
    ledger = f"SELECT source_name FROM {other}.snowchute.public__t WHERE kind = 'loaded'"
    assert snowflake.query_rows(ledger) == [{"source_name": "b/t.csv"}]
    assert f"create a table in {other}.SNOWCHUTE" in project.run_cli("doctor").stdout
    assert f"from {other.lower()}.public.t: 1 row" in project.run_cli("unload", "p").stdout
    assert snowflake.query_rows("SELECT id FROM t") == [{"id": 1}]

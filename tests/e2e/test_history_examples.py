"""The examples of deletes and history, with each file loaded by an event in the worst order."""

import tomllib

import tomlkit

from support.load_helpers import query_rows, slow_on_snowflake
from support.process import ROOT

EXAMPLES = ROOT / "examples"


def load_example(project, name):
    """Configures the example's pipelines, and sends an event for each file, newest first."""
    config = tomllib.loads((EXAMPLES / name / "snowchute.toml").read_text())
    project.write_config(tomlkit.dumps({"pipelines": config["pipelines"]}))
    landing, host = EXAMPLES / name / "landing", project.start_function()
    paths = sorted((path for path in landing.rglob("*") if path.is_file()), reverse=True)
    for path in sorted(paths, key=lambda path: path.name.startswith("LOAD")):
        key = str(path.relative_to(landing))
        project.landing.put_object(key, path.read_bytes())
        assert host.send_object_event(project.landing, key)


@slow_on_snowflake
def test_aws_dms_example_keeps_the_history_of_each_table(project, warehouse):
    load_example(project, "aws-dms")
    start, moved, deleted = "2024-03-01T00:00:00", "2024-03-02T09:30:00", "2024-03-02T11:15:00"
    assert query_rows(project, "id, _valid_from, city, _valid_to", "customers") == [
        (1, start, "London", moved),
        (1, moved, "Paris", None),
        (2, start, "New York", deleted),
        (3, "2024-03-02T10:00:00", "Austin", None),
    ]
    prices = query_rows(project, "_valid_from, price, _valid_to", "products")
    assert [(str(price), end) for _, price, end in prices] == [
        ("24.9", "2024-03-03T08:00:00"),
        ("19.9", None),
    ]


def test_headerless_dms_files_load_through_two_pipelines(project):
    options = 'table = "t"\nmode = "merge"\nkey = ["id"]\norder_by = "at"\n'
    options += 'delete_when = { column = "op", equals = "D" }\n'
    project.write_config(
        f'[pipelines.full]\nfiles = "LOAD*.csv"\nheader = ["at", "id", "v"]\n{options}'
        f'[pipelines.changes]\nfiles = "2*.csv"\nheader = ["op", "at", "id", "v"]\n{options}'
    )
    project.landing.put_object("20240302.csv", "D,2024-03-02 00:00:00.000000,1,\n")
    project.landing.put_object(
        "LOAD00000001.csv", "2024-03-01 00:00:00.000000,1,a\n2024-03-01 00:00:00.000000,2,b\n"
    )
    project.run_cli("run")
    assert query_rows(project, "id, v") == [(2, "b")]


def test_debezium_example_marks_a_deleted_customer(project):
    load_example(project, "debezium")
    assert query_rows(project, "id, name, email, _deleted", "customers") == [
        (1, "Ada", "ada@example.org", False),
        (2, "Grace", "grace@example.com", True),
        (3, "Edsger", "edsger@example.com", False),
    ]


def test_daily_snapshot_example_inserts_a_late_day(project):
    load_example(project, "daily-snapshot")
    late_file = EXAMPLES / "daily-snapshot/late/2024-03-02.csv"
    project.landing.put_object(f"accounts/{late_file.name}", late_file.read_bytes())
    project.run_cli("run")
    assert query_rows(project, "id, _valid_from, plan, _valid_to", "accounts") == [
        (1, "2024-03-01", "basic", "2024-03-02"),
        (1, "2024-03-02", "pro", "2024-03-03"),
        (1, "2024-03-03", "basic", None),
        (2, "2024-03-01", "basic", "2024-03-03"),
        (3, "2024-03-03", "pro", None),
    ]

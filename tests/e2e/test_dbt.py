"""Tests `snowchute dbt-sources`, and that dbt parses its output."""

import json
import subprocess

import pytest
import yaml

from support.process import get_tool_path

CONFIG = """
    [pipelines.orders]
    files = "orders/*.json"
    table = "order"
    mode = "merge"
    key = ["id"]
    child_tables.order_items = "items"
    freshness = "26h"

    [pipelines.partners]
    files = "partners/{name}/*.csv"
    table = "{name}"
    freshness = "90s"

    [pipelines.refunds]
    files = "refunds/*.csv"
    table = "refunds"
"""
DBT_PROFILE = """
shop:
  outputs:
    default: {type: snowflake, account: a, user: u, password: p, database: d, schema: s}
"""


def generate_sources(project):
    project.write_config(CONFIG)
    order = {"id": 1, "no": 2.5, "größe {{ x }}": "L", "items": [{"sku": "a"}]}
    project.landing.put_object("orders/a.json", json.dumps(order))
    project.landing.put_object("partners/acme/a.csv", "id,day\n1,2024-03-01\n")
    project.run_cli("run")
    return project.run_cli("dbt-sources").stdout


def test_lists_tables_with_columns_and_freshness(project):
    [source] = yaml.safe_load(generate_sources(project))["sources"]
    tables = {table["name"]: table for table in source["tables"]}
    assert list(tables) == ["acme", "order", "order_items", "refunds"]
    assert [column["name"] for column in tables["order"]["columns"]][:3] == ["id", "no", "größe_x_"]
    assert [column["name"] for column in tables["order_items"]["columns"]][:1] == ["parent_id"]
    assert tables["order"]["config"] == {
        "loaded_at_field": "_loaded_at",
        "freshness": {"error_after": {"count": 26, "period": "hour"}},
    }
    assert tables["acme"]["config"]["freshness"]["error_after"] == {"count": 2, "period": "minute"}
    assert "config" not in tables["refunds"]
    assert "columns" not in tables["refunds"]


@pytest.mark.extra
def test_dbt_parses_generated_sources(project, snowflake):
    project.write_file("dbt/models/sources.yml", generate_sources(project))
    project.write_file("dbt/models/totals.sql", "SELECT * FROM {{ source('public', 'order') }}")
    project.write_file("dbt/profiles.yml", DBT_PROFILE)
    directory = project.write_file("dbt/dbt_project.yml", "{name: shop, profile: shop}").parent
    subprocess.run(
        [get_tool_path("dbt/bin/dbt"), "--warn-error", "--no-version-check", "parse"],
        cwd=directory,
        env={**project.env, "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DO_NOT_TRACK": "1"},
        check=True,
    )

    manifest = json.loads((directory / "target/manifest.json").read_text())
    order = manifest["sources"]["source.shop.public.order"]
    assert order["relation_name"].endswith('."PUBLIC"."ORDER"')
    assert snowflake.query_rows(f"SELECT count(*) AS n FROM {order['relation_name']}") == [{"n": 1}]
    assert order["columns"]["id"]["data_type"] == "NUMBER(38,0)"
    assert order["loaded_at_field"] == "_loaded_at"
    assert order["freshness"]["error_after"] == {"count": 26, "period": "hour"}

"""Schema changes and loads on tables with policies, attributes, or DDL that Snowflake rejects."""

import json
from decimal import Decimal

import pytest

from support.load_helpers import (
    configure_pipeline,
    list_receipts,
    put_landing_file,
    query_column_names,
    query_rows,
)
from support.snowflake import errors

MERGE = 'mode = "merge"\nkey = ["id"]'


def load_text(project, text, status=0):
    """Writes `text` as a new landing file, and returns the stderr of `run`."""
    put_landing_file(project, f"{len(project.landing.list_keys(''))}.csv", text)
    return project.run_cli("run", status=status).stderr


def describe_column(snowflake, name):
    [column] = [row for row in snowflake.query_rows("DESCRIBE TABLE t") if row["name"] == name]
    return column["type"], column["null?"], column["default"], column["comment"]


def protect_table(snowflake, protection):
    properties = snowflake.get_properties("t")
    if protection == "row access":
        properties.row_access_policy = "ID <> 1"
    else:
        properties.masking_policies = {"ID": "0"}
        is_inherited = protection == "inherited masking"
        properties.is_masking_inherited = properties.has_apply_privilege = is_inherited


@pytest.mark.parametrize("protection", ["row access", "masking", "inherited masking"])
def test_policy_blocks_a_merge_until_policy_exempt_is_set(project, snowflake, protection):
    configure_pipeline(project, MERGE)
    load_text(project, "id,v\n1,old\n2,old\n")
    protect_table(snowflake, protection)
    assert "policy_exempt = true" in load_text(project, "id,v\n1,new\n", status=1)
    assert list_receipts(project, "refused") == []

    # The role is now exempt, so the policy exposes all rows and values.
    properties = snowflake.get_properties("t")
    properties.row_access_policy = properties.row_access_policy and "TRUE"
    properties.masking_policies = dict.fromkeys(properties.masking_policies, "ID")
    project.write_config(
        f'policy_exempt = true\n[pipelines.p]\nfiles = "*.csv"\ntable = "t"\n{MERGE}'
    )
    project.run_cli("run")
    assert query_rows(project, "id, v") == [(1, "new"), (2, "old")]


def test_running_function_detects_a_new_policy(project, snowflake):
    configure_pipeline(project, MERGE)
    host = project.start_function()
    for name in ("a.csv", "b.csv", "c.csv"):
        put_landing_file(project, name, "id,email\n1,x\n")
    assert host.send_object_event(project.landing, "a.csv")
    snowflake.get_properties("t").masking_policies = {"EMAIL": "'***'"}
    assert host.send_object_event(project.landing, "b.csv")
    protect_table(snowflake, "row access")
    assert not host.send_object_event(project.landing, "c.csv")
    snowflake.database.properties.clear()
    assert query_rows(project, "id, email, _source") == [(1, "x", "b.csv")]


@pytest.mark.parametrize("protection", ["row access", "masking"])
def test_protected_table_is_appended_to_and_not_widened(project, snowflake, protection):
    configure_pipeline(project)
    load_text(project, "id\n1\n")
    protect_table(snowflake, protection)
    assert "policy" in load_text(project, "id\n2.5\n", status=1)
    put_landing_file(project, "good.csv", "id,added\n3,x\n")
    assert project.start_function().send_object_event(project.landing, "good.csv")
    if protection == "row access":
        for command in (["reload", "0.csv"], ["unload", "0.csv"], ["reconcile"]):
            assert "policy_exempt = true" in project.run_cli(*command, status=1).stderr
    snowflake.database.properties.clear()
    assert query_rows(project, "id") == [(1,), (3,)]


def test_reserved_header_gets_a_suffix(project, snowflake):
    names = ["current_date", "current_time", "current_timestamp", "current_user"]
    names += ["localtime", "localtimestamp"]
    configure_pipeline(project)
    load_text(project, ",".join(names) + "\n1,2,3,4,5,6\n")
    assert query_rows(project, ", ".join(f"{name}_" for name in names)) == [(1, 2, 3, 4, 5, 6)]


def test_clustering_key_column_is_not_widened(project, snowflake):
    configure_pipeline(project)
    load_text(project, "id,n\n1,1\n")
    snowflake.query_rows("ALTER TABLE t CLUSTER BY (ID)")
    assert "clustering key" in load_text(project, "id,n\n2.5,2\n", status=1)
    assert not any("ADD COLUMN" in sql for sql in snowflake.statements)


@pytest.mark.parametrize(
    "rejected_ddl", ['DROP COLUMN "ID"', 'ADD COLUMN "BAD"', 'CREATE TABLE .*"BAD"']
)
def test_rejected_ddl_refuses_one_file_and_blocks_no_other(project, snowflake, rejected_ddl):
    configure_pipeline(project)
    is_first_load = rejected_ddl.startswith("CREATE")
    if not is_first_load:
        load_text(project, "id\n1\n")
    failure = errors.build_compilation_error("002012", "42601", "this DDL is invalid")
    snowflake.faults.fail_statement(rejected_ddl, failure, times=float("inf"))
    invalid_text = "id\n2.5\n" if "DROP" in rejected_ddl else "id,bad\n2,x\n"
    assert "this DDL is invalid" in load_text(project, invalid_text, status=1)
    assert len(list_receipts(project, "refused")) == 1

    host = project.start_function()
    put_landing_file(project, "good.csv", "id\n3\n")
    assert host.send_object_event(project.landing, "good.csv")
    assert query_column_names(project) == {"id"}
    snowflake.faults.clear_rules()
    put_landing_file(project, "wider.csv", "id\n4.5\n")
    assert host.send_object_event(project.landing, "wider.csv")
    assert query_rows(project, "id") == [(1,)] * (not is_first_load) + [(3,), (Decimal("4.5"),)]


def test_stored_migration_that_can_never_finish_is_aborted(project, snowflake):
    configure_pipeline(project)
    load_text(project, "id\n1\n")
    [lock] = snowflake.query_rows("SELECT schema_json FROM snowchute.public__t WHERE kind = 'lock'")
    schema = json.loads(lock["schema_json"])
    schema["columns"].append(schema["columns"][0] | {"name": "current_date", "key": None})
    snowflake.query_rows(f"""
        UPDATE snowchute.public__t SET schema_epoch = schema_epoch + 1,
            schema_json = '{json.dumps(schema)}',
            migration_json = '{{"fence":"_snowchute_1_00000000_fence","copies":[]}}'
        WHERE kind = 'lock'
    """)
    load_text(project, "id,current_date\n2,5\n")
    assert query_rows(project, "id, current_date_") == [(1, None), (2, 5)]


def test_float_is_never_cast_to_text(project, snowflake):
    configure_pipeline(project, "columns.v = 'float'")
    load_text(project, "v\n0.08072205302271099\n")
    project.landing.delete_object("0.csv")
    configure_pipeline(project, "columns.v = 'text'")
    put_landing_file(project, "later.csv", "v\nabc\n")
    project.run_cli("run", status=1)
    assert snowflake.query_rows("SELECT v FROM t") == [{"v": 0.08072205302271099}]


def test_longer_column_keeps_its_default_and_constraint(project, warehouse):
    definition = "code VARCHAR(5) NOT NULL DEFAULT 'x', price DECIMAL(5,2) NOT NULL"
    project.write_config()
    project.run_cli("query", f"CREATE TABLE t ({definition})")
    configure_pipeline(project, "columns = { code = 'text(20)', price = 'decimal(9,2)' }")
    load_text(project, "code,price\nlonger than five,1234567.89\n")
    project.run_cli("query", "INSERT INTO t (price) VALUES (1)")
    for values in ("NULL, 1", "'a', NULL"):
        project.run_cli("query", f"INSERT INTO t (code, price) VALUES ({values})", status=1)
    assert query_rows(project, "price, code") == [
        (1, "x"),
        (Decimal("1234567.89"), "longer than five"),
    ]
    if project.snowflake:
        assert not any("DROP COLUMN" in sql for sql in project.snowflake.statements)


def test_copied_column_keeps_its_comment_and_a_default_blocks_the_copy(project, snowflake):
    snowflake.query_rows("""
        CREATE TABLE t (n NUMBER(5,0) NOT NULL COMMENT 'it''s kept', d NUMBER(5,0) DEFAULT 7);
        INSERT INTO t (n) VALUES (1)
    """)
    configure_pipeline(project, "columns.n = 'decimal(9,2)'")
    load_text(project, "n\n2.25\n")
    assert describe_column(snowflake, "N") == ("NUMBER(9,2)", "N", None, "it's kept")
    configure_pipeline(project, "columns = { n = 'decimal(9,2)', d = 'decimal(9,2)' }")
    assert "would lose its default" in load_text(project, "n,d\n3,0.5\n", status=1)
    assert query_rows(project, "n, d") == [(1, 7), (Decimal("2.25"), 7)]

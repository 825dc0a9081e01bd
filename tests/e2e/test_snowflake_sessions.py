"""Commits on an account with default or unusual parameters: stale snapshots, locks and timeouts."""

import threading

import pytest

from support.load_helpers import (
    configure_pipeline,
    list_receipts,
    put_landing_file,
    query_ledger,
    query_rows,
)
from support.snowflake import SqlError, staged
from support.snowflake.connection import Connection

LEDGER = "snowchute.public__t"
COUNTER = 'snowchute."PUBLIC__T$COUNTER"'
MERGE = 'mode = "merge"\nkey = ["id"]'


def pause_before_first_transaction(monkeypatch):
    """Returns two events: one is set when a session is paused, and the other resumes it."""
    execute, is_paused, may_resume = Connection.execute_sql, threading.Event(), threading.Event()

    def execute_after_pause(self, sql):
        if sql == "BEGIN TRANSACTION" and not is_paused.is_set():
            is_paused.set()
            may_resume.wait(60)
        return execute(self, sql)

    monkeypatch.setattr(Connection, "execute_sql", execute_after_pause)
    return is_paused, may_resume


def test_session_misses_later_commits_but_sees_its_own_update(snowflake):
    snowflake.faults.stale_read_probability = 1
    snowflake.query_rows("""
        CREATE TABLE t (k VARCHAR, n INT, seen TIMESTAMP_TZ);
        INSERT INTO t SELECT column1, 0, CURRENT_TIMESTAMP()::TIMESTAMP_TZ
            FROM VALUES ('a'), ('b'), ('c')
    """)
    with Connection(snowflake.database) as session:
        snowflake.query_rows("""
            UPDATE t SET n = n + 1, seen = CURRENT_TIMESTAMP()::TIMESTAMP_TZ;
            DELETE FROM t WHERE k = 'c';
            INSERT INTO t (k, n) VALUES ('d', 0)
        """)
        session.execute_sql("BEGIN")
        session.execute_sql(
            "UPDATE t SET n = n + 1, seen = CURRENT_TIMESTAMP()::TIMESTAMP_TZ WHERE k = 'a'"
        )
        query = "SELECT k, n FROM t ORDER BY k"
        assert session.execute_sql(query).to_pydict() == {"K": ["a", "b", "c"], "N": [2, 0, 0]}
        session.execute_sql("COMMIT")
        assert session.execute_sql(query).to_pydict() == {"K": ["a", "b", "d"], "N": [2, 1, 0]}


def test_fake_session_reads_a_table_that_is_newer_than_its_snapshot(snowflake):
    snowflake.faults.stale_read_probability = 1
    snowflake.query_rows("CREATE TABLE earlier AS SELECT 1 AS n")
    with Connection(snowflake.database) as session:
        snowflake.query_rows("CREATE TABLE later AS SELECT 2 AS n; INSERT INTO earlier VALUES (3)")
        assert session.execute_sql("SELECT n FROM later").to_pydict() == {"N": [2]}
        assert session.execute_sql("SELECT MAX(n) AS n FROM earlier").to_pydict() == {"N": [3]}


@pytest.mark.parametrize(
    ("options", "concurrent_file"), [("", "a.csv"), (MERGE, "b.csv")], ids=["append", "merge"]
)
def test_commit_on_stale_snapshot_is_retried(
    project, snowflake, monkeypatch, options, concurrent_file
):
    configure_pipeline(project, options)
    put_landing_file(project, "first.csv", "id\n0\n")
    project.run_cli("run")
    snowflake.faults.stale_read_probability = 1
    is_paused, may_resume = pause_before_first_transaction(monkeypatch)
    put_landing_file(project, "a.csv", "id\n1\n")
    slow_process = project.spawn_cli("run")
    assert is_paused.wait(60)
    if concurrent_file != "a.csv":
        put_landing_file(project, concurrent_file, "id\n1\n")
    assert project.start_function().send_object_event(project.landing, concurrent_file)
    may_resume.set()
    assert slow_process.wait_for_exit() == 0

    assert snowflake.faults.stale_read_count > 0
    assert query_rows(project, "id, _source") == [(0, "first.csv"), (1, concurrent_file)]
    assert [entry["source_name"] for entry in query_ledger(project)].count("a.csv") == 1


@pytest.mark.parametrize(
    "change",
    [
        f"DROP TABLE {COUNTER}",
        f"DELETE FROM {COUNTER}",
        f"UPDATE {COUNTER} SET commit_number = 1000",
        # Reproduces a commit by a release that predates the counter.
        f"UPDATE {LEDGER} SET commit_number = commit_number + 1 WHERE kind = 'lock'",
    ],
    ids=["dropped", "emptied", "ahead", "behind"],
)
def test_counter_that_disagrees_with_the_ledger_is_reset(project, snowflake, change):
    configure_pipeline(project)
    host = project.start_function()
    for number in range(2):
        put_landing_file(project, f"{number}.csv", f"id\n{number}\n")
        assert host.send_object_event(project.landing, f"{number}.csv")
        counters = snowflake.query_rows(f"SELECT commit_number FROM {COUNTER}")
        assert counters == snowflake.query_rows(
            f"SELECT commit_number FROM {LEDGER} WHERE kind = 'lock'"
        )
        snowflake.query_rows(change)
    assert query_rows(project, "id") == [(0,), (1,)]


def test_failed_transaction_releases_its_lock(project, snowflake):
    configure_pipeline(project)
    name = r"it's $$; END; \ --.csv"
    put_landing_file(project, name, "id\n1\n")
    snowflake.faults.deny_statement(r'^INSERT INTO \S+\."T" ')
    assert "Insufficient privileges" in project.run_cli("run", status=1).stderr
    assert not any(lock.locked() for lock in snowflake.database.locks.values())
    snowflake.faults.clear_rules()
    project.run_cli("run")
    assert query_rows(project, "id, _source") == [(1, name)]


def test_transaction_that_fails_outside_a_block_keeps_its_lock(snowflake):
    snowflake.query_rows("CREATE TABLE t (n INT)")
    with pytest.raises(SqlError, match="Division by zero"):
        snowflake.query_rows("BEGIN; UPDATE t SET n = 1; SELECT 1 / 0; COMMIT")
    with pytest.raises(SqlError, match="has locked table"):
        snowflake.query_rows("ALTER SESSION SET LOCK_TIMEOUT = 0; UPDATE t SET n = 2")


def test_account_parameters_do_not_change_a_load(project, snowflake):
    snowflake.parameters |= {
        "QUOTED_IDENTIFIERS_IGNORE_CASE": "true",
        "TIMESTAMP_INPUT_FORMAT": "DD.MM.YYYY HH24:MI",
        "DEFAULT_DDL_COLLATION": "en-ci",
    }
    configure_pipeline(project, MERGE)
    put_landing_file(project, "a.csv", "id,größe\na,1\nA,2\n")
    project.run_cli("run")
    rows = snowflake.query_rows("SELECT * FROM t ORDER BY _source_row")
    assert [(row["id"], row["größe"]) for row in rows] == [("a", 1), ("A", 2)]
    assert snowflake.query_rows("DESCRIBE TABLE t")[1]["name"] == "GRÖßE"


def test_disabled_autocommit_fails_with_the_statement_to_run(project, snowflake):
    snowflake.parameters["AUTOCOMMIT"] = "false"
    failure = project.run_cli(
        "load", project.write_file("a.csv", "id\n1\n"), "--table", "t", status=1
    )
    assert "ALTER USER LOADER SET AUTOCOMMIT = TRUE" in failure.stderr


def test_copy_that_finds_no_field_commits_nothing(project, snowflake, monkeypatch):
    read = staged.read_file

    def read_upper_case_fields(database, path, fields, options):
        return read(database, path, [(name.upper(), flag) for name, flag in fields], options)

    monkeypatch.setattr(staged, "read_file", read_upper_case_fields)
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "id\n1\n")
    expected_message = "the number of copied rows differs from the number of staged rows"
    assert expected_message in project.run_cli("run", status=1).stderr
    assert (query_rows(project, "id"), list_receipts(project, "loaded")) == ([], [])


def test_request_timeout_is_within_the_functions_deadline(project, snowflake):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "id\n1\n")
    host = project.start_function("lambda")
    host.timeout_secs = 120
    assert host.send_object_event(project.landing, "a.csv")
    timeouts = [request.body["timeout"] for request in snowflake.requests if request.body]
    assert timeouts
    assert all(0 < timeout <= 120 for timeout in timeouts)

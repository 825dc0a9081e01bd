"""Loading with no bucket: uploads, the objects of a first load, and cleanup after a crash."""

import json
import math
import os
import signal
import sys
import time
from contextlib import closing

import pytest

from support.http_server import LOOPBACK, Response, Server, find_free_port, send_request
from support.process import Process, wait_until
from support.snowflake import auth
from support.snowflake.stage_storage import StageStorage

LOAD = ("load", "cities.csv", "--table", "cities", "--connection", "dev")
CITIES = [{"id": 1, "name": "Oslo"}, {"id": 2, "name": "Lima"}]
SELECT_CITIES = "SELECT id, name FROM cities ORDER BY id"


@pytest.fixture(name="account")
def configure_account(project, unused_snowflake):
    """An account with no ledger schema, and a project with a connection but no config."""
    unused_snowflake.query_rows("DROP SCHEMA SNOWCHUTE")
    project.env |= unused_snowflake.write_connection(project.path / "home")
    project.write_file("cities.csv", "id,name\n1,Oslo\n2,Lima\n")
    return unused_snowflake


def count_statements(account, start):
    return sum(sql.startswith(start) for sql in account.statements)


def list_leftovers(project, account):
    return account.stages.list_keys() + project.work.list_keys("staging/")


def test_first_load_creates_its_objects_and_leaves_no_file(project, account):
    assert "2 rows from 1 source" in project.run_cli(*LOAD).stdout
    assert "was loaded before" in project.run_cli(*LOAD).stdout
    # The ledger prevents a second load, even without the receipts of the work directory.
    for key in project.work.list_keys():
        project.work.delete_object(key)
    assert "was loaded before" in project.run_cli(*LOAD).stdout

    output = project.run_cli("query", SELECT_CITIES, "--connection", "dev", "--format", "json")
    assert json.loads(output.stdout) == [{"ID": 1, "NAME": "Oslo"}, {"ID": 2, "NAME": "Lima"}]
    assert [count_statements(account, f"CREATE {kind}") for kind in ("SCHEMA", "STAGE")] == [1, 1]
    assert list_leftovers(project, account) + project.work.list_keys("uploads/") == []
    assert account.parameters["READ_CONSISTENCY_MODE"] == "SESSION"
    assert not (project.path / ".snowchute/warehouse.db").exists()


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param("s3", marks=pytest.mark.slow),
        pytest.param("gcs", marks=pytest.mark.slow),
        pytest.param("azure", marks=pytest.mark.extra),
    ],
)
def test_upload_uses_the_credentials_of_each_cloud(project, account, clouds, api, kind):
    account.database.internal_bucket = clouds.create_bucket(kind, "stage")
    storage = StageStorage(kind, account.database.internal_bucket)
    account.stages.build_stage_info = storage.build_stage_info
    # The first upload is denied, as it is after the credentials have expired.
    api.handler = lambda request: (
        storage.forward_upload(request) if len(api.requests) > 1 else Response(403)
    )
    api.intercept_hosts(project, storage.host)
    project.write_file("cities.csv", "id,name\n1,Oslo\nx,Bern\n2,Lima\n")

    project.run_cli(*LOAD, "-o", "columns.id=integer", "-o", "max_rejected=1")

    assert account.query_rows(SELECT_CITIES) == CITIES
    assert account.query_rows("SELECT line FROM cities_rejects") == [{"line": 3}]
    assert (len(api.requests), count_statements(account, "PUT")) == (3, 2)
    assert list_leftovers(project, account) == []


@pytest.mark.slow
def test_fakesnow_accepts_the_login_and_put(project, account, tmp_path):
    """fakesnow's own server handles the login, PUT and upload. It has no SQL API for the rest."""
    port = find_free_port()
    command = [sys.executable, "-m", "uvicorn", "fakesnow.server:app", "--port", str(port)]
    server = Process([*command, "--host", LOOPBACK], project.env | {"TMPDIR": str(tmp_path)})
    fakesnow_url, stage = f"http://{LOOPBACK}:{port}", f"{account.database.name}/SNOWCHUTE/UPLOADS"

    def route_request(request):
        is_session_request = request.path.startswith(("/session", "/queries/"))
        url = (fakesnow_url if is_session_request else account.url) + request.target
        headers = {name: value for name, value in request.headers.items() if name != "host"}
        if b"COPY INTO" in request.body:
            for path in tmp_path.glob(f"fakesnow_bucket_*/{stage}/*/*.parquet"):
                key = f"{stage}/{path.parent.name}/{path.name}"
                account.database.internal_bucket.put_object(key, path.read_bytes())
        response = send_request(request.method, url, request.body, headers)
        if request.path == "/session/v1/login-request":
            token = {"authorization": f'Snowflake Token="{response.parse_json()["data"]["token"]}"'}
            for sql in (sql for sql in account.statements if sql.startswith("CREATE S")):
                body = json.dumps({"sqlText": sql}).encode()
                created = send_request(
                    "POST", f"{fakesnow_url}/queries/v1/query-request", body, token
                )
                assert created.parse_json()["success"], created.body
        return response

    try:
        server.wait_for_port(port)
        with closing(Server(route_request)) as router:
            project.run_cli(*LOAD, env={"SNOWFLAKE_CONNECTIONS_DEV_PORT": str(router.server_port)})
    finally:
        server.kill_group()
    assert account.query_rows(SELECT_CITIES) == CITIES
    assert (account.sessions.logins, count_statements(account, "PUT")) == ([], 0)


@pytest.mark.parametrize("has_sent_commit", [False, True])
def test_kill_after_upload_doubles_nothing_and_leaves_no_file(project, account, has_sent_commit):
    project.write_file("first.csv", "id,name\n3,Bern\n")
    project.run_cli("load", "first.csv", *LOAD[2:])
    inject_fault = account.faults.drop_response if has_sent_commit else account.faults.fail_request
    inject_fault(*([] if has_sent_commit else [503]), matching="COPY INTO", times=math.inf)
    process = project.spawn_cli(*LOAD)
    wait_until(lambda: count_statements(account, "COPY INTO") > 1, "the commit request")
    process.kill_group()
    account.api.wait_for_statements()
    account.faults.clear_rules()
    assert len(list_leftovers(project, account)) == 2

    project.run_cli(*LOAD)

    assert account.query_rows(SELECT_CITIES) == [*CITIES, {"id": 3, "name": "Bern"}]
    assert list_leftovers(project, account) + project.work.list_keys("uploads/") == []


@pytest.mark.slow
def test_cleanup_spares_files_in_use_and_removes_expired_ones(project, account):
    account.faults.fail_request(503, matching="COPY INTO.*CITIES", times=math.inf)
    process = project.spawn_cli(*LOAD)
    wait_until(lambda: count_statements(account, "COPY INTO"), "the commit request")
    process.send_signal(signal.SIGSTOP)
    files_in_use = list_leftovers(project, account)
    root, two_days_ago = f"{account.database.name}/SNOWCHUTE/UPLOADS", time.time() - 2 * 86_400
    expired, recent, foreign = keys = [
        f"{root}/{directory}/a.parquet" for directory in (f"load-{1:016}", f"load-{2:016}", "mine")
    ]
    for key in keys:
        account.database.internal_bucket.put_object(key, "")
    account.stages.modification_times = dict.fromkeys([expired, foreign], two_days_ago)
    foreign_local = "staging/mine.parquet"
    for key in (f"staging/a-{1:016}.parquet", foreign_local):
        os.utime(project.write_file(f".snowchute/work/{key}", ""), (two_days_ago,) * 2)

    project.run_cli("load", "cities.csv", "--table", "towns", "--connection", "dev")

    assert set(list_leftovers(project, account)) == {*files_in_use, recent, foreign, foreign_local}
    account.faults.clear_rules()
    process.send_signal(signal.SIGCONT)
    assert process.wait_for_exit() == 0
    assert account.query_rows(SELECT_CITIES) == CITIES


@pytest.mark.slow
def test_missing_privilege_or_object_prints_its_fix(project, account):
    database, project.env["SNOWFLAKE_SCHEMA"] = account.database.name, "sales"
    for denied in ("CREATE SCHEMA", "CREATE STAGE", "PUT"):
        account.faults.deny_statement(f"^{denied}")
        error = project.run_cli(*LOAD, status=1).stderr
        account.faults.clear_rules()
        assert "Insufficient privileges" in error
        assert f"GRANT USAGE, CREATE TABLE ON SCHEMA {database}.SALES TO ROLE LOADER;" in error
        assert f"GRANT READ, WRITE ON STAGE {database}.SNOWCHUTE.UPLOADS TO ROLE LOADER;" in error

    error = project.run_cli(*LOAD, status=1, env={"SNOWFLAKE_CONNECTIONS_DEV_DATABASE": "raw"})
    assert "cannot use the database RAW" in error.stderr
    assert "CREATE DATABASE IF NOT EXISTS RAW;" in error.stderr
    error = project.run_cli(*LOAD, "-o", "delivery=snowpipe", status=1).stderr
    assert "requires `storage.work` to be a gs://" in error

    # The stage of an administrator who omitted the encryption type.
    account.database.internal_stages[database, "SNOWCHUTE", "UPLOADS"] = ""
    assert "TYPE = 'SNOWFLAKE_SSE'" in project.run_cli(*LOAD, status=1).stderr
    assert list_leftovers(project, account) == []


@pytest.mark.slow
def test_role_loads_after_the_printed_statements(project, account):
    project.env |= account.write_connection(project.path / "other", role=None, warehouse=None)
    account.faults.deny_statement("^CREATE (SCHEMA|STAGE|TABLE)")
    error = project.run_cli(*LOAD, status=1).stderr
    statements = [line.strip(" ;") for line in error.splitlines() if line.startswith("  ")]
    assert f"GRANT USAGE ON DATABASE {account.database.name} TO ROLE LOADER" in statements
    for sql in (sql for sql in statements if sql.startswith("CREATE S")):
        account.query_rows(sql)
    assert "GRANT USAGE, CREATE TABLE" in project.run_cli(*LOAD, status=1).stderr

    account.faults.clear_rules()
    account.faults.deny_statement("^CREATE (SCHEMA|STAGE)")
    project.run_cli(*LOAD)
    assert account.query_rows(SELECT_CITIES) == CITIES


@pytest.mark.slow
def test_config_with_an_account_and_no_bucket_uses_the_internal_stage(project, account, api):
    config = account.format_config("token").replace(f'url = "{account.url}"\n', "")
    config = config.replace(auth.ACCOUNT, auth.ACCOUNT.replace("-", ".").upper())
    pipeline = '[pipelines.cities]\nfiles = "*.csv"\ntable = "cities"\nmode = "merge"\nkey = ["id"]'
    project.write_file("snowchute.toml", f'{config}internal_stage = "parts"\n{pipeline}')
    project.landing.put_object("a.csv", "id,name\n1,Oslo\n2,Lima\n")
    api.handler = lambda r: send_request(r.method, account.url + r.target, r.body, r.headers)
    api.intercept_hosts(project, "acme-test.snowflakecomputing.com")

    project.run_cli("run", env=account.env)

    assert account.query_rows(SELECT_CITIES) == CITIES
    assert list(account.database.internal_stages) == [(account.database.name, "SNOWCHUTE", "PARTS")]
    assert list_leftovers(project, account) == []


@pytest.mark.slow
def test_table_in_another_database_gets_its_ledger_schema(project, account):
    other = account.create_other_database()
    account.query_rows(f"DROP SCHEMA {other}.SNOWCHUTE")
    project.run_cli(*LOAD, "-o", f"snowflake_database={other}", "-o", "snowflake_schema=sales")
    assert account.query_rows(f"SELECT id, name FROM {other}.sales.cities ORDER BY id") == CITIES


@pytest.mark.slow
def test_column_widens_while_the_upload_session_is_open(project, account):
    project.run_cli(*LOAD)
    account.query_rows("ALTER TABLE cities ALTER COLUMN id SET NOT NULL")
    project.run_cli("load", project.write_file("wider.csv", "id\n2.5\n"), *LOAD[2:])
    column = account.query_rows("DESCRIBE TABLE cities")[-1]
    assert (column["name"], column["type"], column["null?"]) == ("ID", "NUMBER(38,9)", "N")


@pytest.mark.slow
def test_doctor_checks_a_connection_without_a_config(project, account):
    output = project.run_cli("doctor", "--connection", "dev").stdout
    assert f"through the stage {account.database.name}.SNOWCHUTE.UPLOADS" in output
    assert "0 problems found" in output
    assert list_leftovers(project, account) == []

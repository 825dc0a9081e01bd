"""`snowchute doctor` reports each injected fault, and removes everything that it creates."""

import re
from contextlib import closing

import pyarrow.parquet as pq
import pytest

from support.buckets.s3_policy_proxy import S3PolicyProxy
from support.snowflake import errors
from support.snowflake.connection import Connection

PIPELINES = """
    [pipelines.orders]
    files = "*.csv"
    table = "orders"

    [pipelines.rates]
    fetch.url = "https://api.example.com/rates"
    fetch.auth.bearer = { secret = "API_KEY" }
    table = "rates"
    delivery = "snowpipe"
    auto_ingest = true
"""


@pytest.fixture(autouse=True)
def default_config(project):
    project.env["API_KEY"] = "fake-api-key"
    project.write_config(PIPELINES)


@pytest.fixture
def policy_proxy(project):
    project.use_buckets("s3")
    with closing(S3PolicyProxy(project.work.endpoint)) as policy_proxy:
        project.env |= policy_proxy.env
        yield policy_proxy


def collect_failed_checks(project, *options):
    """Runs `doctor`, and returns the cause and fix of each failed check by check name."""
    output = project.run_cli("doctor", *options, status=1).stdout
    return dict(re.findall(r"^FAIL  (.*)\n((?: .*\n)+)", output, re.MULTILINE))


def get_only_failed_check(project, *options):
    failures = collect_failed_checks(project, *options)
    assert len(failures) == 1, failures
    return " ".join(*failures.items())


def snapshot_resources(project, snowflake):
    database = snowflake.database.name
    catalog = snowflake.database.engine.open_connection(database, "PUBLIC")._duck_conn
    tables = f"SELECT table_name FROM duckdb_tables() WHERE database_name = '{database}'"
    schemas = f"SELECT schema_name FROM duckdb_schemas() WHERE database_name = '{database}'"
    return (
        sorted(catalog.execute(f"{tables} UNION ALL {schemas}").fetchall()),
        set(snowflake.pipes.by_name) | set(snowflake.database.file_formats),
        project.landing.list_keys(),
        project.work.list_keys(),
    )


def rewrite_config(project, old, new):
    config = project.path / "snowchute.toml"
    config.write_text(re.sub(old, new, config.read_text(), count=1))


@pytest.mark.parametrize("buckets", ["local", "s3"])
def test_valid_setup_passes_and_is_unchanged(project, snowflake, buckets):
    project.use_buckets(buckets)
    project.landing.put_object("a.csv", "id\n1\n")
    project.run_cli("run", "orders")
    before = snapshot_resources(project, snowflake)

    output = project.run_cli("doctor").stdout

    for check in ["create-only", "API_KEY", "PUBLIC.ORDERS", "the stage", "auto-ingest pipe"]:
        assert re.search(f"^ok .*{check}", output, re.MULTILINE), output
    assert "fake-api-key" not in output
    assert snapshot_resources(project, snowflake) == before
    assert project.query_column("SELECT id FROM orders") == [1]


def test_without_snowflake_the_buckets_are_checked_and_live_is_refused(project):
    project.write_config('[pipelines.unzip]\nfiles = "*.zip"\nextract_to = "out"')
    (project.path / "out").mkdir()

    assert re.search(r"ok +write, read and delete in .*/out\n", project.run_cli("doctor").stdout)
    assert list((project.path / "out").iterdir()) == []
    assert "no `[snowflake]`" in project.run_cli("doctor", "--live", status=2).stderr


@pytest.mark.parametrize(
    ("action", "bucket"),
    [
        ("s3:ListBucket", "landing"),
        ("s3:GetObject", "landing"),
        ("s3:ListBucket", "work"),
        ("s3:GetObject", "work"),
        ("s3:PutObject", "work"),
        ("s3:DeleteObject", "work"),
    ],
)
def test_missing_bucket_permission_is_reported(project, policy_proxy, action, bucket):
    project.landing.put_object("a.csv", "id\n1\n")
    policy_proxy.is_allowed = lambda requested_action, resource: (
        not (requested_action == action and resource.startswith(bucket))
    )

    assert re.search(
        f"fix: .*{getattr(project, bucket).url} .*{action}", get_only_failed_check(project)
    )


def test_store_that_denies_missing_keys_is_reported(project, policy_proxy):
    project.landing.put_object("a.csv", "id\n1\n")
    policy_proxy.denies_missing_keys = True

    failures = collect_failed_checks(project)
    for bucket in [project.landing, project.work]:
        assert "s3:ListBucket" in failures[f"detect that a file is missing from {bucket.url}"]


def test_store_that_ignores_create_only_is_reported(project, policy_proxy):
    policy_proxy.ignores_conditions = True

    assert "a create-only write replaced an object" in get_only_failed_check(project)
    assert project.work.list_keys() == []


def test_missing_secret_is_reported(project):
    del project.env["API_KEY"]

    assert "the secret API_KEY has no value" in get_only_failed_check(project)


@pytest.mark.parametrize(
    ("config_key", "fix"),
    [
        ("user", "ALTER USER OTHER SET RSA_PUBLIC_KEY"),
        ("role", "GRANT ROLE OTHER TO USER LOADER"),
        ("warehouse", "GRANT USAGE ON WAREHOUSE OTHER TO ROLE"),
        ("database", "GRANT USAGE ON DATABASE OTHER TO ROLE"),
        ("schema", r"GRANT USAGE ON SCHEMA \w+\.OTHER TO ROLE"),
    ],
)
def test_unusable_session_option_is_reported(project, snowflake, config_key, fix):
    rewrite_config(project, f'\n{config_key} = ".*"', f'\n{config_key} = "OTHER"')

    assert re.search(f"fix: {fix}", get_only_failed_check(project))


def test_disabled_autocommit_is_reported(project, snowflake):
    snowflake.parameters["AUTOCOMMIT"] = "false"

    assert "ALTER USER LOADER SET AUTOCOMMIT = TRUE" in get_only_failed_check(project, "--live")


@pytest.mark.parametrize(
    ("denied_pattern", "fix"),
    [
        ('CREATE TABLE .*"PUBLIC"', r"GRANT USAGE, CREATE TABLE ON SCHEMA \w+\.PUBLIC "),
        ('CREATE TABLE .*"SNOWCHUTE"', r"GRANT USAGE, CREATE TABLE ON SCHEMA \w+\.SNOWCHUTE "),
        ('"PUBLIC".* ADD COLUMN', r"GRANT OWNERSHIP ON FUTURE TABLES IN SCHEMA \w+\.PUBLIC "),
        ('ALTER TABLE .*"ORDERS"', r"GRANT OWNERSHIP ON TABLE \w+\.PUBLIC\.ORDERS .* COPY CURRENT"),
        ("^COPY", r".*GRANT USAGE ON STAGE \w+\.SNOWCHUTE\.WORK "),
        ("CREATE FILE FORMAT", r"GRANT CREATE FILE FORMAT ON SCHEMA \w+\.SNOWCHUTE "),
        ("CREATE PIPE", r"GRANT CREATE PIPE ON SCHEMA \w+\.SNOWCHUTE "),
        ("INTEGRATION = 'READY'", "GRANT USAGE ON INTEGRATION READY "),
        ("CREATE SCHEMA", "GRANT CREATE SCHEMA ON DATABASE "),
    ],
)
def test_missing_grant_is_reported(project, snowflake, denied_pattern, fix):
    project.write_config(f'notification_integration = "ready"\n{PIPELINES}')
    snowflake.query_rows("CREATE TABLE orders (id INTEGER)")
    snowflake.faults.deny_statement(denied_pattern)
    before = snapshot_resources(project, snowflake)

    assert re.search(
        f"fix: {fix}", get_only_failed_check(project, *["--live"] * ("SCHEMA" in denied_pattern))
    )
    assert snapshot_resources(project, snowflake) == before


def test_frozen_table_needs_no_owner(project, snowflake):
    project.write_config(
        '[pipelines.p]\nfiles = "*"\ntable = "t"\nschema = "frozen"\nmode = "replace"'
    )
    snowflake.query_rows("CREATE TABLE t AS SELECT 1 AS id")
    snowflake.faults.deny_statement(r'ALTER TABLE .*\."T" ')
    project.run_cli("doctor")
    assert project.query_column("SELECT id FROM t") == [1]

    snowflake.faults.deny_statement("DELETE")
    assert "fix: GRANT SELECT, INSERT, DELETE ON TABLE" in get_only_failed_check(project)


def test_missing_schema_of_a_pipeline_is_reported(project, snowflake):
    project.write_config(f'{PIPELINES}snowflake_schema = "web"')

    assert re.search(r"fix: CREATE SCHEMA IF NOT EXISTS \w+\.WEB;", get_only_failed_check(project))


def test_missing_stage_is_reported(project, snowflake):
    project.write_config(f'stage = "other"\n{PIPELINES}')

    assert re.search(r"fix: create the stage .*SNOWCHUTE\.OTHER ", get_only_failed_check(project))


def test_stage_with_a_different_url_is_reported(project, snowflake):
    snowflake.database.stage_prefix = "elsewhere/"

    assert "fix: the stage's URL must be" in get_only_failed_check(project)
    assert project.work.list_keys() == []


def test_authentication_method_that_snowpipe_rejects_is_reported(project, unused_snowflake):
    project.use_snowflake(unused_snowflake, "token")

    assert "authenticate with a key pair or a workload identity" in get_only_failed_check(project)


def test_fix_for_a_personal_token_does_not_name_the_service_user(project, snowflake):
    project.write_config()
    project.env["SNOWCHUTE_SNOWFLAKE_TOKEN"] = snowflake.env["SNOWFLAKE_TOKEN"]
    snowflake.parameters["AUTOCOMMIT"] = "false"

    assert "ALTER USER <user> SET AUTOCOMMIT" in get_only_failed_check(project)


def test_object_that_cannot_be_dropped_is_reported(project, snowflake):
    snowflake.faults.deny_statement("DROP FILE FORMAT")

    assert re.match(r'remove .*"SNOWCHUTE_DOCTOR_\w+"', get_only_failed_check(project))


@pytest.mark.slow
def test_live_suite_passes_and_removes_its_objects(project, snowflake, monkeypatch):
    before, codecs_by_file, open_parquet = (
        snapshot_resources(project, snowflake),
        [],
        pq.ParquetFile,
    )

    def record_codecs(*arguments, **options):
        parquet = open_parquet(*arguments, **options)
        chunks = parquet.metadata.row_group(0).to_dict()["columns"]
        codecs_by_file.append({chunk["compression"] for chunk in chunks})
        return parquet

    monkeypatch.setattr(pq, "ParquetFile", record_codecs)

    report = project.run_cli("doctor", "--live", "--commits=16").stdout.split("scratch schema\n")[1]

    assert report.count("ok  ") == 22
    assert "info  READ_CONSISTENCY_MODE is 'SESSION'" in report
    assert int(re.findall(r"(\d+) stale snapshots were detected", report)[0]) > 0
    assert {"UNCOMPRESSED", "ZSTD", "SNAPPY"} in codecs_by_file
    assert snapshot_resources(project, snowflake) == before


@pytest.mark.slow
def test_live_suite_reports_each_violated_assumption(project, snowflake, monkeypatch):
    execute = Connection.execute_sql

    def execute_with_faults(self, sql):
        if "Ledger check" in sql and '"FAILED"' in sql:
            self.commit_transaction()
        if "DROP COLUMN kept, absent" in sql:
            execute(self, sql.replace(", absent", ""))
        if re.match('ALTER TABLE .*"GROWN"', sql):
            raise errors.build_not_found_error(
                "Table", f"{snowflake.database.name}.GROWN of LOADER"
            )
        # Make a count miss other sessions' commits, and convert empty strings to null.
        sql = re.sub(r'(AS row_count FROM \S+"OBSERVATIONS")', r"\1 WHERE FALSE", sql)
        words = "GET($1, 'words')::VARCHAR"
        return execute(self, sql.replace(words, f"IFF({words} = '', NULL, {words})"))

    monkeypatch.setattr(Connection, "execute_sql", execute_with_faults)
    before = snapshot_resources(project, snowflake)

    snowflake.pipes.fail_matching = "parquet"
    failures = collect_failed_checks(project, "--live", "--commits=2")

    assert "'<name>.GROWN of <name>'" in failures["adding a column during a load loses no row"]
    assert list(failures) == [
        "timestamps, decimals, empty text and JSON nulls round-trip",
        "a pipe loads the same values, and reports the file",
        "each of 2 racing commits sees every commit before it",
        "a failed request rolls back and frees its lock immediately",
        "adding a column during a load loses no row",
        "dropping several columns drops all or none",
    ]
    assert snapshot_resources(project, snowflake) == before

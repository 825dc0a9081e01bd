"""The Snowflake fake behaves as the other tests assume."""

import gzip
import io
import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from http.client import RemoteDisconnected

import jwt
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support.http_server import send_request
from support.identity import AWS_ENV, AZURE_RESOURCE, IdentityService
from support.snowflake import SqlError, SqlSyntaxChecker, auth

HEADERS = {"user-agent": "test", "accept": "application/json", "content-type": "application/json"}
PARQUET_FORMAT = "FILE_FORMAT = (TYPE = PARQUET USE_VECTORIZED_SCANNER = TRUE NULL_IF = ())"


def create_key_pair_token(**changes):
    subject, now = f"{auth.ACCOUNT}.{auth.USER}".upper(), int(time.time())
    claims = {
        "iss": f"{subject}.{auth.compute_fingerprint()}",
        "sub": subject,
        "iat": now,
        "exp": now + 60,
    }
    return jwt.encode(claims | changes, auth.export_private_key(), "RS256")


def call_api(snowflake, method, path, body=None, token=auth.ACCESS_TOKEN):
    data = json.dumps(body).encode() if body else b""
    return send_request(
        method, snowflake.url + path, data, HEADERS | {"authorization": f"Bearer {token}"}
    )


def submit_statements(snowflake, *statements, query="", token=auth.ACCESS_TOKEN):
    count = {"MULTI_STATEMENT_COUNT": str(len(statements))}
    body = {"statement": ";\n".join(statements), "parameters": count}
    return call_api(snowflake, "POST", f"/api/v2/statements{query}", body, token)


def query_rows(snowflake, *statements):
    body = submit_statements(snowflake, *statements).parse_json()
    assert body["code"] == "090001", body["message"]
    if handles := body.get("statementHandles"):
        body = call_api(snowflake, "GET", f"/api/v2/statements/{handles[-1]}").parse_json()
    return body["data"]


def wrap_in_block(*statements):
    """Returns a Scripting block with a transaction that rolls back if a statement fails."""
    body = ";\n".join(["BEGIN TRANSACTION", *statements, "COMMIT"])
    return f"EXECUTE IMMEDIATE $$BEGIN {body}; EXCEPTION WHEN OTHER THEN ROLLBACK; RAISE; END;$$"


def stage_parquet(project, key, decimal_as_integer=False, **columns):
    data = io.BytesIO()
    table = pa.table(columns)
    pq.write_table(table, data, compression="zstd", store_decimal_as_integer=decimal_as_integer)
    project.work.put_object(key, data.getvalue())


def qualify_name(snowflake, name):
    return f'"{snowflake.database.name}"."SNOWCHUTE"."{name}"'


def test_tokens_are_checked(snowflake):
    assert submit_statements(snowflake, "SELECT 1", token=create_key_pair_token()).status == 200
    for token in [
        "wrong",
        "WIF.GCP.wrong",
        create_key_pair_token(sub="ACME-TEST.OTHER"),
        create_key_pair_token(iss="ACME-TEST.LOADER.SHA256:other"),
        create_key_pair_token(exp=int(time.time()) + 7200),
        create_key_pair_token()[:-8] + "AAAAAAAA",
    ]:
        assert submit_statements(snowflake, "SELECT 1", token=token).status == 401


def test_each_clouds_identity_token_is_accepted(snowflake):
    with closing(IdentityService("gcp")) as gcp:
        path = "computeMetadata/v1/instance/service-accounts/default/identity"
        url = f"http://{gcp.env['GCE_METADATA_HOST']}/{path}?audience=snowflakecomputing.com"
        assert send_request("GET", url).status == 403
        send_request("GET", url, headers={"Metadata-Flavor": "Google"})
    with closing(IdentityService("azure")) as azure:
        url = f"{azure.env['IDENTITY_ENDPOINT']}?api-version=2019-08-01&resource={AZURE_RESOURCE}"
        send_request("GET", url, headers={"X-IDENTITY-HEADER": azure.env["IDENTITY_HEADER"]})
    with closing(IdentityService("aws")) as aws:
        url = aws.env["AWS_ENDPOINT_URL_STS"]
        form = b"Action=GetWebIdentityToken&Version=2011-06-15&SigningAlgorithm=ES384"
        form += b"&Audience.member.1=snowflakecomputing.com"
        request = AWSRequest("POST", url, data=form)
        SigV4Auth(Credentials(*list(AWS_ENV.values())[:3]), "sts", "us-east-1").add_auth(request)
        assert send_request("POST", url, form + b"x", dict(request.headers)).status == 403
        send_request("POST", url, form, dict(request.headers))
    for service in (gcp, azure, aws):
        token = f"WIF.{service.cloud.upper()}.{service.issued_tokens[0]}"
        assert submit_statements(snowflake, "SELECT 1", token=token).status == 200


def test_parameters_can_be_read_and_set(snowflake):
    show = "SHOW PARAMETERS LIKE 'READ_CONSISTENCY_MODE' IN ACCOUNT"
    assert query_rows(snowflake, show)[0][:2] == ["READ_CONSISTENCY_MODE", "SESSION"]
    snowflake.parameters["TRANSACTION_ABORT_ON_ERROR"] = "true"
    assert (
        query_rows(snowflake, "SHOW PARAMETERS LIKE 'TRANSACTION_ABORT_ON_ERROR'")[0][1] == "true"
    )


def test_every_type_round_trips(snowflake):
    cells = {
        "VARCHAR(16777216)": (r"'$a \\ '' ; -- ?'", r"$a \ ' ; -- ?"),
        "BOOLEAN": ("TRUE", "true"),
        "NUMBER(38,0)": ("1" * 30, "1" * 30),
        "NUMBER(38,2)": ("12345678901234567.89", "12345678901234567.89"),
        "FLOAT": ("0.1", "0.1"),
        "DATE": ("'1970-01-03'", "2"),
        "TIME(9)": ("'00:00:01.123456789'", "1.123456789"),
        "TIMESTAMP_NTZ(9)": ("'1969-12-31T23:59:59.123456789'", "-0.876543211"),
        "TIMESTAMP_TZ(9)": ("'1970-01-01T05:30:01.123456789+05:30'", "1.123456789 1770"),
        "VARIANT": ("PARSE_JSON('[12345678901234567.89]')", "[12345678901234567.89]"),
    }
    columns = ", ".join(f'"$x\'""\\{i}" {kind}' for i, kind in enumerate(cells))
    values = ", ".join(f"CAST({value} AS {kind})" for kind, (value, _) in cells.items())
    query_rows(
        snowflake, f"CREATE TABLE IF NOT EXISTS t ({columns})", f"INSERT INTO t SELECT {values}"
    )
    assert query_rows(snowflake, "SELECT * FROM t") == [[cell for _, cell in cells.values()]]
    described = [row[:2] for row in query_rows(snowflake, "DESCRIBE TABLE t")]
    assert described == [[f"$x'\"\\{i}", kind] for i, kind in enumerate(cells)]
    assert snowflake.query_rows("SELECT * FROM t")[0]["$x'\"\\9"] == [
        Decimal("12345678901234567.89")
    ]


def test_sums_are_exact(snowflake):
    snowflake.query_rows(
        "CREATE TABLE t (a NUMBER(38,2)); INSERT INTO t VALUES (12345678901234567.89)"
    )
    query = "SELECT SUM(a), SUM(1), SUM(DISTINCT a), MAX(a), SUM(MIN(a)) OVER () FROM t"
    exact = "12345678901234567.89"
    assert query_rows(snowflake, query) == [[exact, "1", exact, exact, exact]]


def test_values_are_cast_to_strings_as_in_snowflake(snowflake):
    snowflake.query_rows("""
        CREATE TABLE t (a TIMESTAMP_TZ(9), b TIME(9), c NUMBER(38,3), d DATE, v VARIANT);
        INSERT INTO t SELECT '2024-01-02T03:04:05.000000006Z', '01:02:03.5', 1.5, '2024-01-02',
            PARSE_JSON('"x"')
    """)
    query = """SELECT TO_VARCHAR(a, 'YYYY-MM-DD"T"HH24:MI:SS.FF9TZH:TZM'),
        TO_VARCHAR(b, 'HH24:MI:SS.FF3'), TO_VARCHAR(c, 'TM9'), TO_VARCHAR(d, 'YYYY-MM-DD'),
        TO_JSON(TO_VARIANT(d)), TO_JSON(v), v::VARCHAR FROM t"""
    time_texts = ["2024-01-02T03:04:05.000000006Z", "01:02:03.500"]
    assert query_rows(snowflake, query) == [
        [*time_texts, "1.5", "2024-01-02", '"2024-01-02"', '"x"', "x"]
    ]


@pytest.mark.parametrize(
    ("sql", "code", "state", "text"),
    [
        ("DESCRIBE TABLE absent", "002003", "42S02", "does not exist or not authorized"),
        ("DELETE FROM absent", "002003", "42S02", "does not exist or not authorized"),
        ("SELECT c FROM t", "000904", "42000", "invalid identifier 'C'"),
        ("SELECT t.c FROM t", "000904", "42000", "invalid identifier 'C'"),
        ("UPDATE t SET c = 1", "000904", "42000", "invalid identifier 'C'"),
        ("INSERT INTO t (c) VALUES (1)", "000904", "42000", "invalid identifier 'C'"),
        ('ALTER TABLE t DROP COLUMN "A", "C"', "000904", "42000", "invalid identifier 'C'"),
        ("INSERT INTO t (a) VALUES ('long')", "100078", "22000", "too long"),
        ("SELECT 1 / 0", "100051", "22012", "Division by zero"),
        ("""SELECT PARSE_JSON('{"a":1,"a":2}')""", "100069", "22P02", "duplicate"),
        (
            "SELECT CAST(CASE WHEN COUNT(*) = 9 THEN '0' ELSE 'snowchute: text ' || COUNT(*) END"
            " AS INTEGER) FROM t",
            *("100038", "22018", "Numeric value 'snowchute: text 1' is not recognized"),
        ),
    ],
)
def test_errors_have_snowflakes_codes(snowflake, sql, code, state, text):
    snowflake.query_rows("CREATE TABLE t (a VARCHAR(3), b INT); INSERT INTO t VALUES ('x', 1)")
    single_response = submit_statements(snowflake, sql)
    assert (
        single_response.status,
        single_response.parse_json()["code"],
        single_response.parse_json()["sqlState"],
    ) == (
        422,
        code,
        state,
    )
    assert text in single_response.parse_json()["message"]
    multi_statement_body = submit_statements(snowflake, "SELECT 1", wrap_in_block(sql)).parse_json()
    assert multi_statement_body["code"] == "100132"
    assert text in multi_statement_body["message"]
    assert snowflake.query_rows("SELECT * FROM t") == [{"a": "x", "b": 1}]


def test_exception_handler_rolls_back_but_ddl_commits(snowflake):
    snowflake.query_rows("CREATE TABLE t (a INT, b VARCHAR, c DATE)")
    snowflake.faults.deny_statement("^DELETE")
    submit_statements(snowflake, wrap_in_block("INSERT INTO t (a) VALUES (1)", "DELETE FROM t"))
    submit_statements(
        snowflake,
        "BEGIN",
        "INSERT INTO t (a) VALUES (2)",
        'ALTER TABLE t ADD COLUMN IF NOT EXISTS "D" NUMBER(38,2)',
        'ALTER TABLE t RENAME COLUMN "D" TO "E"',
        'ALTER TABLE t DROP COLUMN IF EXISTS "D"',
        'ALTER TABLE t DROP COLUMN "B", "C"',
        "DELETE FROM t",
    )
    assert snowflake.query_rows("SELECT * FROM t") == [{"a": 2, "e": None}]
    assert submit_statements(snowflake, "DELETE FROM t").parse_json()["code"] == "003001"
    query_rows(snowflake, "DROP TABLE t")


def test_concurrent_writers_block_and_read_each_others_commits(snowflake):
    ledger = qualify_name(snowflake, "PUBLIC__T")
    snowflake.parameters["READ_CONSISTENCY_MODE"] = "GLOBAL"
    snowflake.faults.commit_delay_secs = 0.05

    def commit_load(load):
        query_rows(
            snowflake,
            f"""CREATE TABLE IF NOT EXISTS {ledger} AS SELECT CAST('lock' AS VARCHAR) AS "KIND",
            CAST('2024-01-01T00:00:00.5+00:00' AS TIMESTAMP_TZ(9)) AS "AT\"""",
        )
        block = wrap_in_block(
            f"""UPDATE {ledger} SET "AT" = GREATEST(CURRENT_TIMESTAMP()::TIMESTAMP_TZ,
            DATEADD(MILLISECOND, 1, "AT")) WHERE "KIND" = 'lock'""",
            f"""SELECT CAST(CASE WHEN COUNT(*) = 0 THEN '0' ELSE 'loaded' END AS INTEGER)
            FROM {ledger} WHERE "KIND" = '{load}'""",
            f"""INSERT INTO {ledger} SELECT '{load}', "AT" FROM {ledger} WHERE "KIND" = 'lock'""",
        )
        return submit_statements(snowflake, block).status

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(commit_load, "aabbccdd")) == [200] * 4 + [422] * 4
    counts = f'SELECT COUNT(*), COUNT(DISTINCT "AT") FROM {ledger}'
    assert (query_rows(snowflake, counts), snowflake.commit_count) == ([["5", "4"]], 4)


def test_transaction_sees_a_commit_made_after_its_first_write(snowflake):
    snowflake.query_rows("CREATE TABLE a (n INT); CREATE TABLE b (n INT); INSERT INTO b VALUES (0)")
    snowflake.faults.commit_delay_secs = 0.4
    increment = "UPDATE b SET n = n + 1"
    submit_statements(snowflake, "BEGIN", increment, "COMMIT", query="?async=true")
    query_rows(snowflake, "BEGIN", "INSERT INTO a VALUES (1)", increment, "COMMIT")
    snowflake.api.wait_for_statements()
    assert query_rows(snowflake, "SELECT a.n, b.n FROM a, b") == [["1", "2"]]


def test_copy_casts_each_file_exactly(project, snowflake):
    large_decimal = Decimal("12345678901234567890123.456789")
    timestamp = pa.array([1_000_000_001], pa.timestamp("ns", "UTC"))
    stage_parquet(
        project, "s/0.parquet", a=[2**62 + 1], b=['{"n":12345678901234567.89}'], c=timestamp
    )
    stage_parquet(project, "s/1.parquet", True, a=pa.array([Decimal("0.01")], pa.decimal128(18, 2)))
    stage_parquet(project, "s/2.parquet", a=pa.array([large_decimal], pa.decimal128(38, 6)))
    stage_parquet(project, "s/3.parquet", a=pa.nulls(1), B=["case matters"])
    temporary, stage = qualify_name(snowflake, "S_abc"), qualify_name(snowflake, "WORK")
    create = (
        f'CREATE TEMPORARY TABLE {temporary} ("A" NUMBER(38,9), "B" VARIANT, "C" TIMESTAMP_LTZ)'
    )

    def build_copy(*numbers):
        files = ", ".join(f"'s/{number}.parquet'" for number in numbers)
        return f"""COPY INTO {temporary} ("A", "B", "C") FROM (SELECT $1:"a"::NUMBER(38,9),
            PARSE_JSON($1:"b"::VARCHAR), $1:"c"::TIMESTAMP_LTZ(9) FROM @{stage})
            FILES = ({files}) {PARQUET_FORMAT} ON_ERROR = ABORT_STATEMENT"""

    assert query_rows(
        snowflake, create, build_copy(0, 1, 2, 3), f"SELECT * FROM {temporary} ORDER BY 1"
    ) == [
        ["0.010000000", None, None],
        [f"{2**62 + 1}.000000000", '{"n":12345678901234567.89}', "1.000000001"],
        [f"{large_decimal}000", None, None],
        [None, None, None],
    ]
    assert (
        "was not found"
        in submit_statements(snowflake, create, build_copy(0, 4)).parse_json()["message"]
    )
    with pytest.raises(SqlError, match="does not exist"):
        snowflake.query_rows(f"SELECT * FROM {temporary}")


def test_large_batch_merges(project, snowflake):
    for i in range(500):
        stage_parquet(project, f"{i}.parquet", k=[i % 250])
    files = ", ".join(f"'{i}.parquet'" for i in range(500))
    timestamp = "CAST('2024-01-01T00:00:00.5+00:00' AS TIMESTAMP_TZ(9))"
    values = ", ".join(f"({i}, 'it''s \\\\ $old', {timestamp})" for i in range(500))
    staging, stage = qualify_name(snowflake, "S"), qualify_name(snowflake, "WORK")
    assert query_rows(
        snowflake,
        "CREATE TABLE t (k NUMBER(38,0), v VARCHAR, w TIMESTAMP_TZ(9))",
        f"CREATE TEMPORARY TABLE {staging} (k NUMBER(38,0))",
        f"""COPY INTO {staging} (k) FROM (SELECT $1:"k"::NUMBER(38,0)
        FROM @{stage}) FILES = ({files}) {PARQUET_FORMAT}""",
        "BEGIN",
        f"INSERT INTO t VALUES {values}",
        f"DELETE FROM t USING {staging} AS s WHERE EQUAL_NULL(t.k, s.k)",
        f"""INSERT INTO t (k) SELECT k FROM (SELECT k, ROW_NUMBER() OVER (PARTITION BY k ORDER BY k)
        AS n FROM {staging}) WHERE n = 1 UNION ALL SELECT -1""",
        f"UPDATE t SET v = 'new' FROM (SELECT DISTINCT k FROM {staging}) AS s WHERE t.k = s.k",
        "COMMIT",
        "SELECT v, COUNT(*) FROM t GROUP BY v ORDER BY v",
    ) == [["it's \\ $old", "250"], ["new", "250"], [None, "1"]]


def test_retry_after_a_dropped_response_does_not_execute_again(snowflake):
    snowflake.query_rows("CREATE TABLE t (a INT)")
    insert, query = "INSERT INTO t VALUES (1)", f"?requestId={uuid.uuid4()}"
    snowflake.faults.fail_request(503)
    snowflake.faults.drop_response()
    assert submit_statements(snowflake, insert, query=query).status == 503
    with pytest.raises(RemoteDisconnected):
        submit_statements(snowflake, insert, query=query)
    assert submit_statements(snowflake, insert, query=f"{query}&retry=true").status == 200
    assert snowflake.query_rows("SELECT a FROM t") == [{"a": 1}]


def test_statements_can_be_polled_paginated_and_cancelled(snowflake):
    snowflake.api.rows_per_partition = 1
    snowflake.faults.respond_async()
    snowflake.faults.throttle_polls()
    url = submit_statements(snowflake, "SELECT 1 UNION ALL SELECT 2").parse_json()[
        "statementStatusUrl"
    ]
    snowflake.api.wait_for_statements()
    assert [call_api(snowflake, "GET", url).status for _ in range(3)] == [429, 202, 200]
    page = call_api(snowflake, "GET", f"{url}?partition=1")
    assert json.loads(gzip.decompress(page.body)) == {"data": [["2"]]}

    snowflake.faults.commit_delay_secs = 60
    url = submit_statements(snowflake, "BEGIN", "COMMIT", query="?async=true").parse_json()[
        "statementStatusUrl"
    ]
    call_api(snowflake, "POST", f"{url}/cancel")
    snowflake.api.wait_for_statements()
    assert (call_api(snowflake, "GET", url).parse_json()["code"], snowflake.commit_count) == (
        "000604",
        0,
    )


def test_malformed_requests_are_rejected(snowflake):
    two_statements = {"statement": "SELECT 1; SELECT 2"}
    assert (
        call_api(snowflake, "POST", "/api/v2/statements", two_statements).parse_json()["code"]
        == "000008"
    )
    snowflake.unchecked_sql_pattern = "xxx"
    assert submit_statements(snowflake, f"SELECT '{'x' * 1_000_000}'").status == 400


@pytest.mark.parametrize("auto_ingest", ["", "AUTO_INGEST = TRUE INTEGRATION = 'X'"])
def test_pipe_loads_each_name_once(project, snowflake, auto_ingest):
    pipe, file_format, stage = (qualify_name(snowflake, name) for name in ("P", "F", "WORK"))
    query_rows(
        snowflake,
        "CREATE TABLE t (a INT, b TIMESTAMP_TZ(9))",
        f"CREATE FILE FORMAT IF NOT EXISTS {file_format} TYPE = PARQUET NULL_IF = ()",
        f"""CREATE PIPE IF NOT EXISTS {pipe} {auto_ingest} AS COPY INTO public.t (a, b) FROM
        (SELECT $1:"a"::INT, METADATA$START_SCAN_TIME FROM @{stage}/pipes/v1/3/)
        FILE_FORMAT = (FORMAT_NAME = '{file_format}') ON_ERROR = SKIP_FILE""",
    )
    base, token = f"/v1/data/pipes/{snowflake.database.name}.SNOWCHUTE.P", create_key_pair_token()
    snowflake.pipes.fail_matching = "bad"
    for name in ("good", "bad", "good"):
        stage_parquet(project, f"pipes/v1/3/{name}", a=[1])
        if not auto_ingest:
            call_api(snowflake, "POST", f"{base}/insertFiles", {"files": [{"path": name}]}, token)
        snowflake.pipes.wait_until_drained()
    for action in ("insertReport", "loadHistoryScan?startTimeInclusive=2020-01-01T00:00:00Z"):
        files = call_api(snowflake, "GET", f"{base}/{action}", token=token).parse_json()["files"]
        assert {f["path"]: f["status"] for f in files} == {"good": "LOADED", "bad": "LOAD_FAILED"}

    snowflake.pipes.drops_notifications = True
    stage_parquet(project, "pipes/v1/3/missed", a=[2])
    snowflake.pipes.wait_until_drained()
    assert query_rows(snowflake, f"ALTER PIPE {pipe} REFRESH") == [["missed", "SENT"]]
    snowflake.pipes.wait_until_drained()
    assert query_rows(snowflake, "SELECT a FROM t WHERE b IS NOT NULL ORDER BY a") == [["1"], ["2"]]


def test_syntax_checker_finds_one_invalid_item_in_a_long_list(tmp_path):
    checker = SqlSyntaxChecker(tmp_path)
    valid_rows = ", ".join(f"({i}, 'x')" for i in range(500))
    checker.add_statement(f"INSERT INTO t VALUES {valid_rows}")
    assert checker.list_errors() == []
    checker.add_statement(f"INSERT INTO t VALUES {valid_rows}, (1 'x' 2), {valid_rows}")
    assert checker.list_errors()

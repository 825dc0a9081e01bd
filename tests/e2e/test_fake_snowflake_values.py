"""The Snowflake fake's timestamps and VARIANT numbers behave as Snowflake documents."""

from decimal import Decimal

import pytest

from support.snowflake.errors import SqlError

FORMAT = "'YYYY-MM-DD HH24:MI:SS.FF9 TZHTZM'"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("'9999-12-31 23:59:59.9999999-08'::TIMESTAMP_TZ", "9999-12-31 23:59:59.999999900 -0800"),
        ("'0001-01-01T00:00:00.5 +0530'::TIMESTAMP_TZ(0)", "0001-01-01 00:00:00.000000000 +0530"),
        # The session's zone is America/Los_Angeles.
        ("'2024-01-01 12:00'::TIMESTAMP_TZ", "2024-01-01 12:00:00.000000000 -0800"),
        ("'2024-07-01 12:00Z'::TIMESTAMP_LTZ::TIMESTAMP_TZ", "2024-07-01 05:00:00.000000000 -0700"),
        (
            "CONVERT_TIMEZONE('UTC', '2024-04-05 09:00'::TIMESTAMP_LTZ)",
            "2024-04-05 16:00:00.000000000 +0000",
        ),
        (
            "DATEADD(HOUR, 2, '2024-01-01 23:00-00:30'::TIMESTAMP_TZ)",
            "2024-01-02 01:00:00.000000000 -0030",
        ),
    ],
)
def test_timestamp_keeps_its_offset_and_nanoseconds(snowflake, expression, expected):
    assert snowflake.query_rows(f"SELECT TO_VARCHAR({expression}, {FORMAT}) AS v") == [
        {"v": expected}
    ]


def test_timestamps_compare_as_instants(snowflake):
    snowflake.query_rows("""CREATE TABLE t (a TIMESTAMP_TZ, b TIMESTAMP_LTZ);
        INSERT INTO t (a) VALUES ('2024-01-01 00:00:00 +0000'), ('2023-12-31 23:00:00 -0100');
        UPDATE t SET b = a::TIMESTAMP_LTZ""")
    query = """SELECT COUNT(*) AS n, COUNT(DISTINCT a) AS instants, COUNT(DISTINCT a::DATE) AS days
        FROM t WHERE a = b AND a = '2024-01-01 01:00+01:00' AND a < CURRENT_TIMESTAMP()"""
    assert snowflake.query_rows(query) == [{"n": 2, "instants": 1, "days": 2}]
    for statement in ["INSERT INTO t (b) SELECT a FROM t", "UPDATE t SET b = a"]:
        with pytest.raises(SqlError, match=r"expecting TIMESTAMP_LTZ\(9\) but got TIMESTAMP_TZ"):
            snowflake.query_rows(statement)


def test_parse_json_stores_exponents_and_long_numbers_as_doubles(snowflake):
    numbers = ["1" * 38, "1" * 39, "1.00000000000000000001e0", f'"{"1" * 39}"']
    assert snowflake.query_rows(f"SELECT PARSE_JSON('[{','.join(numbers)}]') AS v") == [
        {"v": [int("1" * 38), Decimal("1.111111111111111e38"), 1, "1" * 39]}
    ]


def test_copy_transform_refuses_a_function_that_snowflake_does_not_list(snowflake):
    with pytest.raises(SqlError, match="not supported within a COPY"):
        snowflake.query_rows("COPY INTO t (a) FROM (SELECT TYPEOF($1) FROM @snowchute.work)")

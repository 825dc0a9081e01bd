"""Type inference across files: key formats, decimal separators, date orders and widening."""

from decimal import Decimal
from itertools import permutations

import pytest

from support.load_helpers import configure_pipeline, put_landing_file, query_rows

MERGE = 'mode = "merge"\nkey = ["k"]\n'


def load_file(project, text, *options, table="t", extension="csv", status=0):
    """Loads `text` as a new file into `table`, and returns the command's output."""
    name = f"{len(list(project.path.glob('*.' + extension)))}.{extension}"
    flags = [f"--option={option}" for option in options]
    result = project.run_cli(
        "load", project.write_file(name, text), "--table", table, *flags, status=status
    )
    return result.stdout + result.stderr


def run_with_file(project, text, status=0):
    """Adds `text` to the landing bucket as the newest file, and returns the output of `run`."""
    file_count = len(project.landing.list_keys(""))
    put_landing_file(project, f"{file_count}.csv", text, minute=file_count)
    result = project.run_cli("run", status=status)
    return result.stdout + result.stderr


def get_column_type(project, column, table="t"):
    return project.query_column(
        f"SELECT type FROM pragma_table_info('{table}') WHERE name = '{column}'"
    )[0]


def test_inferred_key_keeps_its_original_string(project, warehouse):
    configure_pipeline(project, MERGE)
    run_with_file(project, "k,v\n1.1,a\n250.0,b\n")
    run_with_file(project, "k,v\n1.10,c\n250.00,d\n1.1,e\n")
    assert query_rows(project, "k, v") == [
        ("1.1", "e"),
        ("1.10", "c"),
        ("250.0", "b"),
        ("250.00", "d"),
    ]


@pytest.mark.parametrize("key", ["1000.0", '"1,000"', "1e+3", "-0"])
def test_integer_key_refuses_another_number_format_until_it_is_text(project, key):
    configure_pipeline(project, MERGE)
    run_with_file(project, "k,v\n0,a\n1000,b\n")
    assert get_column_type(project, "k") == "INTEGER"
    assert "would lose its formatting" in run_with_file(project, f"k,v\n{key},c\n", status=1)
    configure_pipeline(project, MERGE + 'columns.k = "text"')
    project.run_cli("run")
    assert query_rows(project, "v, k") == [("a", "0"), ("b", "1000"), ("c", key.strip('"'))]


def test_existing_decimal_key_merges_only_equal_strings(project):
    configure_pipeline(project, MERGE)
    run_with_file(project, "k,v\n1,a\n")
    # Ledger format 1 inferred decimal keys, and recorded no profile.
    for statement in [
        "ALTER TABLE t RENAME TO old",
        "CREATE TABLE t (k DECIMAL_BLOB(38,9), v TEXT, _source TEXT, _source_row INTEGER,"
        " _source_time TIMESTAMP_TZ(9), _load_id TEXT, _loaded_at TIMESTAMP_TZ(9))",
        "INSERT INTO t SELECT 1.1, v, _source, _source_row, _source_time, _load_id,"
        " _loaded_at FROM old",
        "UPDATE _snowchute_t SET schema_json = json_remove(json_set(schema_json,"
        " '$.columns[0].type', 'decimal(38,9)'), '$.columns[0].profile') WHERE kind = 'lock'",
    ]:
        project.run_cli("query", statement)
    run_with_file(project, "k,v\n1.1,b\n2.5,c\n")
    assert "would lose its formatting" in run_with_file(project, "k,v\n1.10,d\n", status=1)
    assert query_rows(project, "k, v") == [(Decimal("1.1"), "b"), (Decimal("2.5"), "c")]
    configure_pipeline(project, MERGE + 'columns.k = "decimal"')
    project.run_cli("run")
    assert query_rows(project, "k, v") == [(Decimal("1.1"), "d"), (Decimal("2.5"), "c")]


@pytest.mark.parametrize("delivery", ["transaction", "snowpipe"])
def test_table_stores_its_date_order_and_decimal_separator(project, snowflake, delivery):
    configure_pipeline(project, f'delivery = "{delivery}"')
    run_with_file(project, "day;n\n30/09/2024;12,5\n")
    run_with_file(project, "day;n\n01/10/2024;1,125\n02/10/2024;2.500\n")
    assert 'date_format = "%m/%d/%Y"' in run_with_file(project, "day;n\n10/13/2024;1\n", status=1)
    expected = [
        ("2024-09-30", Decimal("12.5")),
        ("2024-10-01", Decimal("1.125")),
        ("2024-10-02", 2500),
    ]
    assert query_rows(project, "day, n") == expected
    configure_pipeline(project, f'delivery = "{delivery}"\ndate_format = "%m/%d/%Y"')
    project.run_cli("run")
    assert query_rows(project, "day, n") == [*expected, ("2024-10-13", 1)]


@pytest.mark.parametrize(
    ("first", "second", "option", "expected"),
    [
        ("12,5;", "2.75;", "decimal_comma = false", (Decimal("2.75"), None)),
        ("12.5;", "2,75;", "decimal_comma = true", (Decimal("2.75"), None)),
        # The contradiction is in a column that had no values.
        ("12,5;", "1.500;2.75", "decimal_comma = false", (Decimal("1.5"), Decimal("2.75"))),
        (
            "09/30/2024;",
            "01/10/2024;13/10/2024",
            'date_format = "%d/%m/%Y"',
            ("2024-10-01", "2024-10-13"),
        ),
    ],
)
def test_contradicting_file_is_refused_with_the_option_that_loads_it(
    project, first, second, option, expected
):
    load_file(project, f"id;a;b\n1;{first}\n")
    assert option in load_file(project, f"id;a;b\n2;{second}\n", "max_rejected=9", status=1)
    load_file(project, f"id;a;b\n2;{second}\n", option.replace(" ", ""))
    assert query_rows(project, "id, a, b")[1:] == [(2, *expected)]


def test_date_order_option_also_loads_timestamps_and_other_separators(project):
    load_file(project, "at\n30-09-2024 10:00\n")
    data = "at\n10-13-2024 10:00\n11-01-2024 10:00\n"
    assert 'date_format = "%m/%d/%Y"' in load_file(project, data, status=1)
    load_file(project, data, "date_format=%m/%d/%Y")
    days = [timestamp[:10] for (timestamp,) in query_rows(project, "at")]
    assert days == ["2024-09-30", "2024-10-13", "2024-11-01"]


def test_path_does_not_share_the_notation_of_the_content(project):
    configure_pipeline(project, files="v{version}/*.csv")
    put_landing_file(project, "v1.5/a.csv", "quantity;price\n1.500;19,99\n")
    project.run_cli("run")
    assert query_rows(project, "version, quantity")[0][1] == 1500


def test_configured_notation_is_stored(project):
    load_file(project, "a\tb\n01/02/2024\t1,5\n", "date_format=%d/%m/%Y", "decimal_comma=true")
    load_file(project, "a\tb\n03/04/2024\t2.500\n")
    assert query_rows(project, "a, b") == [("2024-02-01", Decimal("1.5")), ("2024-04-03", 2500)]


def test_assumed_decimal_point_is_not_kept_beside_decimal_commas(project):
    load_file(project, "quantity\tprice\n1.500\t19\n")
    assert "decimal_comma" in load_file(project, "quantity\tprice\n2.500\t19,99\n", status=1)


@pytest.mark.parametrize("sizes", ["38,40", "100,200", "38,00"])
def test_list_never_becomes_a_number(project, sizes):
    load_file(project, "id,sizes\n1,38\n")
    assert "as text" in load_file(project, f'id,sizes\n2,"{sizes}"\n', status=1)
    load_file(project, f'id,sizes\n2,"{sizes}"\n', "columns.sizes=text")
    assert query_rows(project, "id, sizes") == [(1, "38"), (2, sizes)]


def test_list_never_becomes_a_number_under_a_pipe(project, snowflake):
    configure_pipeline(project, 'delivery = "snowpipe"')
    run_with_file(project, "id,sizes\n1,38\n")
    assert "decimal_comma" in run_with_file(project, 'id,sizes\n2,"100,200"\n', status=1)
    assert query_rows(project, "sizes") == [(38,)]


def test_number_that_a_pipe_cannot_widen_to_loads_into_a_new_column(project, snowflake):
    configure_pipeline(project, 'delivery = "snowpipe"')
    run_with_file(project, "v\n0.25\n")
    assert "a new float column with `from`" in run_with_file(project, "v\n5.5E-17\n", status=1)
    configure_pipeline(project, 'delivery = "snowpipe"\ncolumns.w = { from = "v", type = "float" }')
    project.run_cli("run")
    assert set(query_rows(project, "v, w")) == {(Decimal("0.25"), None), (None, Decimal("5.5E-17"))}


def test_files_that_arrive_together_share_a_date_order(project):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "day\n01/10/2024\n")
    put_landing_file(project, "b.csv", "day\n30/09/2024\n")
    project.run_cli("run")
    assert query_rows(project, "day") == [("2024-09-30",), ("2024-10-01",)]


def test_file_that_resolves_a_text_column_names_the_type_to_declare(project):
    configure_pipeline(project)
    run_with_file(project, "day\n01/10/2024\n")
    run_with_file(project, "day\n02/10/2024\n")
    output = run_with_file(project, "day\n13/10/2024\n", status=1)
    assert '`columns.day = "date"` and `date_format = "%d/%m/%Y"`' in output
    configure_pipeline(project, 'columns.day = "text"')
    project.run_cli("run")
    assert query_rows(project, "day") == [("01/10/2024",), ("02/10/2024",), ("13/10/2024",)]


FLOATS = ["0.25", "5.551115123125783E-17", "1250000.50"]


def test_numbers_produce_the_same_column_in_any_order(project):
    for index, order in enumerate(permutations(FLOATS)):
        for text in order:
            load_file(project, f"v\n{text}\n", table=f"t{index}")
        assert get_column_type(project, "v", f"t{index}") == "FLOAT"
        assert query_rows(project, "v", f"t{index}") == sorted((Decimal(text),) for text in FLOATS)


def test_decimal_widens_to_float_on_snowflake(project, snowflake):
    strings = ["0.1", "123456.78901234567", *FLOATS]
    load_file(project, "v\n" + "\n".join(strings[:3]))
    assert "to float" in load_file(project, "v\n" + "\n".join(strings[3:]))
    assert query_rows(project, "v") == sorted((Decimal(text),) for text in strings)


@pytest.mark.parametrize(
    "strings",
    [
        ["12345678901234567.89", "5.551115123125783E-17"],
        ["9007199254740993", "1.5e+300"],
        ["123456789012345678901234567890", "0.123456789012"],
    ],
)
def test_widening_that_would_change_a_number_is_refused_in_either_order(project, strings):
    for index, (first, second) in enumerate(permutations(strings)):
        load_file(project, f"v\n{first}\n", table=f"t{index}")
        assert "as text" in load_file(project, f"v\n{second}\n", table=f"t{index}", status=1)
        assert query_rows(project, "v", f"t{index}") == [(Decimal(first),)]


def test_frozen_schema_converts_values_that_fit_its_types(project):
    configure_pipeline(project, 'schema = "frozen"')
    run_with_file(project, "a,b\n1,0.5\n")
    run_with_file(project, "a,b\n12.0,1e-05\n")
    assert query_rows(project, "a, b") == [(1, Decimal("0.5")), (12, Decimal("0.00001"))]


@pytest.mark.parametrize("code", ["4.00638E+12", "4E+12", "4.00638e+12"])
def test_integer_with_truncated_digits_is_an_invalid_row(project, code):
    load_file(project, "ean\n4006381333931\n")
    load_file(project, f"ean\n{code}\n4006381333932\n", "max_rejected=1")
    assert query_rows(project, "ean") == [(4006381333931,), (4006381333932,)]
    [(reason,)] = query_rows(project, "reason", "t_rejects")
    assert "truncated its digits" in reason


def test_quoted_number_fills_a_number_column(project):
    load_file(project, '{"id":1,"price":1.5}', extension="json")
    load_file(project, '{"id":"2","price":"2.50"}', extension="json")
    assert query_rows(project, "id, price") == [(1, Decimal("1.5")), (2, Decimal("2.5"))]
    assert "as text" in load_file(project, '{"id":"007"}', extension="json", status=1)


def test_nested_value_widens_text_to_json(project, warehouse):
    load_file(project, '{"id":1,"v":"none"}', extension="json")
    load_file(project, '{"id":2,"v":{"a":1}}', extension="json")
    assert query_rows(project, "id, v") == [(1, "none"), (2, {"a": 1})]


def test_names_keep_combining_marks_and_are_compared_in_nfc(project, warehouse):
    load_file(project, "मूल्य,größe\n1,2\n")
    load_file(project, "मूल्य,gro\u0308ße\n3,4\n")
    loaded = project.query_rows("SELECT * FROM t ORDER BY _source")
    assert [{name: value for name, value in row.items() if name[0] != "_"} for row in loaded] == [
        {"मूल्य": 1, "größe": 2},
        {"मूल्य": 3, "größe": 4},
    ]

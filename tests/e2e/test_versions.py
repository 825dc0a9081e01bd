"""Versions of one key: repeated, corrected, dated in the future, and partially written."""

import os
import time

import pytest

from support.load_helpers import configure_pipeline, put_landing_file, query_rows

MERGE = 'mode = "merge"\nkey = ["id"]\n'


def test_repeated_upload_reverts_no_row(project, warehouse):
    configure_pipeline(project, MERGE)
    january = "id,state\n1,pending\n2,pending\n3,pending\n"
    put_landing_file(project, "jan.csv", january, 0)
    put_landing_file(project, "feb.csv", "id,state\n1,shipped\n", 1)
    project.run_cli("run")
    project.run_cli("query", "DELETE FROM t WHERE id = 2")
    put_landing_file(project, "jan.csv", january, 2)
    project.run_cli("run")
    assert query_rows(project, "id, state") == [(1, "shipped"), (3, "pending")]
    project.run_cli("reload", "jan.csv")
    assert query_rows(project, "id, state") == [(1, "shipped"), (2, "pending"), (3, "pending")]


@pytest.mark.parametrize("options", [MERGE, 'mode = "replace"'])
def test_key_that_reverts_to_earlier_content_loads_that_content(project, options):
    configure_pipeline(project, options)
    for minute, value in enumerate("abaab"):
        put_landing_file(project, "latest.csv", f"id,v\n1,{value}x\n", minute)
        project.run_cli("run")
        assert query_rows(project, "v") == [(f"{value}x",)]


def test_equal_content_is_a_new_snapshot_if_its_time_is_in_the_key(project):
    column = 'columns.day = { from = "_source_time", type = "date" }'
    configure_pipeline(project, f'mode = "replace"\nkey = ["day"]\n{column}')
    for day in range(2):
        put_landing_file(project, "stock.csv", "n\n1\n", day * 24 * 60)
        project.run_cli("run")
    assert query_rows(project, "day") == [("2023-11-14",), ("2023-11-15",)]


@pytest.mark.parametrize("corrected_name", ["a.csv", "b.csv"])
def test_source_dated_in_the_future_does_not_supersede_its_correction(
    project, warehouse, corrected_name
):
    configure_pipeline(project, 'mode = "replace"')
    put_landing_file(project, "a.csv", "n\n1\n")
    os.utime(project.path / "landing/a.csv", (time.time() + 400 * 86_400,) * 2)
    project.run_cli("run")
    put_landing_file(project, corrected_name, "n\n2\n")
    project.run_cli("run")
    assert query_rows(project, "n") == [(2,)]
    project.run_cli("reload", "p")
    assert query_rows(project, "n") == [(2,)]


@pytest.mark.parametrize("runs_first", [False, True])
def test_reload_of_a_named_file_replaces_its_rows(project, warehouse, runs_first):
    configure_pipeline(project, MERGE)
    put_landing_file(project, "a.csv", "id\n1\n999\n", 0)
    project.run_cli("run")
    put_landing_file(project, "a.csv", "id\n1\n2\n", 1)
    if runs_first:
        project.run_cli("run")
    project.run_cli("reload", "a.csv")
    assert query_rows(project, "id") == [(1,), (2,)]


def test_reload_of_a_pipeline_keeps_the_rows_of_versions_that_cannot_be_read_again(project):
    configure_pipeline(project, MERGE)
    for number in range(2):
        put_landing_file(project, "changes.csv", f"id\n{number}\n", number)
        project.run_cli("run")
    project.run_cli("reload", "p")
    assert query_rows(project, "id") == [(0,), (1,)]


@pytest.mark.parametrize("options", ["", MERGE])
def test_version_truncated_inside_a_line_is_replaced_by_the_complete_one(project, options):
    configure_pipeline(project, options)
    put_landing_file(project, "a.csv", "v,id\nx,1001\ny,10", 0)
    project.run_cli("run")
    put_landing_file(project, "a.csv", "v,id\nx,1001\ny,1002\n", 1)
    project.run_cli("run")
    assert query_rows(project, "id") == [(1001,), (1002,)]

"""`snapshot`: which keys a source deletes, and how snapshots are ordered."""

import itertools

import pytest

from support.load_helpers import configure_pipeline, put_landing_file, query_rows, slow_on_snowflake

MERGE = 'mode = "merge"\nkey = ["id"]\nsnapshot = true\n'
SCD2 = 'mode = "scd2"\nkey = ["id"]\nsnapshot = true\n'


def load_snapshot(project, name, text, minute):
    """Writes and loads a file. Spaces separate the lines of `text`."""
    put_landing_file(project, name, text.replace(" ", "\n") + "\n", minute)
    return project.run_cli("run")


def query_days(project):
    """Returns `id`, `v` and the days of the month on which each version starts and ends."""
    rows = query_rows(project, "id, _valid_from, v, _valid_to")
    return [(id_, v, int(start[8:10]), end and int(end[8:10])) for id_, start, v, end in rows]


@slow_on_snowflake
def test_absent_keys_stay_deleted_until_their_snapshot_is_unloaded(project, warehouse):
    configure_pipeline(project, MERGE + "soft_delete = true\nallow_empty = true")
    columns = "id, v, _deleted"
    load_snapshot(project, "b.csv", "id,v 1,B 2,B", 2)
    load_snapshot(project, "c.csv", "id,v 1,C", 3)
    assert query_rows(project, columns) == [(1, "C", 0), (2, "B", 1)]
    load_snapshot(project, "a.csv", "id,v 1,A 2,A 3,A", 1)
    load_snapshot(project, "empty.csv", "id,v", 4)
    assert query_rows(project, columns) == [(1, "C", 1), (2, "B", 1), (3, "A", 1)]
    project.run_cli("unload", "empty.csv", "c.csv")
    assert query_rows(project, columns) == [(1, "B", 0), (2, "B", 0), (3, "A", 1)]


@pytest.mark.parametrize("date_source", ["path", "column"])
def test_dated_snapshots_give_one_history_in_any_order(project, date_source):
    snapshots = {1: ["1,A", "2,X"], 2: ["1,B"], 3: ["1,A", "2,X"]}
    orders = list(itertools.permutations(snapshots))
    files = "{day}.csv" if date_source == "path" else "*.csv"
    project.write_config(
        "".join(
            f'[pipelines.p{index}]\nfiles = "{index}/{files}"\ntable = "t{index}"\n'
            f'{SCD2}order_by = "day"\n'
            for index in range(len(orders))
        )
    )
    for minute in range(3):
        for index, order in enumerate(orders):
            date = f"2024-01-0{order[minute]}"
            header, value = ("", "") if date_source == "path" else (",day", f",{date}")
            lines = "".join(f"{row}{value}\n" for row in snapshots[order[minute]])
            put_landing_file(project, f"{index}/{date}.csv", f"id,v{header}\n{lines}", minute)
        project.run_cli("run")
    for index in range(len(orders)):
        assert query_rows(project, "id, _valid_from, v, _valid_to", f"t{index}") == [
            (1, "2024-01-01", "A", "2024-01-02"),
            (1, "2024-01-02", "B", "2024-01-03"),
            (1, "2024-01-03", "A", None),
            (2, "2024-01-01", "X", "2024-01-02"),
            (2, "2024-01-03", "X", None),
        ]


def test_corrected_snapshot_replaces_its_day(project):
    configure_pipeline(project, SCD2 + 'order_by = "day"', files="{day}.csv")
    load_snapshot(project, "2024-01-01.csv", "id,v 1,A 2,X", 0)
    load_snapshot(project, "2024-01-02.csv", "id,v 1,wrong 3,wrong", 1)
    load_snapshot(project, "2024-01-03.csv", "id,v 1,A", 2)
    load_snapshot(project, "2024-01-02.csv", "id,v 1,A 2,X", 3)
    assert query_days(project) == [(1, "A", 1, None), (2, "X", 1, 3)]


@slow_on_snowflake
def test_deleting_the_newest_row_does_not_make_a_snapshot_older(project, warehouse):
    configure_pipeline(project, SCD2 + 'order_by = "updated"')
    header, old_row, new_row = "id,v,updated", "1,A,2023-11-01", "2,X,2023-11-02"
    for index, rows in enumerate([f"{old_row} {new_row}", old_row, f"{old_row} {new_row}"]):
        load_snapshot(project, f"{'abc'[index]}.csv", f"{header} {rows}", index * 24 * 60)
    assert query_days(project) == [(1, "A", 1, None), (2, "X", 2, 15), (2, "X", 16, None)]


@slow_on_snowflake
def test_older_row_proves_that_a_snapshot_was_written_late(project, warehouse):
    configure_pipeline(project, MERGE + 'order_by = "version"')
    load_snapshot(project, "new.csv", "id,version 1,5 3,1", 0)
    load_snapshot(project, "old.csv", "id,version 1,2 2,1 3,1", 1)
    assert query_rows(project, "id, version") == [(1, 5), (3, 1)]


def test_snapshot_deletes_only_within_the_key_values_of_its_path(project):
    options = 'mode = "merge"\nkey = ["region", "id"]\nsnapshot = true'
    configure_pipeline(project, options, files="{region}/*.csv")
    load_snapshot(project, "eu/a.csv", "id 1 2", 0)
    load_snapshot(project, "us/a.csv", "id 1 3", 1)
    load_snapshot(project, "eu/b.csv", "id 2", 2)
    assert query_rows(project, "region, id") == [("eu", 2), ("us", 1), ("us", 3)]


@slow_on_snowflake
def test_incomplete_snapshots_delete_nothing(project, warehouse):
    configure_pipeline(project, MERGE + 'max_rejected = 1\ncolumns.v = "integer"')
    load_snapshot(project, "part-1.csv", "id,v 1,1 2,1", 0)
    load_snapshot(project, "part-2.csv", "id,v 1,2 2,2", 1)
    result = load_snapshot(project, "invalid.csv", "id,v 1,3 2,oops", 2)
    assert "deletes no keys" in result.stdout + result.stderr
    put_landing_file(project, "empty.csv", "id,v\n", 3)
    put_landing_file(project, "part-3.csv", "id,v\n7,1\n", 4)
    message = project.run_cli("run", status=1).stderr
    assert "set `allow_empty`" in message
    assert "look like parts of one export" in message
    assert query_rows(project, "id, v") == [(1, 3), (2, 2)]


def test_parts_of_a_directory_are_one_snapshot(project):
    configure_pipeline(project, MERGE + "multipart = true")
    load_snapshot(project, "monday/part-1.csv", "id 1 2 3", 0)
    load_snapshot(project, "tuesday/part-1.csv", "id 1", 1)
    load_snapshot(project, "tuesday/part-2.csv", "id 3", 2)
    assert query_rows(project, "id") == [(1,), (3,)]

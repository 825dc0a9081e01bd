"""`append`, `replace` and `merge`, with late, repeated and overwritten files, and hooks."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.load_helpers import (
    configure_pipeline,
    list_receipts,
    put_landing_file,
    query_ledger,
    query_rows,
)

MERGE = 'mode = "merge"\nkey = ["id"]\n'


def query_row_counts(project):
    categories = ("read", "loaded", "rejected", "superseded")
    return [
        tuple(entry[f"rows_{category}"] for category in categories)
        for entry in query_ledger(project)
    ]


def test_event_after_a_lost_receipt_loads_nothing_more(project, warehouse):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "id\n1\n")
    assert project.start_function().send_object_event(project.landing, "a.csv")
    [receipt] = list_receipts(project, "loaded")
    project.work.delete_object(receipt)
    assert project.start_function().send_object_event(project.landing, "a.csv")
    assert query_rows(project, "id") == [(1,)]
    assert list_receipts(project, "loaded") == [receipt]


def test_same_bytes_under_the_same_name_load_nothing(project, warehouse):
    configure_pipeline(project)
    for minute in (0, 5):
        put_landing_file(project, "a.csv", "id\n1\n", minute)
        project.run_cli("run")
    assert query_rows(project, "id") == [(1,)]


@pytest.mark.parametrize(("on_overwrite", "expected"), [("replace", [2, 9]), ("append", [1, 2, 9])])
def test_changed_content_is_refused_until_on_overwrite_is_set(
    project, warehouse, on_overwrite, expected
):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "id\n1\n", 0)
    put_landing_file(project, "other.csv", "id\n9\n", 0)
    project.run_cli("run")
    put_landing_file(project, "a.csv", "id\n2\n", 1)
    assert "on_overwrite" in project.run_cli("run", status=1).stderr
    assert query_rows(project, "id") == [(1,), (9,)]
    configure_pipeline(project, f'on_overwrite = "{on_overwrite}"')
    project.run_cli("run")
    assert project.query_column("SELECT id FROM t ORDER BY id") == expected
    assert list_receipts(project, "refused") == []


def test_correction_back_to_earlier_bytes_loads_again(project):
    configure_pipeline(project, 'on_overwrite = "replace"')
    for minute, value in enumerate([1, 2, 1]):
        put_landing_file(project, "a.csv", f"id\n{value}\n", minute)
        project.run_cli("run")
        assert query_rows(project, "id") == [(value,)]


def test_overwrite_within_one_second_supersedes_despite_equal_timestamps(project):
    project.use_buckets("s3")
    configure_pipeline(project, 'mode = "replace"')
    host = project.start_function()
    for value in range(6):
        project.landing.put_object("a.csv", f"id\n{value}\n")
        assert host.send_object_event(project.landing, "a.csv")
        assert query_rows(project, "id") == [(value,)]


def test_concurrent_merges_load_their_union(project, warehouse):
    configure_pipeline(project, MERGE)
    put_landing_file(project, "a.csv", "id,v\n1,a\n")
    put_landing_file(project, "b.csv", "id,v\n2,b\n")
    hosts = {"a.csv": project.start_function(), "b.csv": project.start_function()}
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(lambda key: hosts[key].send_object_event(project.landing, key), hosts))
    assert query_rows(project, "id, v") == [(1, "a"), (2, "b")]


def test_merge_keeps_the_last_row_of_a_key_and_counts_the_other(project, warehouse):
    configure_pipeline(project, MERGE)
    put_landing_file(project, "a.csv", "id,v\n1,a\n1,b\n")
    assert "1 superseded" in project.run_cli("run").stdout
    assert query_rows(project, "id, v") == [(1, "b")]
    assert query_row_counts(project) == [(2, 1, 0, 1)]


def test_sweep_loads_an_older_file_without_superseding_newer_rows(project, warehouse):
    configure_pipeline(project, MERGE)
    host = project.start_function()
    put_landing_file(project, "b.csv", "id,v\n1,new\n", minute=5)
    assert host.send_object_event(project.landing, "b.csv")
    put_landing_file(project, "a.csv", "id,v\n1,old\n2,old\n", minute=0)
    assert host.send_timer_event()
    assert query_rows(project, "id, v") == [(1, "new"), (2, "old")]
    assert query_row_counts(project) == [(1, 1, 0, 0), (2, 1, 0, 1)]


def test_order_by_takes_precedence_over_the_file_time(project, warehouse):
    configure_pipeline(project, MERGE + 'order_by = "Updated At"')
    put_landing_file(project, "a.csv", "id,Updated At,v\n1,2024-01-01T10:00:00.5Z,kept\n", minute=0)
    project.run_cli("run")
    put_landing_file(
        project, "b.csv", "id,Updated At,v\n1,2024-01-01T11:00:00+01:00,stale\n", minute=5
    )
    project.run_cli("run")
    assert query_rows(project, "v") == [("kept",)]


def test_file_without_the_key_column_is_refused_with_its_name(project, warehouse):
    configure_pipeline(project, 'mode = "merge"\nkey = ["order_id"]')
    put_landing_file(project, "a.csv", "id,v\n1,a\n")
    assert "lacks the column order_id" in project.run_cli("run", status=1).stderr


def test_replace_by_key_replaces_only_the_keys_in_the_file(project, warehouse):
    configure_pipeline(
        project, 'mode = "replace"\nkey = ["partner", "day"]', files="{partner}/*.csv"
    )
    put_landing_file(project, "x/1.csv", "day,n\n2024-01-01,1\n2024-01-02,2\n2024-01-02,3\n", 0)
    put_landing_file(project, "y/1.csv", "day,n\n2024-01-02,4\n", 1)
    project.run_cli("run")
    put_landing_file(project, "x/2.csv", "day,n\n2024-01-02,5\n2024-01-02,6\n", 2)
    project.run_cli("run")
    assert project.query_column("SELECT n FROM t ORDER BY n") == [1, 4, 5, 6]


@pytest.mark.parametrize("text", ["", "id\n"])
def test_empty_file_does_not_empty_a_table(project, warehouse, text):
    configure_pipeline(project, 'mode = "replace"')
    put_landing_file(project, "a.csv", "id\n" + "".join(f"{n}\n" for n in range(100)), 0)
    project.run_cli("run")
    put_landing_file(project, "b.csv", text, 1)
    assert "allow_empty" in project.run_cli("run", status=1).stderr
    assert project.query_column("SELECT COUNT(*) FROM t") == [100]


def test_allowed_empty_file_clears_its_key_and_supersedes_a_late_file(project, warehouse):
    options = 'mode = "replace"\nkey = ["day"]\nallow_empty = true\nmultipart = false'
    configure_pipeline(project, options, files="{day}/*.csv")
    arrivals = [
        ("2024-01-01/a.csv", "n\n1\n", 0),
        ("2024-01-02/a.csv", "n\n2\n", 0),
        ("2024-01-01/c.csv", "n\n", 9),
        ("2024-01-01/b.csv", "n\n3\n", 5),
    ]
    for arrival in arrivals:
        put_landing_file(project, *arrival)
        project.run_cli("run")
    assert query_rows(project, "n") == [(2,)]


def test_hooks_run_once_for_each_load_under_repeated_events(project, warehouse):
    hooks = """
        before_sql = "INSERT INTO audit SELECT 'before', {source}, COUNT(*) FROM {table}"
        after_sql = [
          "INSERT INTO audit SELECT 'after', {source}, COUNT(*) FROM t WHERE _load_id = {load_id}",
        ]
    """
    configure_pipeline(project, hooks)
    project.run_cli("query", "CREATE TABLE audit (stage VARCHAR, name VARCHAR, n INTEGER)")
    put_landing_file(project, "a.csv", "id\n1\n2\n", 0)
    project.run_cli("run")
    put_landing_file(project, "b.csv", "id\n3\n", 1)
    hosts = [project.start_function(), project.start_function()]
    with ThreadPoolExecutor() as pool:
        assert all(
            pool.map(lambda host: host.send_object_event(project.landing, "b.csv"), hosts * 2)
        )
    project.run_cli("run")
    assert query_rows(project, "name, stage, n", "audit") == [
        ("a.csv", "after", 2),
        ("a.csv", "before", 0),
        ("b.csv", "after", 1),
        ("b.csv", "before", 2),
    ]


def test_failing_hook_rolls_its_load_back(project, warehouse):
    configure_pipeline(project, 'after_sql = "DELETE FROM not_yet"')
    put_landing_file(project, "a.csv", "id\n1\n")
    assert "not_yet" in project.run_cli("run", status=1).stderr.lower()
    assert (query_rows(project, "id"), query_ledger(project)) == ([], [])
    project.run_cli("query", "CREATE TABLE not_yet (n INTEGER)")
    project.run_cli("run")
    assert query_rows(project, "id") == [(1,)]


def test_truncating_hook_is_a_config_error_that_suggests_replace(project):
    configure_pipeline(project, 'before_sql = "TRUNCATE TABLE t"')
    assert 'mode = "replace"' in project.run_cli("check", status=2).stderr


def test_loaded_at_increases_with_each_commit(project, warehouse):
    configure_pipeline(project)
    host = project.start_function()
    for number in range(5):
        put_landing_file(project, f"{number}.csv", f"id\n{number}\n", minute=-number)
        assert host.send_object_event(project.landing, f"{number}.csv")
    assert project.query_column("SELECT id FROM t ORDER BY _loaded_at") == list(range(5))
    assert project.query_column("SELECT COUNT(DISTINCT _loaded_at) FROM t") == [5]


def test_column_named_like_the_sqlite_rowid_does_not_affect_a_merge(project):
    configure_pipeline(project, MERGE)
    for minute, text in enumerate(["1,7,a\n2,7,b\n3,,c\n", "1,7,new\n3,,new\n"]):
        put_landing_file(project, f"{minute}.csv", f"id,_rowid_,v\n{text}", minute)
        project.run_cli("run")
    assert query_rows(project, "id, v") == [(1, "new"), (2, "b"), (3, "new")]

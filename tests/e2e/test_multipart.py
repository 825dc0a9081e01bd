"""Directories of part files, which load together or are refused."""

import pytest

from support.load_helpers import configure_pipeline, put_landing_file, query_ledger, query_rows

BY_DAY = 'mode = "replace"\nkey = ["day"]\n'
PARTITIONS = "dt={day}/*.csv"
MARKER = 'completion_marker = "_SUCCESS"\n'


def list_values(project):
    return project.query_column("SELECT n FROM t ORDER BY n")


def test_sibling_parts_are_refused_until_multipart_is_set(project, warehouse):
    configure_pipeline(project, BY_DAY, files=PARTITIONS)
    put_landing_file(project, "dt=2024-01-01/north.csv", "n\n1\n2\n", 0)
    project.run_cli("run")
    put_landing_file(project, "dt=2024-01-01/south.csv", "n\n3\n", 0)
    put_landing_file(project, "dt=2024-01-02/part-0.csv", "n\n4\n", 1)
    put_landing_file(project, "dt=2024-01-02/part-1.csv", "n\n5\n", 1)
    assert "multipart = true" in project.run_cli("run", status=1).stderr
    assert {1, 2} <= set(list_values(project)) <= {1, 2, 4, 5}

    configure_pipeline(project, BY_DAY + "multipart = true", files=PARTITIONS)
    project.run_cli("run")
    assert list_values(project) == [1, 2, 3, 4, 5]
    assert project.query_column("SELECT COUNT(DISTINCT _load_id) FROM t") == [2]
    project.run_cli("status")


def test_multipart_false_lets_each_file_supersede_the_others(project):
    configure_pipeline(project, BY_DAY + "multipart = false", files=PARTITIONS)
    put_landing_file(project, "dt=2024-01-01/part-0.csv", "n\n1\n", 0)
    put_landing_file(project, "dt=2024-01-01/part-1.csv", "n\n2\n", 1)
    project.run_cli("run")
    assert list_values(project) == [2]


@pytest.mark.parametrize(
    ("options", "files", "directory"),
    [
        ('mode = "replace"', "stock/*.csv", "stock"),
        ('mode = "replace"\nkey = ["store"]', "{store}/*.csv", "rome"),
    ],
)
def test_dated_snapshots_in_one_directory_need_no_option(project, options, files, directory):
    configure_pipeline(project, options, files=files)
    for day in (1, 2):
        put_landing_file(project, f"{directory}/stock_2024-01-0{day}.csv", f"n\n{day}\n", day)
    project.run_cli("run")
    assert list_values(project) == [2]


def test_parts_with_a_key_in_their_data_are_refused_only_if_they_share_a_key(project, warehouse):
    configure_pipeline(project, 'mode = "replace"\nkey = ["region"]')
    put_landing_file(project, "export/part-0000.csv", "region,n\neu,1\n", 0)
    put_landing_file(project, "export/part-0001.csv", "region,n\nus,2\n", 0)
    project.run_cli("run")
    put_landing_file(project, "export/part-0002.csv", "region,n\neu,3\n", 1)
    assert "multipart" in project.run_cli("run", status=1).stderr
    assert list_values(project) == [1, 2]


@pytest.mark.parametrize("options", ["", BY_DAY, 'mode = "merge"\nkey = ["n"]\n'])
def test_later_part_loads_the_directory_again_and_a_deleted_one_changes_nothing(project, options):
    configure_pipeline(project, options + "multipart = true", files=PARTITIONS)
    host = project.start_function()
    for number, minute in [(1, 5), (2, 6), (3, 0)]:
        put_landing_file(project, f"dt=2024-01-01/part-{number}.csv", f"n\n{number}\n", minute)
        assert host.send_object_event(project.landing, f"dt=2024-01-01/part-{number}.csv")
    assert list_values(project) == [1, 2, 3]
    project.landing.delete_object("dt=2024-01-01/part-2.csv")
    assert host.send_timer_event()
    assert list_values(project) == [1, 2, 3]
    project.run_cli("status", "dt=2024-01-01/part-1.csv")
    project.run_cli("unload", "dt=2024-01-01")
    project.run_cli("run")
    assert list_values(project) == []
    project.run_cli("reload", "dt=2024-01-01/part-1.csv")
    assert list_values(project) == [1, 3]


def test_directory_waits_for_its_marker_each_time_it_is_written(project, warehouse):
    configure_pipeline(project, BY_DAY + MARKER, files=PARTITIONS)
    host = project.start_function()

    def put_and_send_event(name, text, minute):
        put_landing_file(project, f"dt=2024-01-01/{name}", text, minute)
        assert host.send_object_event(project.landing, f"dt=2024-01-01/{name}")

    put_and_send_event("part-0.csv", "n\n1\n", 0)
    put_and_send_event("part-1.csv", "n\n2\n", 1)
    assert "has no `_SUCCESS` yet" in project.run_cli("run").stdout
    put_and_send_event("_SUCCESS", "", 2)
    assert list_values(project) == [1, 2]

    project.landing.delete_object("dt=2024-01-01/part-1.csv")
    put_and_send_event("part-0.csv", "n\n7\n", 3)
    assert host.send_timer_event()
    assert list_values(project) == [1, 2]
    put_and_send_event("_SUCCESS", "", 4)
    assert list_values(project) == [7]


def test_invalid_part_refuses_the_entire_directory(project):
    configure_pipeline(project, "multipart = true", files="*/*.csv")
    put_landing_file(project, "good/a.csv", "id,n\n1,1\n")
    put_landing_file(project, "bad/a.csv", "id,n\n2,2\n")
    put_landing_file(project, "bad/b.csv", "id,n\n3,3\n4,4,4\n5,5\n")
    assert "bad/b.csv, line 3" in project.run_cli("run", status=1).stderr
    assert list_values(project) == [1]


def test_switching_multipart_on_and_off_duplicates_no_appended_row(project):
    for number, options in enumerate(["", "multipart = true", ""]):
        configure_pipeline(project, options, files="*.csv")
        put_landing_file(project, f"{number}a.csv", f"n\n{number}\n", number)
        project.run_cli("run")
        assert list_values(project) == list(range(number + 1))


def test_rewritten_directory_needs_on_overwrite_in_append(project):
    configure_pipeline(project, "multipart = true")
    put_landing_file(project, "d/a.csv", "n\n1\n", 0)
    put_landing_file(project, "d/b.csv", "n\n2\n", 0)
    project.run_cli("run")
    put_landing_file(project, "d/b.csv", "n\n3\n", 1)
    assert "on_overwrite" in project.run_cli("run", status=1).stderr
    configure_pipeline(project, 'multipart = true\non_overwrite = "replace"')
    project.run_cli("run")
    assert list_values(project) == [1, 3]


def test_load_replaces_a_table_with_all_the_files_of_a_directory(project, warehouse):
    load = ("load", "exports", "--table", "t", "--mode", "replace")
    for number, name in enumerate(["a.csv", "b.csv", "nested/c.csv"]):
        project.write_file(f"exports/{name}", f"n\n{number}\n")
    project.run_cli(*load)
    project.run_cli(*load)
    assert (list_values(project), len(query_ledger(project))) == ([0, 1, 2], 1)
    added_file = project.write_file("exports/d.csv", "n\n3\n")
    project.run_cli(*load)
    assert list_values(project) == [0, 1, 2, 3]
    added_file.unlink()
    project.run_cli(*load)
    assert list_values(project) == [0, 1, 2]


def test_load_replaces_a_table_with_all_its_arguments(project):
    paths = [project.write_file(f"{number}.csv", f"n\n{number}\n") for number in range(3)]
    project.run_cli("load", *paths, "--table", "t", "--mode", "replace")
    assert list_values(project) == [0, 1, 2]


def test_load_fails_while_a_directory_lacks_its_marker(project):
    load = ("load", "exports", "--table", "t", "-o", "completion_marker=_SUCCESS")
    project.write_file("exports/a.csv", "n\n1\n")
    project.run_cli(*load, status=1)
    project.write_file("exports/_SUCCESS", "")
    project.run_cli(*load)
    assert query_rows(project, "n, _source") == [(1, "exports/")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("multipart = false", "only in the mode `replace`"),
        (BY_DAY + MARKER + "multipart = false", "requires `multipart = true`"),
        ('multipart = true\ndelivery = "snowpipe"', "atomically"),
        ('completion_marker = "done/*"', "must be a file name"),
    ],
)
def test_option_without_an_effect_is_a_config_error(project, options, message):
    configure_pipeline(project, options, files=PARTITIONS)
    assert message in project.run_cli("check", status=2).stderr

"""`deduplicate`: identical content under another name."""

from concurrent.futures import ThreadPoolExecutor

from support.load_helpers import configure_pipeline, put_landing_file, query_rows


def test_keeps_the_oldest_copy_and_replaces_it_when_it_is_unloaded(project, warehouse):
    configure_pipeline(project, "deduplicate = true", files="{partner}/*.csv")
    put_landing_file(project, "x/b.csv", "id\n1\n", minute=2)
    put_landing_file(project, "x/c.csv", "id\n1\n", minute=3)
    put_landing_file(project, "y/b.csv", "id\n1\n", minute=3)
    assert "it has the same content as x/b.csv" in project.run_cli("run").stdout
    put_landing_file(project, "x/a.csv", "id\n1\n", minute=1)
    put_landing_file(project, "x/d.csv", "id\n1\n", minute=4)
    assert "would load x/d.csv: 0 rows" in project.run_cli("run", "--dry-run").stdout
    project.run_cli("run")
    project.run_cli("reload", "p")
    assert query_rows(project, "_source") == [("x/a.csv",), ("y/b.csv",)]

    assert "would load x/b.csv" in project.run_cli("unload", "x/a.csv", "--dry-run").stdout
    project.landing.delete_object("x/b.csv")
    project.run_cli("unload", "x/a.csv")
    assert query_rows(project, "_source") == [("x/c.csv",), ("y/b.csv",)]
    project.run_cli("unload", "x/*.csv")
    assert "nothing new" in project.run_cli("run").stdout
    assert query_rows(project, "_source") == [("y/b.csv",)]


def test_loads_one_of_many_concurrent_copies(project):
    configure_pipeline(project, "deduplicate = true")
    keys = [f"{index:02}.csv" for index in range(12)]
    for minute, key in enumerate(keys):
        put_landing_file(project, key, "id\n1\n2\n", minute)
    hosts = [project.start_function() for _ in range(3)]
    with ThreadPoolExecutor(len(keys)) as pool:
        events = [
            pool.submit(hosts[index % 3].send_object_event, project.landing, key)
            for index, key in enumerate(reversed(keys))
        ]
    assert all(event.result() for event in events)
    assert query_rows(project, "id, _source") == [(1, "00.csv"), (2, "00.csv")]


def test_follows_overwrites_and_lost_rows(project):
    configure_pipeline(project, "deduplicate = true\non_overwrite = 'replace'")
    for minute, (key, value) in enumerate([("a.csv", 1), ("b.csv", 1), ("c.csv", 2)]):
        put_landing_file(project, key, f"id\n{value}\n", minute)
    project.run_cli("run")
    put_landing_file(project, "a.csv", "id\n2\n", minute=5)
    project.run_cli("run")
    assert query_rows(project, "id, _source") == [(1, "b.csv"), (2, "c.csv")]

    project.landing.delete_object("c.csv")
    project.run_cli("query", "DELETE FROM t")
    project.run_cli("reconcile")
    project.run_cli("run")
    assert query_rows(project, "id, _source") == [(1, "b.csv"), (2, "a.csv")]

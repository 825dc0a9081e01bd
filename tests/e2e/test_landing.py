"""`landing` in a pipeline: one project that reads several buckets."""

import json

from support.archives import build_zip
from support.load_helpers import query_rows
from support.process import wait_until

CONFIG = """
    [pipelines.a]
    files = "in/*.csv"
    table = "a"
    [pipelines.b]
    landing = "%s"
    files = "in/*"
    table = "b"
"""


def test_keeps_equal_keys_of_two_buckets_apart(project, clouds):
    project.use_buckets("s3")
    other = clouds.create_bucket("s3", "other")
    project.write_config(CONFIG % f"{other.url}/drop")
    project.landing.put_object("in/1.csv", "id\n1\n")
    other.put_object("drop/in/1.csv", "id\n2\n")
    other.put_object("drop/in/2.csv", "id\n3\n")
    other.put_object("in/1.csv", "id\n9\n")

    host = project.start_function("lambda")
    assert host.send_object_event(other, "in/1.csv")
    assert host.send_object_event(other, "drop/in/1.csv")
    report = json.loads(project.run_cli("status", "--json").stdout)
    assert [(p["load"]["done"], p["load"]["pending"]) for p in report["pipelines"]] == [
        *((0, 1), (1, 1))
    ]
    assert host.send_timer_event(None)
    assert query_rows(project, "id", "b") == [(2,), (3,)]

    url = f"{other.url}/drop/in/1.csv"
    assert "was loaded before" in project.run_cli("load", url, "--table", "b").stdout
    assert "The pipeline `b` reads it" in project.run_cli("inspect", url).stdout
    assert project.run_cli("unload", url).stdout == "unloaded in/1.csv from b: 1 row\n"
    assert project.query_column("SELECT id FROM a UNION ALL SELECT id FROM b") == [1, 3]
    project.run_cli("reload", url)
    assert query_rows(project, "id", "b") == [(2,), (3,)]
    assert f"ok    read {other.url}/drop" in project.run_cli("doctor").stdout


def test_dev_watches_and_extracts_from_each_directory(project):
    project.write_config(CONFIG % "partner" + 'extract_to = "out"')
    process = project.spawn_cli("dev", "--settle", "0s")
    wait_until(lambda: " and partner;" in process.output, "the first poll")
    project.write_file("partner/in/1.zip", build_zip({"x.csv": "id\n2\n"}))
    for text in ["loaded in/1.zip", "extracted in/1.zip"]:
        wait_until(lambda text=text: text in process.output, text)
    assert query_rows(project, "id", "b") == [(2,)]
    assert (project.path / "out/in/1.zip/x.csv").exists()

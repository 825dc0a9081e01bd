"""`snowchute dev`: events, timers, config reloads and recovery from invalid files."""

import json
import re
import signal
import time

import pytest

from support.archives import build_zip
from support.process import wait_until

SALES = '[pipelines.sales]\nfiles = "acme/*.csv"\ntable = "sales"\n'


def start_dev(project, debounce="0s"):
    dev = project.spawn_cli("dev", "--settle", debounce)
    wait_for_output(dev, "watching")
    return dev


def wait_for_output(dev, text):
    try:
        wait_until(lambda: text in dev.output, repr(text))
    except TimeoutError as error:
        raise AssertionError(f"{error}. Output:\n{dev.output}") from None


@pytest.mark.usefixtures("warehouse")
def test_dev_recovers_from_refused_wrong_and_late_files(project):
    project.write_config(SALES)
    dev = start_dev(project)
    project.landing.put_object("acme/monday.csv", "id,units\n1,10\n")
    wait_for_output(dev, "sales: loaded acme/monday.csv")

    # A file is refused, and `status` and `rejects` report the reason.
    project.landing.put_object("acme/tuesday.csv", "id,units\n2,20\n3,n/a\n")
    wait_for_output(dev, "sales: refused: acme/tuesday.csv, line 3, column units")
    wait_until(lambda: project.run_cli("status", status=None).returncode, "the refusal's receipt")
    assert "`n/a` does not fit the type integer" in project.run_cli("status", status=1).stdout
    assert "    3,n/a\n" in project.run_cli("rejects", "acme/tuesday.csv", status=1).stdout

    # With the options that `inspect` suggests, the file loads without another command.
    suggested_options = project.run_cli("inspect", "acme/tuesday.csv", status=1).stdout.rsplit(
        "\n\n", 1
    )[1]
    project.write_config(SALES + suggested_options)
    wait_until(
        lambda: project.run_cli("status", status=None).returncode == 0, "`status` to succeed"
    )
    assert project.query_column("SELECT units FROM sales ORDER BY id") == [10, 20, None]
    assert project.run_cli("rejects").stdout == "no invalid rows\n"

    # A wrong file is unloaded.
    project.landing.put_object("acme/test.csv", "id,units\n999,0\n")
    wait_until(
        lambda: not project.run_cli("status", "acme/test.csv", status=None).returncode, "a load"
    )
    project.run_cli("unload", "acme/test.csv")

    # The next file is overdue. The sweep that reports it does not reload the unloaded file.
    project.write_config(SALES + suggested_options + 'freshness = "0s"')
    wait_for_output(dev, "sales: overdue: the newest loaded source is")
    load = json.loads(project.run_cli("status", "--json", status=1).stdout)["pipelines"][0]["load"]
    assert load["overdue"]
    assert (load["done"], load["unloaded"], load["refused"]) == (2, 1, 0)
    assert project.query_column("SELECT id FROM sales ORDER BY id") == [1, 2, 3]

    dev.send_signal(signal.SIGINT)
    assert dev.wait_for_exit() == 0


def test_growing_file_is_not_loaded_by_an_event_or_a_sweep(project):
    project.write_config(SALES)
    with project.write_file("landing/acme/slow.csv", "id\n").open("a") as file:
        dev = start_dev(project, debounce="3s")
        for number in range(40):
            print(number, file=file, flush=True)
            time.sleep(0.1)
    wait_for_output(dev, "loaded acme/slow.csv")
    assert project.query_column("SELECT COUNT(*) FROM sales") == [40]


def test_invalid_config_leaves_the_previous_config_running(project):
    project.write_config(SALES)
    dev = start_dev(project)
    project.write_config(SALES + "mod = 'merge'")
    wait_for_output(dev, "did you mean `mode`?")
    project.landing.put_object("acme/a.csv", "id\n1\n")
    project.landing.put_object("acme/a.txt", "id\n1\n")
    wait_for_output(dev, "acme/a.txt: no event-triggered pipeline matches")
    wait_for_output(dev, "loaded acme/a.csv")
    project.write_config(SALES)
    assert project.query_column("SELECT id FROM sales") == [1]


@pytest.mark.parametrize("kind", ["local", "s3"])
def test_extracted_members_are_loaded(project, kind):
    project.use_buckets(kind)
    project.write_config(f"""
        [pipelines.zips]
        files = "in/*.zip"
        extract_to = "{project.landing.url}/out"

        [pipelines.members]
        files = "out/**/*.csv"
        table = "t"
    """)
    dev = start_dev(project)
    project.landing.put_object("in/a.zip", build_zip({"one.csv": "id\n1\n"}))
    wait_for_output(dev, "zips: extracted in/a.zip: 1 member")
    wait_for_output(dev, "members: loaded out/in/a.zip/one.csv")
    assert project.query_column("SELECT id FROM t") == [1]


def test_failed_event_is_redelivered(project, snowflake):
    project.write_config(SALES)
    project.landing.put_object("acme/a.csv", "id\n1\n")
    dev = start_dev(project)
    wait_for_output(dev, "loaded acme/a.csv")
    snowflake.faults.deny_statement("INSERT")
    project.landing.put_object("acme/b.csv", "id\n2\n")
    wait_for_output(dev, "retrying in")
    snowflake.faults.clear_rules()
    wait_for_output(dev, "loaded acme/b.csv")
    assert project.query_column("SELECT id FROM sales ORDER BY id") == [1, 2]


def test_next_slot_of_each_timer_is_printed(project, api):
    """cli/src/commands/dev/tests.rs fires the timers with a manual clock."""
    project.write_config(f"""
        {SALES}schedule = "0 6 1 1 *"

        [pipelines.feed]
        fetch.url = "{api.url}/feed"
        schedule = "0 7 1 1 *"
        table = "feed"
    """)
    dev = start_dev(project)
    for pipeline, hour in [("sales", "06"), ("feed", "07")]:
        wait_for_output(dev, f"{pipeline}: its timer next fires at")
        assert re.search(
            rf"{pipeline}: its timer next fires at \d{{4}}-01-01 {hour}:00", dev.output
        )

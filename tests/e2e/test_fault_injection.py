"""Exactly-once loading under SIGKILL and concurrency, and the simulation on the Snowflake fake."""

import os
import random
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.load_helpers import configure_pipeline, list_receipts, put_landing_file
from support.process import get_binary_path, wait_until
from support.snowflake.connection import Connection

pytestmark = pytest.mark.slow

FIRST_SEED = int(os.environ.get("SNOWCHUTE_FIRST_SEED", "0"))
# The default is one schedule for each of the simulation's pipeline variants.
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SNOWCHUTE_SCHEDULES", "25")))
SEEDS_PER_TEST = 5
SMALL_FILE_COUNT = 2896


def run_simulation(project, test_filter, seeds=SEEDS):
    """Runs the ignored test of shared/load/tests/fault_injection that matches `test_filter`."""
    project.write_config()
    seed_variables = {"SNOWCHUTE_FIRST_SEED": str(seeds[0]), "SNOWCHUTE_SCHEDULES": str(len(seeds))}
    env = project.env | seed_variables | {"SNOWCHUTE_FAKE_PROJECT": str(project.path)}
    command = [get_binary_path("fault-injection"), "--ignored", "--nocapture", test_filter]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("test_filter", "start"),
    [("snowflake_transactions", start) for start in range(0, len(SEEDS), SEEDS_PER_TEST)]
    + [("snowpipe", start) for start in range(0, len(SEEDS) * 2 // 5, SEEDS_PER_TEST)],
)
def test_simulation_matches_the_model(project, snowflake, test_filter, start):
    result = run_simulation(project, test_filter, SEEDS[start : start + SEEDS_PER_TEST])
    print(result.stdout, f"{snowflake.faults.stale_read_count} statements read a stale snapshot")
    assert "all matched the model" in result.stdout, result.stderr
    assert result.returncode == 0


def test_simulation_fails_without_the_snapshot_check(project, snowflake, monkeypatch):
    execute = Connection.execute_sql

    def execute_without_snapshot_check(self, sql):
        if sql == "BEGIN TRANSACTION":
            time.sleep(0.3)  # so that more sessions start before another's commit
        return execute(
            self, re.sub(r"WHEN \w+ <> 1(?= THEN 'snowchute Snapshot)", "WHEN FALSE", sql)
        )

    monkeypatch.setattr(Connection, "execute_sql", execute_without_snapshot_check)
    snowflake.faults.stale_read_probability = 1
    result = run_simulation(project, "snapshot_check")
    print(result.stdout)
    assert "without the snapshot check, the rows differ" in result.stdout, result.stderr


def test_eight_processes_killed_at_random_load_every_row_once(project, warehouse):
    configure_pipeline(project)
    generator = random.Random(1)
    workers = [project.spawn_cli("run") for _ in range(8)]
    # Each round adds files with new or wider columns, so that kills interrupt every step of a load.
    for round_index in range(20):
        for number in range(round_index * 10, round_index * 10 + 10):
            lines = "".join(
                f"{number * 50 + row},{'1.5' if round_index > 5 else '1'},x\n" for row in range(50)
            )
            project.write_file("incoming", f"id,amount,extra_{round_index // 8}\n{lines}").rename(
                project.path / "landing" / f"{number}.csv"
            )
        if round_index == 2:
            # On a slow machine, every process would otherwise be killed before the first commit.
            wait_until(lambda: list_receipts(project, "loaded"), "the first commit")
        for worker_index in generator.sample(range(8), 4):
            time.sleep(generator.uniform(0, 0.25 if project.snowflake else 0.05))
            workers[worker_index].kill_group()
            workers[worker_index] = project.spawn_cli("run")
    for worker in workers:
        worker.kill_group()
    assert list_receipts(project, "loaded"), "every process was killed before its first commit"
    project.run_cli("run")
    counts = project.query_rows("SELECT COUNT(*) AS n, COUNT(DISTINCT id) AS ids FROM t")
    assert counts == [{"n": 10_000, "ids": 10_000}]


@pytest.mark.parametrize("trigger", ["events", "sweep"])
def test_thousands_of_small_files_share_their_commits(project, snowflake, trigger):
    configure_pipeline(project)
    snowflake.faults.commit_delay_secs = 2
    keys = [f"{number}.csv" for number in range(SMALL_FILE_COUNT)]
    for number, key in enumerate(keys):
        put_landing_file(project, key, f"id\n{number}\n")

    def send_events(host, host_keys):
        with ThreadPoolExecutor(64) as pool:
            return all(
                pool.map(lambda key: host.send_object_event(project.landing, key), host_keys)
            )

    if trigger == "sweep":
        project.run_cli("run")
    else:
        hosts = [project.start_function() for _ in range(4)]
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(send_events, hosts, [keys[start::4] for start in range(4)]))
    print(f"{snowflake.commit_count} commits")
    assert snowflake.commit_count < 100
    counts = snowflake.query_rows("SELECT COUNT(*) AS n, COUNT(DISTINCT id) AS ids FROM t")
    assert counts == [{"n": SMALL_FILE_COUNT, "ids": SMALL_FILE_COUNT}]

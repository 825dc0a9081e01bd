"""The projects in examples/, configured as in `[env.prod]` but with fake buckets and Snowflake.

test_fetch_examples.py covers the fetch examples, and test_docs.py runs the examples without an
account.
"""

import socket
import sys
import tomllib
from decimal import Decimal

import pytest
import tomlkit

from support.archives import build_zip
from support.http_server import LOOPBACK
from support.process import ROOT, Process

EXAMPLES = ROOT / "examples"
CONFIGS = sorted(EXAMPLES.glob("*/snowchute.toml"))
AZURE_BUCKET_KINDS = ["local", pytest.param("azure", marks=pytest.mark.extra)]


def configure_example(project, name, kind, **pipelines):
    project.use_buckets(kind)
    config = tomllib.loads((EXAMPLES / name / "snowchute.toml").read_text())
    prod_pipelines = config.pop("env")["prod"].get("pipelines", {})
    for pipeline, options in config["pipelines"].items():
        options |= prod_pipelines.get(pipeline, {}) | pipelines.get(pipeline, {})
    project.write_config(tomlkit.dumps(config))


def read_example_files(directory):
    paths = (path for path in (EXAMPLES / directory).rglob("*") if path.is_file())
    return {str(path.relative_to(EXAMPLES / directory)): path.read_bytes() for path in paths}


def put_files_and_send_events(project, hosts, files):
    for key, data in files.items():
        project.landing.put_object(key, data)
        assert all(host.send_object_event(project.landing, key) for host in hosts for _ in range(2))


@pytest.mark.parametrize("config", CONFIGS, ids=lambda p: p.parent.name)
def test_each_example_is_valid_in_every_environment(project, config):
    assert "is valid" in project.run_cli("check", "--config", config).stdout


def test_gcs_snowpipe_example_loads_json_and_csv(project, snowflake):
    configure_example(project, "gcs-snowpipe", "gcs")
    put_files_and_send_events(
        project, [project.start_function("cloud-run")], read_example_files("gcs-snowpipe/landing")
    )
    snowflake.pipes.wait_until_drained()
    (document,) = project.query_rows("SELECT data, _source FROM documents")
    assert document["data"]["rates"]["INR"] == Decimal("83.12")
    assert document["_source"] == "json/rates.json"
    assert project.query_column("SELECT postcode FROM orders ORDER BY order_id") == [
        "10005",
        "00513",
    ]
    assert "1 with Snowpipe" in project.run_cli("status").stdout


@pytest.fixture
def dealer_api_port():
    """The port of the dealer-inventory example's API server."""
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    api = Process([sys.executable, EXAMPLES / "dealer-inventory/api.py", str(port)], {})
    api.wait_for_port(port)
    yield port
    api.kill_group()


@pytest.mark.slow
def test_dealer_example_loads_every_dealer_without_an_account(project, dealer_api_port):
    config = (EXAMPLES / "dealer-inventory/snowchute.toml").read_text()
    project.write_file("snowchute.toml", config.replace(":8000/", f":{dealer_api_port}/"))
    project.run_cli("run", "--env", "local")
    expected = sum(dealer % 4 for dealer in range(2897) if dealer % 10)
    assert (
        project.query_column("SELECT COUNT(DISTINCT vin), COUNT(*) AS n FROM vehicles")
        == [expected] * 2
    )


@pytest.mark.parametrize("kind", AZURE_BUCKET_KINDS)
def test_dealer_example_fans_out_through_azure_and_snowpipe(
    project, snowflake, dealer_api_port, kind
):
    url = f"http://{LOOPBACK}:{dealer_api_port}/dealers/{{id}}/inventory"
    fetch = {"url": url, "for_each": {"id": {"from": 9, "to": 13}}, "empty_statuses": [404]}
    configure_example(project, "dealer-inventory", kind, vehicles={"fetch": fetch})
    assert project.start_function("azure", "scheduled-fetch").send_timer_event(
        "vehicles", "2024-03-21T03:00:00Z"
    )
    (manifest,) = project.work.list_keys("manifests/")
    assert project.start_function("azure").send_object_event(project.work, manifest)
    snowflake.pipes.wait_until_drained()
    assert project.query_column("SELECT postcode FROM vehicles ORDER BY id") == [
        "00009",
        *["00011"] * 3,
        "00013",
    ]
    assert "1 with Snowpipe" in project.run_cli("status", status=None).stdout


@pytest.mark.usefixtures("snowflake")
def test_partner_zip_example_replaces_a_day(project, clouds):
    output_bucket = clouds.create_bucket("s3", "unzipped")
    configure_example(project, "partner-zip", "s3", attribution={"extract_to": output_bucket.url})
    first, correction = (
        build_zip(read_example_files(f"partner-zip/{n}")) for n in ("first", "correction")
    )
    hosts = [project.start_function("lambda"), project.start_function("lambda", "zip-extract")]
    put_files_and_send_events(
        project, hosts, {"partners/acme/1.zip": first, "partners/bolt/1.zip": first}
    )
    put_files_and_send_events(project, hosts, {"partners/acme/2.zip": correction})
    sums = "SELECT SUM(installs) FROM attribution GROUP BY partner, event_date"
    assert project.query_column(f"{sums} ORDER BY partner, event_date") == [165, 95, 165, 10079]
    assert b"spring,95" in output_bucket.get_object("partners/acme/2.zip/21.csv")
    assert project.run_cli("status").stdout.startswith("attribution: ok")


@pytest.mark.parametrize("kind", AZURE_BUCKET_KINDS)
@pytest.mark.usefixtures("snowflake")
def test_azure_hooks_example_runs_its_hooks_around_each_load(project, kind):
    configure_example(project, "azure-hooks", kind)
    project.run_cli("query", (EXAMPLES / "azure-hooks/setup.sql").read_text())
    hosts, totals = (
        [project.start_function("azure")],
        "SELECT units FROM store_totals ORDER BY day, store",
    )
    put_files_and_send_events(project, hosts, read_example_files("azure-hooks/landing"))
    put_files_and_send_events(
        project, hosts, {"sales/2024-03-22.csv": "store,product,units\nYork,kettle,1\n"}
    )
    assert project.query_column(totals) == [7, 5, 1]
    put_files_and_send_events(
        project, hosts, {"sales/2024-03-21.csv": "store,product,units\nYork,kettle,60\n"}
    )
    assert project.query_column(totals) == [60, 1]

"""Runs the packaged binaries with the environment, timers and alerts that Terraform configures.

On AWS, each function's bucket requests are checked against the policy of its role.
"""

import io
import json
import re
import zipfile
from contextlib import ExitStack, closing
from fnmatch import fnmatchcase
from functools import partial

import pytest

from infra import artifacts
from infra.deployed_resources import RESOURCES_BY_CLOUD
from infra.fake_terraform import FakeTerraform
from infra.harness import FUNCTIONS, DeployWorkspace
from infra.relays import relay_smoke_test_events
from support.buckets.azure import ACCOUNT
from support.buckets.s3_policy_proxy import S3PolicyProxy
from support.http_server import Response, Server, build_json_response
from support.process import wait_until
from support.project import Project
from support.secret_stores import SecretStore
from support.snowflake import FakeSnowflake

pytestmark = pytest.mark.extra

BUCKET_KINDS = {"gcp": "gcs", "azure": "azure", "aws": "s3"}
SLOT = "2024-03-21T06:00:00Z"
PIPELINES = """
    notification_integration = "ready_files"

    [pipelines.orders]
    files = "orders/*.csv"
    table = "without_the_environment"

    [pipelines.clicks]
    files = "clicks/*.csv"
    schedule = "0 6 * * *"
    table = "clicks"
    freshness = "1h"

    [pipelines.drifting]
    files = "drifting/*.csv"
    table = "drifting"

    [pipelines.rates]
    fetch.url = "{api}/rates"
    fetch.auth.bearer = {{ secret = "api_key" }}
    schedule = "0 6 * * *"
    table = "rates"
    delivery = "snowpipe"
    auto_ingest = true

    [pipelines.broken]
    fetch.url = "{api}/broken"
    schedule = "0 6 * * *"

    [pipelines.partners]
    files = "partners/*.zip"
    extract_to = "{unzipped}"

    [pipelines.locked]
    files = "locked/*.zip"
    schedule = "0 6 * * *"
    password = {{ secret = "never_set" }}
    extract_to = "{unzipped}"

    [env.{cloud}]
    pipelines.orders.table = "orders"
    storage.azure_account = "{account}"
"""


def handle_api_request(request):
    if request.path == "/rates" and request.headers.get("authorization") == "Bearer fake-api-key":
        return build_json_response(200, [{"rate": 2}])
    return Response(404)


class DeployedFunctions:
    """Starts the three functions of one cloud from their packages."""

    def __init__(
        self, cloud, directory, stack, clouds, blocking_proxy, snowflake_engine, sql_syntax_checker
    ):
        def register_cleanup(resource):
            return stack.enter_context(closing(resource))

        self.cloud, self._register_cleanup = cloud, register_cleanup
        self.project = project = register_cleanup(
            Project(directory / "project", clouds, blocking_proxy.url)
        )
        project.use_buckets(BUCKET_KINDS[cloud])
        self.extract_bucket = clouds.create_bucket(BUCKET_KINDS[cloud], "unzipped")
        self.snowflake = register_cleanup(
            FakeSnowflake(snowflake_engine, sql_syntax_checker, project.work)
        )
        project.use_snowflake(self.snowflake, cloud)
        urls = {
            "api": register_cleanup(Server(handle_api_request)).url,
            "unzipped": self.extract_bucket.url,
        }
        project.write_config(PIPELINES.format(cloud=cloud, account=ACCOUNT, **urls))

        workspace = register_cleanup(DeployWorkspace(directory / "workspace", blocking_proxy.url))
        workspace.use_wrapper_scripts(*FUNCTIONS)
        workspace.write_config((project.path / "snowchute.toml").read_text(), cloud)
        workspace.run_snowchute("package")
        self.executables = {name: artifacts.unpack_function(workspace, name) for name in FUNCTIONS}
        self.resources = RESOURCES_BY_CLOUD[cloud](workspace)

        self.secrets = register_cleanup(SecretStore(cloud, f"snowchute-{cloud}-"))
        self.secrets.set_secret("api_key", "fake-api-key")
        if cloud == "azure":
            fetch_env = self.resources.get_environment("scheduled-fetch")
            self.secrets.client_id = fetch_env["AZURE_CLIENT_ID"]
        if cloud == "gcp":
            # The fake bucket's credentials have no access token.
            self.secrets.access_token = ""
        self.hosts = {name: self.start_function(name) for name in FUNCTIONS}

    def start_function(self, function, **overrides):
        env = dict(self.project.env)
        if function != "object-created":
            env |= self.secrets.env
            del env["SNOWCHUTE_SECRETS"]
            env.pop("AZURE_CLIENT_ID", None)
        if self.cloud == "aws":
            proxy = self._register_cleanup(S3PolicyProxy(self.project.work.endpoint))
            proxy.is_allowed = partial(self.resources.is_allowed, function)
            env |= proxy.env
        env |= self.resources.get_environment(function) | overrides
        return self._register_cleanup(self.resources.host_class(*self.executables[function], env))

    def put_and_notify(self, function, key, data):
        self.project.landing.put_object(key, data)
        return self.hosts[function].send_object_event(self.project.landing, key)

    def fire_timer(self, function, pipeline=None):
        return self.resources.fire_timer(self.hosts[function], function, pipeline, SLOT)


# One worker runs all the tests of a cloud, so that its packages are built once.
@pytest.fixture(
    scope="module",
    params=[pytest.param(cloud, marks=pytest.mark.xdist_group(cloud)) for cloud in BUCKET_KINDS],
)
def deployed(
    request, tmp_path_factory, clouds, blocking_proxy, snowflake_engine, sql_syntax_checker
):
    with ExitStack() as stack:
        directory = tmp_path_factory.mktemp(request.param)
        yield DeployedFunctions(
            request.param,
            directory,
            stack,
            clouds,
            blocking_proxy,
            snowflake_engine,
            sql_syntax_checker,
        )


def test_smoke_test_invokes_each_function_and_writes_to_no_table(deployed, workspace):
    project, resources = deployed.project, deployed.resources
    terraform = FakeTerraform(workspace, deployed.cloud)
    terraform.set_outputs(resources.outputs)
    workspace.write_config((project.path / "snowchute.toml").read_text(), deployed.cloud)
    workspace.env |= project.env | {"PATH": workspace.env["PATH"]}
    statement_count = len(deployed.snowflake.statements)

    def deliver_event(key):
        for function, host in deployed.hosts.items():
            paths = tuple(resources.list_watched_paths(function))
            if f"{project.work.name}/{key}".startswith(paths):
                assert host.send_object_event(project.work, key)

    with relay_smoke_test_events(project.work, deliver_event):
        output = workspace.run_snowchute("deploy", "--yes", "--smoke-test-timeout=60")

    assert [name for name in FUNCTIONS if f"{name}: ok" in output] == FUNCTIONS
    assert all(host.wait_for_log("smoke_tested") for host in deployed.hosts.values())
    commands = re.findall(r"snowchute secret .*", output)
    assert commands == [f"snowchute secret set never_set --env {deployed.cloud}"]
    statements = deployed.snowflake.statements[statement_count:]
    assert "SELECT 1" in statements
    assert {sql.split()[0] for sql in statements} <= {"SELECT", "SHOW"}
    assert project.work.list_keys("smoke-tests/") == []
    stores = resources.outputs["secret_stores"]["value"]
    assert stores["api_key"] == [resources.get_environment("scheduled-fetch")["SNOWCHUTE_SECRETS"]]


def test_package_loads_a_file_in_the_deployed_environment(deployed):
    assert deployed.put_and_notify("object-created", "orders/a.csv", "id\n1\n")

    assert deployed.snowflake.query_rows("SELECT id FROM orders") == [{"id": 1}]
    if deployed.cloud == "azure":
        binding = deployed.resources.read_binding("object-created", "events")
        queues = deployed.resources.get_instances("azurerm_storage_queue", "events")
        assert binding["queueName"] == queues["object-created"]["name"]


def test_package_extracts_an_archive(deployed):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zip_file:
        zip_file.writestr("a.csv", "id\n1\n")

    assert deployed.put_and_notify("zip-extract", "partners/a.zip", archive.getvalue())
    assert deployed.extract_bucket.get_object("partners/a.zip/a.csv") == b"id\n1\n"

    deployed.project.landing.put_object("partners/without_event.zip", archive.getvalue())
    assert deployed.fire_timer("zip-extract")
    assert deployed.extract_bucket.list_keys("partners/without_event.zip/a.csv")


def test_timer_fetches_with_secret_and_submits_manifest_to_pipe(deployed):
    work_bucket = deployed.project.work
    snowflake, resources = deployed.snowflake, deployed.resources

    assert deployed.fire_timer("scheduled-fetch", "rates")
    [manifest] = work_bucket.list_keys("manifests/")
    assert manifest.endswith("/20240321T060000Z.000.json")
    assert set(deployed.secrets.requested_ids) <= set(" ".join(resources.secret_commands).split())

    snowflake.pipes.is_paused = True
    assert deployed.hosts["object-created"].send_object_event(work_bucket, manifest)
    [published_key] = work_bucket.list_keys("pipes/v1/ready/")
    [create_pipe_sql] = [sql for sql in snowflake.statements if sql.startswith("CREATE PIPE")]
    if deployed.cloud == "aws":
        topic = resources.get_instances("aws_sns_topic", "kept_pipes")[0]
        assert f"AWS_SNS_TOPIC = '{topic['arn']}' AS" in create_pipe_sql
        rule = json.loads(
            resources.get_instances("aws_cloudwatch_event_rule", "ready")[0]["event_pattern"]
        )
        assert fnmatchcase(published_key, rule["detail"]["object"]["key"][0]["wildcard"])
    else:
        assert "AUTO_INGEST = TRUE INTEGRATION = 'READY_FILES' AS" in create_pipe_sql
    snowflake.pipes.is_paused = False
    snowflake.pipes.wait_until_drained()
    assert snowflake.query_rows("SELECT rate FROM rates") == [{"rate": 2}]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_sweep_logs_heartbeat_event(deployed, function):
    field, value = deployed.resources.get_heartbeat_filter(function)
    # A sweep of the full config would run the pipelines of the other tests.
    config = deployed.project.write_file("idle/snowchute.toml", f"[env.{deployed.cloud}]")
    host = deployed.start_function(function, SNOWCHUTE_CONFIG=str(config))

    assert deployed.resources.fire_timer(host, function, None, SLOT)
    assert host.wait_for_log(value)[field] == value


def test_each_alert_filter_matches_a_logged_event(deployed):
    landing, loader = deployed.project.landing, "object-created"
    deployed.put_and_notify(loader, "drifting/1.csv", "id\n1\n")
    deployed.put_and_notify(loader, "drifting/2.csv", "id,added\n2,x\n")
    deployed.put_and_notify(loader, "drifting/3.csv", "id\nwords\n")
    deployed.fire_timer(loader)
    landing.put_object("clicks/a.csv", "id\n1\n")
    deployed.snowflake.faults.deny_statement("CLICKS")
    assert not deployed.fire_timer(loader, "clicks")
    deployed.snowflake.faults.clear_rules()
    deployed.fire_timer("scheduled-fetch", "broken")
    assert not deployed.fire_timer("zip-extract", "locked")

    def list_raised_alerts():
        return {
            (value, line["pipeline"])
            for function, host in deployed.hosts.items()
            for field, value in deployed.resources.list_alert_filters(function)
            for line in host.logs
            if line.get(field) == value
        }

    expected = {
        ("load_refused", "drifting"),
        ("schema_drift", "drifting"),
        ("overdue", "clicks"),
        ("sweep_failed", "clicks"),
        ("sweep_failed", "locked"),
        ("fetch_failed", "broken"),
    }
    wait_until(
        lambda: list_raised_alerts() >= expected,
        f"alerts in addition to {list_raised_alerts()}",
        timeout_secs=10,
    )
    assert list_raised_alerts() == expected
    for function in FUNCTIONS:
        events = {value for _, value in deployed.resources.list_alert_filters(function)}
        assert events == {event for event, _ in expected} | {"function_failed", "panic"}

    with pytest.raises(RuntimeError, match='"event":"function_failed"'):
        deployed.project.start_function(env={"SNOWCHUTE_ENV": "undefined"})


def test_functions_read_every_environment_variable_that_terraform_sets(deployed):
    """The other tests in this module cover the variables that this test does not exercise."""
    names = {
        name for function in FUNCTIONS for name in deployed.resources.get_environment(function)
    }
    cloud_specific_names = {
        "gcp": {"SNOWCHUTE_TIMEOUT_SECS", "GOOGLE_CLOUD_PROJECT"},
        "azure": {"SNOWCHUTE_TIMEOUT_SECS", "AZURE_CLIENT_ID"},
        "aws": {"SNOWCHUTE_SNS_TOPIC"},
    }
    assert names == {"SNOWCHUTE_ENV", "SNOWCHUTE_SECRETS"} | cloud_specific_names[deployed.cloud]

    if "SNOWCHUTE_TIMEOUT_SECS" in names:
        with pytest.raises(RuntimeError, match="SNOWCHUTE_TIMEOUT_SECS must be"):
            deployed.start_function("zip-extract", SNOWCHUTE_TIMEOUT_SECS="soon")
    if "GOOGLE_CLOUD_PROJECT" in names:
        host = deployed.hosts["zip-extract"]
        host.send_payload({}, headers={"X-Cloud-Trace-Context": f"{'a' * 32}/1"})
        assert host.wait_for_log(f"projects/acme/traces/{'a' * 32}")

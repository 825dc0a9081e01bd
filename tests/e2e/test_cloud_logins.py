"""Bucket credentials: each cloud's CLI login, and the identities of deployed functions.

`PATH` contains only fake CLIs, and every endpoint is on loopback.
"""

import io
import json
import shlex
import uuid
import zipfile
from contextlib import ExitStack, closing

import pytest

from support.azure_oauth import (
    STORAGE_RESOURCE,
    ManagedIdentity,
    OAuthAzurite,
    OAuthContainer,
    create_token,
)
from support.buckets.gcs import compress_if_accepted
from support.http_server import Response, Server, build_json_response, send_request
from support.identity import AWS_ENV
from support.secret_stores import SecretStore

PIPELINE = '[pipelines.orders]\nfiles = "*.csv"\ntable = "orders"'
GOOGLE_TOKEN = "fake-google-token"
GCLOUD_ARGUMENTS = "auth application-default print-access-token"
AZ_ARGUMENTS = f"account get-access-token --output json --resource {STORAGE_RESOURCE}"
AWS_ARGUMENTS = "configure export-credentials --format process"
AWS_CREDENTIALS = {
    "Version": 1,
    "AccessKeyId": AWS_ENV["AWS_ACCESS_KEY_ID"],
    "SecretAccessKey": AWS_ENV["AWS_SECRET_ACCESS_KEY"],
    "SessionToken": AWS_ENV["AWS_SESSION_TOKEN"],
    "Expiration": "2999-01-01T00:00:00+00:00",
}


@pytest.fixture
def start_server():
    with ExitStack() as stack:
        yield lambda handler: stack.enter_context(closing(Server(handler)))


@pytest.fixture(autouse=True)
def metadata_requests(project, start_server):
    """Enables CLI logins, and records the requests to a fake Google and AWS metadata server."""
    requests = []

    def issue_token(request):
        requests.append(request)
        return create_google_token_response(request)

    server = start_server(issue_token)
    del project.env["SNOWCHUTE_CLI_LOGIN"]
    project.env |= {
        "PATH": str(project.path / "bin"),
        "GCE_METADATA_HOST": server.address,
        "GCE_METADATA_IP": server.address,
        "AWS_METADATA_ENDPOINT": server.url,
    }
    project.write_config(PIPELINE)
    return requests


def create_google_token_response(request):
    response = build_json_response(200, {"access_token": GOOGLE_TOKEN, "expires_in": 3600})
    return compress_if_accepted(request, response)


def install_cli(project, program, outputs):
    """Installs a fake CLI that prints `outputs[arguments]`, and fails for any other arguments."""
    cases = "".join(f"'{key}') echo {shlex.quote(value)};;\n" for key, value in outputs.items())
    script = (
        f'#!/bin/sh\necho "$*" >> "{project.path}/cli_calls"\n'
        f"case $* in\n{cases}*) echo 'The session has expired.' >&2; exit 1;;\nesac\n"
    )
    project.write_file(f"bin/{program}", script).chmod(0o755)


def read_cli_invocations(project):
    path = project.path / "cli_calls"
    return path.read_text().splitlines() if path.exists() else []


def start_authorizing_proxy(start_server, endpoint, expected_text):
    """Forwards to `endpoint` the requests whose Authorization header matches `expected_text`."""

    def forward_request(request):
        if not all(text in request.headers.get("authorization", "") for text in expected_text):
            return Response(403)
        return send_request(
            request.method, endpoint + request.target, request.body, request.headers
        )

    return start_server(forward_request).url


def use_gcs(project, start_server):
    project.use_buckets("gcs")
    del project.env["GOOGLE_SERVICE_ACCOUNT_KEY"]
    url = start_authorizing_proxy(start_server, project.work.endpoint, [f"Bearer {GOOGLE_TOKEN}"])
    project.env["GOOGLE_BASE_URL"] = url


def use_s3(project, start_server, region="eu-west-2"):
    project.use_buckets("s3")
    for name in AWS_ENV:
        del project.env[name]
    expected_text = [f"Credential={AWS_CREDENTIALS['AccessKeyId']}/", f"/{region}/s3/"]
    url = start_authorizing_proxy(start_server, project.work.endpoint, expected_text)
    project.env["AWS_ENDPOINT"] = url


def install_aws(project, **overrides):
    credentials = json.dumps(AWS_CREDENTIALS | overrides)
    install_cli(project, "aws", {AWS_ARGUMENTS: credentials, "configure get region": "eu-west-2"})


@pytest.fixture(scope="module")
def azurite(tmp_path_factory):
    with closing(OAuthAzurite(tmp_path_factory.mktemp("azurite"))) as server:
        yield server


def use_azure(project, azurite):
    project.landing = OAuthContainer(azurite, f"landing-{uuid.uuid4().hex}")
    project.work = OAuthContainer(azurite, f"work-{uuid.uuid4().hex}")
    project.env |= project.work.env
    project.write_config(PIPELINE)


def assert_doctor_passes(project):
    """`doctor` lists, reads, writes and deletes objects."""
    project.landing.put_object("a.csv", "id\n1\n")
    project.run_cli("doctor")
    assert project.work.list_keys() == []


@pytest.mark.parametrize("credential_type", ["external_account", "impersonated_service_account"])
def test_gcloud_login_is_used(project, start_server, metadata_requests, credential_type):
    use_gcs(project, start_server)
    path = project.write_file("credentials.json", json.dumps({"type": credential_type}))
    project.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(path)
    install_cli(project, "gcloud", {GCLOUD_ARGUMENTS: GOOGLE_TOKEN})

    assert_doctor_passes(project)
    assert read_cli_invocations(project) == [GCLOUD_ARGUMENTS]
    assert metadata_requests == []


def test_google_user_credentials_work_without_gcloud(project, start_server, api):
    use_gcs(project, start_server)
    fields = dict.fromkeys(["client_id", "client_secret", "refresh_token"], "fake")
    path = ".config/gcloud/application_default_credentials.json"
    project.write_file(path, json.dumps({"type": "authorized_user"} | fields))
    api.intercept_hosts(project, "accounts.google.com")
    api.handler = create_google_token_response

    assert_doctor_passes(project)
    assert set(api.targets) == {"/o/oauth2/token"}


@pytest.mark.parametrize("variable", [{"K_SERVICE": "loader"}, {"SNOWCHUTE_CLI_LOGIN": "false"}])
def test_metadata_server_is_used_instead_of_gcloud(project, start_server, variable):
    use_gcs(project, start_server)
    install_cli(project, "gcloud", {})
    project.env |= variable

    assert_doctor_passes(project)
    assert read_cli_invocations(project) == []


@pytest.mark.parametrize(
    ("variables", "region"), [({}, "eu-west-2"), ({"AWS_DEFAULT_REGION": "us-west-1"}, "us-west-1")]
)
def test_aws_profile_provides_credentials_and_default_region(
    project, start_server, variables, region
):
    use_s3(project, start_server, region)
    install_aws(project)
    project.env |= variables

    assert_doctor_passes(project)
    assert read_cli_invocations(project).count(AWS_ARGUMENTS) == 1


def test_expired_aws_credentials_are_not_cached(project, start_server):
    use_s3(project, start_server)
    install_aws(project, Expiration="2020-01-01T00:00:00+00:00")

    assert_doctor_passes(project)
    assert read_cli_invocations(project).count(AWS_ARGUMENTS) > 1


@pytest.mark.parametrize(
    ("cloud", "program", "outputs"),
    [("aws", "aws", None), ("gcp", "gcloud", {GCLOUD_ARGUMENTS: GOOGLE_TOKEN})],
)
def test_secret_store_uses_the_cli_login(project, cloud, program, outputs):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("a.csv", "id\n1\n")
    project.landing.put_object("a.zip", archive.getvalue())
    project.write_config(PIPELINE.replace("csv", "zip") + '\npassword.secret = "PASSWORD"')
    install_cli(project, program, outputs) if outputs else install_aws(project)
    with closing(SecretStore(cloud)) as store:
        store.access_token = GOOGLE_TOKEN
        store.set_secret("PASSWORD", "unused")
        project.run_cli("run", env={k: v for k, v in store.env.items() if k not in AWS_ENV})

        assert store.requested_ids == [store.get_secret_id("PASSWORD")]
    assert read_cli_invocations(project)


@pytest.mark.parametrize(("kind", "program"), [("s3", "aws"), ("gcs", "gcloud")])
def test_credential_variables_take_precedence_over_the_cli(project, kind, program):
    project.use_buckets(kind)
    install_cli(project, program, {})

    assert_doctor_passes(project)
    assert read_cli_invocations(project) == []


@pytest.mark.parametrize(
    ("scheme", "program", "login_command"),
    [
        ("s3", "aws", "aws sso login"),
        ("az", "az", "az login"),
        ("gs", "gcloud", "gcloud auth application-default login"),
    ],
)
def test_failed_login_names_the_login_command(
    project, metadata_requests, scheme, program, login_command
):
    storage = f'landing = "{scheme}://landing"\nwork = "{scheme}://work"\nazure_account = "acme"'
    project.write_file("snowchute.toml", f"[storage]\n{storage}\n{PIPELINE}")
    install_cli(project, program, {})

    result = project.run_cli("doctor", status=1)
    assert f"Run `{login_command}`" in " ".join(result.stdout.split())
    assert f"fix: log in (`{login_command}`)" in result.stdout
    assert "The session has expired." in " ".join(result.stdout.split())
    assert metadata_requests == []


def test_unparsable_cli_output_is_not_printed(project, start_server):
    use_gcs(project, start_server)
    install_cli(project, "gcloud", {GCLOUD_ARGUMENTS: f"Token: {GOOGLE_TOKEN}"})

    result = project.run_cli("doctor", status=1)
    assert "unexpected format" in " ".join(result.stdout.split())
    assert GOOGLE_TOKEN not in result.stdout + result.stderr


@pytest.mark.extra
@pytest.mark.parametrize("audience", [STORAGE_RESOURCE, "https://vault.azure.net"])
def test_az_login_is_used_and_its_token_is_checked(project, azurite, audience):
    use_azure(project, azurite)
    install_cli(project, "az", {AZ_ARGUMENTS: json.dumps({"accessToken": create_token(audience)})})

    if audience == STORAGE_RESOURCE:
        assert_doctor_passes(project)
    else:
        assert "403" in project.run_cli("doctor", status=1).stdout
    assert read_cli_invocations(project) == [AZ_ARGUMENTS]


@pytest.mark.extra
def test_azure_function_loads_and_deletes_with_its_managed_identity(project, azurite):
    use_azure(project, azurite)
    install_cli(project, "az", {})
    project.landing.put_object("a.csv", "id\n1\n")
    with closing(ManagedIdentity()) as identity:
        project.env |= identity.env
        assert project.start_function("azure").send_object_event(project.landing, "a.csv")
        assert project.query_rows("SELECT id FROM orders") == [{"id": 1}]

    assert project.work.list_keys("receipts/")
    assert project.work.list_keys("staging/") == []
    assert read_cli_invocations(project) == []

"""Tests `snowchute secret set`. test_aws_apply.py runs it against moto."""

import base64
import json
from contextlib import closing

import pytest

from infra.fake_terraform import FakeTerraform
from infra.harness import write_script
from support.http_server import Server, build_json_response

pytestmark = pytest.mark.extra

PEM = "-----BEGIN KEY-----\nabc\n-----END KEY-----"


def set_secret(workspace, *arguments, stdin=PEM, expect_success=True):
    command = ["snowchute", "secret", "set", *arguments]
    return workspace.run_command(*command, stdin=stdin, expect_success=expect_success)


def test_local_project_reads_the_stored_value(workspace, project, api):
    project.write_config(
        f'[pipelines.rates]\nfetch.url = "{api.url}/"\nfetch.auth.bearer.secret = "API_KEY"'
    )
    config_option = f"--config={project.path}/snowchute.toml"
    for name, stdin, message in [
        ("API_KEY", "\n", "standard input is empty"),
        ("API_KEY", "x" * 65537, "exceeds 65536 bytes"),
        ("../API_KEY=hunter2", "x", "NAME may contain only"),
    ]:
        output = set_secret(workspace, name, config_option, stdin=stdin, expect_success=False)
        assert message in output
        assert "hunter2" not in output

    assert "hunter2" not in set_secret(
        workspace, "API_KEY", config_option, stdin="\ufeffhunter2\r\n"
    )
    api.handler = lambda _: build_json_response(200, [{"id": 1}])
    project.run_cli("run")
    assert api.requests[0].headers["authorization"] == "Bearer hunter2"


@pytest.mark.parametrize(
    ("cloud", "store_urls", "expected_path", "expected_body"),
    [
        (
            "gcp",
            ["gcp://acme/app-"],
            "/v1/projects/acme/secrets/app-SSH_KEY:addVersion",
            {"payload": {"data": base64.b64encode(PEM.encode()).decode()}},
        ),
        ("azure", ["azure://a/app-", "azure://b/app-"], "/secrets/app-SSH-KEY", {"value": PEM}),
    ],
    ids=["gcp", "azure"],
)
def test_value_is_written_to_each_deployed_store(
    workspace, cloud, store_urls, expected_path, expected_body
):
    terraform, env_option, writes = FakeTerraform(workspace, cloud), f"--env={cloud}", []
    output = set_secret(workspace, "SSH_KEY", env_option, expect_success=False)
    assert f"run `snowchute deploy --env {cloud}` first" in output
    workspace.run_snowchute("package")
    terraform.set_outputs({"secret_stores": {"value": {"SSH_KEY": store_urls}}})
    output = set_secret(workspace, "SSH_KYE", env_option, expect_success=False)
    assert "no deployed function reads the secret SSH_KYE" in output

    def handle_request(request):
        if request.method != "GET":
            writes.append(
                (request.path, request.headers["authorization"], json.loads(request.body))
            )
        return build_json_response(200, {"name": "versions/1"})

    write_script(workspace.command_directory / "gcloud", "echo token")
    write_script(workspace.command_directory / "az", """echo '{"accessToken": "token"}'""")
    with closing(Server(handle_request)) as server:
        workspace.env |= {
            "SNOWCHUTE_SECRET_MANAGER_URL": server.url,
            "SNOWCHUTE_KEY_VAULT_URL": server.url,
            "NO_PROXY": "127.0.0.1",
        }
        output = set_secret(workspace, "SSH_KEY", env_option, stdin=f"{PEM}\n")

    assert writes == [(expected_path, "Bearer token", expected_body)] * len(store_urls)
    assert len(set(output.splitlines())) == len(store_urls)

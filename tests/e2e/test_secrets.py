"""How a function obtains its secrets and identity, tested by authenticating to Snowflake."""

import json
import uuid
from contextlib import closing

import pytest

from support.secret_stores import AZURE_RESOURCE, SecretStore
from support.snowflake.auth import ACCESS_TOKEN, TOKEN, WORKLOAD

HOST_BY_CLOUD = {"gcp": "cloud-run", "azure": "azure", "aws": "lambda"}
SECRET_NAME = "SNOWFLAKE_TOKEN"
WRONG_TOKEN = "an-outdated-token"


@pytest.fixture
def snowflake(project, unused_snowflake):
    """A fake account that the project authenticates to with the unset secret `SECRET_NAME`."""
    project.use_snowflake(unused_snowflake, "token")
    del project.env[SECRET_NAME]
    project.write_config('[pipelines.orders]\nfiles = "*.csv"\ntable = "orders"')
    return unused_snowflake


@pytest.fixture(params=HOST_BY_CLOUD)
def store(request, project):
    with closing(SecretStore(request.param)) as store:
        project.env |= store.env
        yield store


def load_new_file(project, host):
    """Writes a new one-row file, and returns whether its event was acknowledged."""
    key = f"{uuid.uuid4()}.csv"
    project.landing.put_object(key, "id\n1\n")
    return host.send_object_event(project.landing, key)


def count_rows(snowflake):
    return len(snowflake.query_rows("SELECT id FROM orders"))


def wait_for_error(host):
    return host.wait_for_log("call_failed")["message"]


def list_token_types(snowflake):
    return {request.token_type for request in snowflake.requests}


def test_stored_secret_is_read_once_for_many_requests(project, snowflake, store):
    store.set_secret(SECRET_NAME, f"{ACCESS_TOKEN}\n")
    host = project.start_function(HOST_BY_CLOUD[store.cloud])
    assert load_new_file(project, host)
    assert load_new_file(project, host)
    assert count_rows(snowflake) == 2
    assert store.requested_ids == [store.get_secret_id(SECRET_NAME)]
    assert ACCESS_TOKEN not in host.process.output
    assert store.access_token not in host.process.output


def test_rotated_secret_is_used_without_a_restart(project, snowflake, store):
    store.set_secret(SECRET_NAME, WRONG_TOKEN)
    host = project.start_function(HOST_BY_CLOUD[store.cloud])
    assert not load_new_file(project, host)
    assert WRONG_TOKEN not in wait_for_error(host) + host.process.output
    store.set_secret(SECRET_NAME, ACCESS_TOKEN)
    assert load_new_file(project, host)
    assert count_rows(snowflake) == 1


def test_transient_store_failure_is_retried(project, snowflake, store):
    store.set_secret(SECRET_NAME, ACCESS_TOKEN)
    store.failure_count = 2
    assert load_new_file(project, project.start_function())
    assert count_rows(snowflake) == 1


@pytest.mark.parametrize(
    ("denies_access", "expected_hint"), [(False, "has no value"), (True, "may read it")]
)
def test_unreadable_secret_is_named_and_the_event_is_redelivered(
    project, snowflake, store, denies_access, expected_hint
):
    store.denies_access = denies_access
    host = project.start_function()
    assert not load_new_file(project, host)
    assert store.get_secret_id(SECRET_NAME) in wait_for_error(host)
    assert expected_hint in wait_for_error(host)
    assert snowflake.requests == []


def test_store_takes_precedence_over_an_environment_variable(project, snowflake, store):
    store.set_secret(SECRET_NAME, ACCESS_TOKEN)
    assert load_new_file(project, project.start_function(env={SECRET_NAME: WRONG_TOKEN}))
    assert list_token_types(snowflake) == {TOKEN}


@pytest.mark.parametrize("denies_access", [False, True])
def test_environment_variable_is_used_if_the_store_has_no_value(
    project, snowflake, store, denies_access
):
    store.denies_access = denies_access
    assert load_new_file(project, project.start_function(env={SECRET_NAME: ACCESS_TOKEN}))
    assert count_rows(snowflake) == 1


@pytest.mark.parametrize("store", ["azure"], indirect=True)
def test_key_vault_is_read_with_the_azure_cli_login_outside_azure(project, snowflake, store):
    store.set_secret(SECRET_NAME, ACCESS_TOKEN)
    grant = json.dumps({"accessToken": store.access_token})
    script = f"#!/bin/sh\ncase $* in *'--resource {AZURE_RESOURCE}') echo '{grant}';; esac\n"
    project.write_file("bin/az", script).chmod(0o755)
    host = project.start_function(env={"IDENTITY_ENDPOINT": "", "PATH": str(project.path / "bin")})
    assert load_new_file(project, host)
    assert count_rows(snowflake) == 1


def test_secret_can_be_a_file_in_the_project(project, snowflake):
    host = project.start_function()
    assert not load_new_file(project, host)
    assert f".snowchute/secrets/{SECRET_NAME}" in wait_for_error(host)
    project.write_file(f".snowchute/secrets/{SECRET_NAME}", f"{ACCESS_TOKEN}\n")
    assert load_new_file(project, host)
    assert count_rows(snowflake) == 1


def test_unresolved_key_vault_reference_is_not_sent_as_a_token(project, snowflake):
    host = project.start_function(
        "azure", env={SECRET_NAME: "@Microsoft.KeyVault(VaultName=acme;SecretName=x)"}
    )
    assert not load_new_file(project, host)
    assert "Key Vault reference" in wait_for_error(host)
    assert snowflake.requests == []


@pytest.mark.parametrize("cloud", HOST_BY_CLOUD)
def test_workload_identity_authenticates_with_one_token(project, snowflake, cloud):
    project.use_snowflake(snowflake, cloud)
    host = project.start_function(HOST_BY_CLOUD[cloud])
    assert load_new_file(project, host)
    assert load_new_file(project, host)
    assert count_rows(snowflake) == 2
    assert list_token_types(snowflake) == {WORKLOAD}
    [token] = project.identity.issued_tokens
    assert token not in host.process.output


@pytest.mark.parametrize("cloud", HOST_BY_CLOUD)
def test_workload_token_near_its_expiry_is_replaced(project, snowflake, cloud):
    project.use_snowflake(snowflake, cloud)
    project.identity.lifetime_secs = 120
    host = project.start_function(HOST_BY_CLOUD[cloud])
    assert load_new_file(project, host)
    project.identity.lifetime_secs = 3600
    issued_count = len(project.identity.issued_tokens)
    assert load_new_file(project, host)
    assert len(project.identity.issued_tokens) == issued_count + 1


def test_rejected_identity_names_the_permission_to_grant(project, snowflake):
    project.use_snowflake(snowflake, "aws")
    host = project.start_function("lambda", env={"AWS_SECRET_ACCESS_KEY": "another-key"})
    assert not load_new_file(project, host)
    assert "HTTP 403 SignatureDoesNotMatch" in wait_for_error(host)
    assert "sts:GetWebIdentityToken" in wait_for_error(host)


@pytest.mark.parametrize("store", ["aws"], indirect=True)
def test_personal_token_overrides_the_configured_authentication(project, snowflake, store):
    project.use_snowflake(snowflake, "aws")
    assert load_new_file(
        project, project.start_function(env={"SNOWCHUTE_SNOWFLAKE_TOKEN": ACCESS_TOKEN})
    )
    assert list_token_types(snowflake) == {TOKEN}
    assert project.identity.issued_tokens == []
    assert store.requested_ids == []

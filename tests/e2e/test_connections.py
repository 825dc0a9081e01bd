"""`--connection`: the files that define a connection, its authenticators, and the session."""

import json
import math
import re

import pytest

from support.http_server import LOOPBACK, Response, send_request
from support.process import wait_until
from support.snowflake import SqlError, auth
from support.snowflake.sign_in import write_browser_script

LOAD = ("load", "a.csv", "--table", "cities", "--connection", "dev")
QUERY = ("query", "SELECT 1 AS n", "--format", "json")
PASSWORD = {"private_key_file": None, "password": auth.PASSWORD}


@pytest.fixture(name="account")
def configure_account(project, unused_snowflake):
    """An account, and a project with a file and a browser, but no config."""
    project.write_file("a.csv", "id,name\n1,Oslo\n")
    project.env["BROWSER"] = str(write_browser_script(project.path / "browser"))
    return unused_snowflake


def add_connection(project, account, name="dev", /, **overrides):
    project.env |= account.write_connection(project.path / "home", name, **overrides)


def list_names(account):
    return [row["name"] for row in account.query_rows("SELECT name FROM cities ORDER BY id")]


def test_files_are_found_as_snowflake_finds_them(project, account):
    def get_error(*args, **env):
        return project.run_cli(*QUERY, "--connection", *args, status=2, env=env).stderr

    assert f"Write it to {project.path}/.snowflake/connections.toml" in get_error("dev")
    for directory, env in [
        (".config/snowflake", {}),
        ("xdg/snowflake", {"XDG_CONFIG_HOME": str(project.path / "xdg")}),
        (".snowflake", {}),
        ("custom", {"SNOWFLAKE_HOME": "~/custom"}),
    ]:
        project.write_file(f"{directory}/config.toml", "[connections.old]\n").chmod(0o600)
        assert f"{directory}/config.toml has no connection `dev`; it has: old" in get_error(
            "dev", **env
        )

    project.env |= account.write_connection(project.path / "custom")
    assert "connections.toml has no connection `old`; it has: dev" in get_error("old")
    assert "has no connection `default`" in get_error()
    project.write_file("custom/config.toml", 'default_connection_name = "dev"')
    assert json.loads(project.run_cli(*QUERY, "--connection").stdout) == [{"N": 1}]
    assert "no connection `ci`" in get_error("default", SNOWFLAKE_DEFAULT_CONNECTION_NAME="ci")

    path = project.path / "custom/connections.toml"
    path.chmod(0o644)
    assert "warning: other users can read" in project.run_cli(*QUERY, "--connection", "dev").stderr
    path.chmod(0o620)
    assert "chmod 0600" in get_error("dev")
    path.chmod(0o600)
    path.write_text("[dev]\npassword = hunter2\n")
    assert "connections.toml, line 2" in (error := get_error("dev"))
    assert "hunter2" not in error


def test_variables_and_config_override_the_file_in_order(project, account):
    add_connection(project, account, schema="file", warehouse="<none selected>", role='"LOADER"')

    def get_context(*args, **env):
        account.requests.clear()
        project.run_cli(*QUERY, *args, status=None, env=env)
        return [account.requests[-1].body.get(key) for key in ("schema", "warehouse", "role")]

    flag, generic = ("--connection", "dev"), {"SNOWFLAKE_SCHEMA": "x", "SNOWFLAKE_WAREHOUSE": "w$1"}
    assert get_context(*flag) == ["FILE", None, "LOADER"]
    assert get_context(*flag, **generic) == ["FILE", "W$1", "LOADER"]
    assert get_context(*flag, SNOWFLAKE_CONNECTIONS_DEV_SCHEMA="own") == ["OWN", None, "LOADER"]
    project.write_file("snowchute.toml", '[snowflake]\nconnection = "dev"\nschema = "config"')
    assert get_context() == ["CONFIG", None, "LOADER"]

    # A project cannot send a connection's credentials to another URL.
    config = account.format_config().replace(account.url, "https://other.test")
    project.write_file("snowchute.toml", config)
    assert get_context(*flag) == ["PUBLIC", "LOADING", "LOADER"]
    project.write_file("snowchute.toml", '[snowflake]\nconnection = "dev"\nurl = "https://a.test"')
    assert "snowflake.url: `connection` provides" in project.run_cli("check", status=2).stderr


def test_invalid_connection_names_its_key_and_fix(project, account):
    project.write_file("encrypted.p8", auth.export_private_key("passphrase"))
    encrypted = {"private_key_file": "~/encrypted.p8"}
    cases = [
        ({"account": None}, "set `account` to the identifier"),
        ({"account": "https://example.com"}, "`account` is `https://example.com`"),
        ({"host": "example.com"}, "is not an https:// URL"),
        ({"role": '"Analyst"'}, "no quoted lower-case letter"),
        ({"user": None}, "requires `user`"),
        ({"private_key_file": None}, "set `private_key_file`, `token` or `password`"),
        ({"authenticator": "https://a.okta.test"}, "but must be snowflake, snowflake_jwt"),
        ({"private_key_file": "absent.p8"}, "cannot read `private_key_file`, absent.p8"),
        ({"private_key_file": "a.csv"}, "`openssl pkcs8 -topk8` converts it"),
        (encrypted, "set PRIVATE_KEY_PASSPHRASE or `private_key_file_pwd`"),
        (encrypted | {"private_key_file_pwd": "wrong"}, "cannot decrypt the private key"),
        ({"user": "other"}, "ALTER USER ... SET RSA_PUBLIC_KEY"),
        (PASSWORD | {"role": "other"}, "SHOW GRANTS TO USER"),
        ({"database": None}, "Set `database` in the connection"),
    ]
    for index, (overrides, expected) in enumerate(cases):
        add_connection(project, account, f"case{index}", **overrides)
        result = project.run_cli(*LOAD[:-1], f"case{index}", status=None)
        assert result.returncode in (1, 2)
        assert expected in result.stderr, overrides


def test_account_selects_the_host(project, account, api):
    hosts = {
        "ACME.TEST": "acme-test.snowflakecomputing.com",
        "https://app.snowflake.com/acme/my_test/": "acme-my-test.snowflakecomputing.com",
        "xy12345.east-us-2.azure": "xy12345.east-us-2.azure.snowflakecomputing.com",
    }
    api.handler = lambda _: Response(404, b"<html>Not found</html>")
    api.intercept_hosts(project, *hosts.values())
    add_connection(project, account, protocol=None, host=None, port=None)
    for text, host in hosts.items():
        env = {"SNOWFLAKE_CONNECTIONS_DEV_ACCOUNT": text}
        result = project.run_cli(*QUERY, "--connection", "dev", status=1, env=env)
        assert api.requests.pop().headers["host"] == host
        assert "`account` is the identifier in Snowsight" in result.stderr


@pytest.mark.parametrize(
    ("overrides", "expected_login", "page_count"),
    [
        ({"private_key_file": "key.p8", "private_key_file_pwd": "größe"}, "SNOWFLAKE_JWT", 0),
        (
            {
                "authenticator": "programmatic_access_token",
                "token_file_path": "token",
                "user": None,
            },
            "PROGRAMMATIC_ACCESS_TOKEN",
            0,
        ),
        ({"authenticator": "OAUTH_AUTHORIZATION_CODE"}, "OAUTH", 1),
        ({"authenticator": "externalbrowser"}, "EXTERNALBROWSER", 1),
    ],
)
def test_each_authenticator_logs_in_once(project, account, overrides, expected_login, page_count):
    project.write_file("key.p8", auth.export_private_key("größe"))
    project.write_file("token", auth.ACCESS_TOKEN + "\n")
    add_connection(project, account, **{"private_key_file": None, "database": None} | overrides)
    account.database.default_namespace = (account.database.name, None)
    account.sign_in.access_token_ttl_secs = 0

    result = project.run_cli(*LOAD)

    assert list_names(account) == ["Oslo"]
    assert [login["AUTHENTICATOR"] for login in account.sessions.logins] == [expected_login]
    assert account.sign_in.page_count == page_count
    assert "fake-" not in result.stdout + result.stderr


def test_sign_on_accepts_a_posted_token_only_from_the_account(project, account):
    add_connection(project, account, authenticator="externalbrowser")
    project.env["BROWSER"] = "true"
    process = project.spawn_cli(*QUERY, "--connection", "dev")
    port = wait_until(lambda: re.search(r"port=(\d+)", process.output), "the sign-in URL")[1]

    def send_token(method, origin, token):
        body = json.dumps({"token": token, "consent": True}).encode()
        return send_request(method, f"http://{LOOPBACK}:{port}/", body, {"origin": origin})

    assert send_token("POST", "https://other.test", "forged").status == 403
    assert send_request("GET", f"http://{LOOPBACK}:{port}/favicon.ico").status == 404
    preflight = send_token("OPTIONS", account.url, "")
    assert preflight.headers["access-control-allow-origin"] == account.url
    assert send_token("POST", account.url, auth.ASSERTION).status == 200
    assert process.wait_for_exit() == 0, process.output


def test_rejected_login_is_not_repeated(project, account):
    """Five failed attempts would lock the user."""
    for index in range(6):
        project.write_file(f"many/{index}.csv", f"id\n{index}\n")
    add_connection(project, account, **PASSWORD)
    account.sessions.passcode = "123456"
    result = project.run_cli("load", "many", *LOAD[2:], status=1)
    assert "set SNOWFLAKE_PASSCODE" in result.stderr
    assert len(account.sessions.logins) == 1
    project.run_cli(*QUERY, "--connection", "dev", env={"SNOWFLAKE_PASSCODE": "123456"})
    account.sessions.passcode, account.sessions.requires_push = None, True
    project.run_cli(*QUERY, "--connection", "dev")

    add_connection(
        project, account, "admin", authenticator="oauth_authorization_code", role="other"
    )
    result = project.run_cli("load", "many", *LOAD[2:-1], "admin", status=1)
    assert "invalid_scope. Check `role`" in result.stderr
    assert account.sign_in.page_count == 1


@pytest.mark.slow
def test_password_session_isolates_its_requests(project, account):
    add_connection(project, account, **PASSWORD)
    account.parameters["AUTOCOMMIT"] = "false"
    merge = (*LOAD[2:], "--mode", "merge", "--key", "id")
    # The retry after a lock timeout creates the same temporary tables, and needs no new upload.
    timeout = SqlError("000625", "57014", "Statement has locked table 'T'")
    account.faults.fail_statement('INSERT INTO .*"CITIES"', timeout)
    account.faults.drop_response('DELETE FROM|INSERT INTO .*"CITIES"', times=2)
    account.faults.respond_async("COPY INTO")
    project.run_cli("load", "a.csv", *merge)
    assert sum(sql.startswith("PUT 'file:///*") for sql in account.statements) == 1

    project.write_file("b.csv", "id,name\n1,Bern\n2,Lima\n3,Rome\n")
    account.faults.fail_request(503, matching="COPY INTO", times=math.inf)
    process = project.spawn_cli("load", "b.csv", *merge)
    wait_until(lambda: any(request.status == 503 for request in account.requests), "the COPY")
    account.sessions.expire_tokens()
    account.faults.clear_rules()
    assert process.wait_for_exit() == 0, process.output

    account.sessions.rows_per_chunk = 1
    sql = "SELECT name FROM cities ORDER BY id"
    output = project.run_cli("query", sql, "--connection", "dev", "--format", "csv").stdout
    assert output.split() == ["NAME", "Bern", "Lima", "Rome"]
    paths = [request.path for request in account.requests]
    assert (len(account.sessions.logins), paths.count("/session/token-request")) == (3, 1)
    assert "/api/v2/statements" not in paths
    assert account.stages.list_keys() == []

"""Tests `snowchute deployment`, whose output is Terraform's input."""

import json

import pytest

from infra.harness import TEST_DIRECTORY, read_sample

SAMPLES = sorted(tuple(path.stem.split(".")) for path in TEST_DIRECTORY.glob("samples/*.json"))
SCHEMES = {"gcp": "gs", "azure": "az", "aws": "s3"}
SNOWFLAKE = """
    [snowflake]
    account = "acme-data"
    database = "raw"
    schema = "landed"
    warehouse = "loading"
    role = "loader"
    user = "snowchute"
"""
FETCH = '[pipelines.p]\nfetch.url = "https://api.example.com/"\n'
FILES = '[pipelines.p]\nfiles = "*.csv"\ntable = "t"\n'


def run_deployment_command(project, toml, cloud="aws", status=0):
    urls = "".join(f'{name} = "{SCHEMES[cloud]}://{name}/at"\n' for name in ["landing", "work"])
    project.write_file(
        "snowchute.toml", toml if "[storage]" in toml else f"[storage]\n{urls}{toml}"
    )
    result = project.run_cli("deployment", "--cloud", cloud, status=status)
    return result.stderr if status else json.loads(result.stdout)


@pytest.mark.parametrize(("name", "cloud"), SAMPLES)
def test_sample_matches_command_output(project, name, cloud):
    config = TEST_DIRECTORY / f"samples/{name}.toml"
    result = project.run_cli("--config", config, "--env", cloud, "deployment", "--cloud", cloud)

    assert json.loads(result.stdout) == read_sample(name, cloud)


def test_command_is_hidden(project):
    assert "\n  deployment " not in project.run_cli("--help").stdout


# None means that the schedule is rejected for that cloud.
@pytest.mark.parametrize(
    ("schedule", "gcp", "azure", "aws"),
    [
        ("* * * * *", "* * * * *", "0 * * * * *", "* * * * ? *"),
        ("0 6 * * 0", "0 6 * * 0", "0 0 6 * * 0", "0 6 ? * 1 *"),
        ("0 6 * * 7", "0 6 * * 0", "0 0 6 * * 0", "0 6 ? * 1 *"),
        ("0 6 * * 5-7", "0 6 * * 0,5-6", "0 0 6 * * 0,5-6", "0 6 ? * 1,6-7 *"),
        ("0 6 ? * mon-FRI", "0 6 * * 1-5", "0 0 6 * * 1-5", "0 6 ? * 2-6 *"),
        ("0 6 * * */2", "0 6 * * 0,2,4,6", "0 0 6 * * 0,2,4,6", "0 6 ? * 1,3,5,7 *"),
        ("0 6 * * 0-6", "0 6 * * *", "0 0 6 * * *", "0 6 * * ? *"),
        (
            "*/25 1-9/4 * * *",
            "0,25,50 1,5,9 * * *",
            "0 0,25,50 1,5,9 * * *",
            "0,25,50 1,5,9 * * ? *",
        ),
        ("0 0 */15 */6 ?", "0 0 1,16,31 1,7 *", "0 0 0 1,16,31 1,7 *", "0 0 1,16,31 1,7 ? *"),
        ("0 0 1 JAN,oct-dec *", "0 0 1 1,10-12 *", "0 0 0 1 1,10-12 *", "0 0 1 1,10-12 ? *"),
        ("0 0 1-31 * 1", "0 0 * * *", "0 0 0 * * *", "0 0 * * ? *"),
        ("0 0 13 * 5", "0 0 13 * 5", None, None),
        ("0 0 13 * +5", None, "0 0 0 13 * 5", None),
        ("0 0 L * *", None, None, "0 0 L * ? *"),
        ("0 0 * * FRI#2", None, None, "0 0 ? * 6#2 *"),
        ("0 0 * * 0L", None, None, "0 0 ? * 1L *"),
        ("0 0 * * 5#L", None, None, "0 0 ? * 6L *"),
        ("0 0 * * 1#1,5#2", None, None, None),
        ("0 0 1,L * *", None, None, None),
        ("0 0 15W * *", None, None, None),
    ],
)
def test_schedule_is_translated_exactly_or_rejected(project, schedule, gcp, azure, aws):
    toml = f'{FETCH}schedule = "{schedule}"'
    for cloud, cron in {"gcp": gcp, "azure": azure, "aws": aws and f"cron({aws})"}.items():
        if cron:
            timers = run_deployment_command(project, toml, cloud)["functions"]["scheduled-fetch"][
                "timers"
            ]
            assert timers[1:] == [{"pipeline": "p", "cron": cron}]
        else:
            assert f"pipelines.p.schedule: `{schedule}`" in run_deployment_command(
                project, toml, cloud, status=2
            )


def test_pipeline_that_only_fetches_needs_no_loader_landing_bucket_or_snowflake(project):
    storage = '[storage]\nwork = "s3://work/at"\n[sweep]\nschedule = "15 3 * * *"\n'
    deployment = run_deployment_command(project, storage + SNOWFLAKE + FETCH)

    assert deployment["snowflake"] is None
    [(name, function)] = deployment["functions"].items()
    assert (name, function["read"]) == ("scheduled-fetch", [])
    assert function["watch"] == [{"bucket": "work", "prefix": f"at/smoke-tests/{name}/requests/"}]
    prefixes = [location["prefix"] for location in function["write"]]
    assert prefixes == ["at/fetches/", "at/manifests/", "at/responses/", f"at/smoke-tests/{name}/"]
    assert function["timers"] == [{"pipeline": None, "cron": "cron(15 3 * * ? *)"}]


@pytest.mark.parametrize(
    ("schedule", "expected_minutes"),
    [
        ("*/25 * * * *", 25),
        ("30 9-17 * * *", 16 * 60),
        ("15 3 * * *", 24 * 60),
        ("0 0,12 1-31 * 1", 12 * 60),
        ("0 0 * * 0-6", 24 * 60),
    ],
)
def test_sweep_interval_is_the_maximum_between_two_sweeps(project, schedule, expected_minutes):
    deployment = run_deployment_command(project, f'[sweep]\nschedule = "{schedule}"\n{FETCH}')

    assert deployment["sweep_interval_minutes"] == expected_minutes


@pytest.mark.parametrize("schedule", ["0 * * * 1-5", "0 0 1-30 * *", "0 * * 1-11 *", "0 0 L * *"])
def test_sweep_schedule_that_skips_a_day_is_rejected(project, schedule):
    message = run_deployment_command(
        project, f'[sweep]\nschedule = "{schedule}"\n{FETCH}', status=2
    )

    assert f"sweep.schedule: `{schedule}` must fire every day" in message


def test_scheduled_files_are_read_but_not_watched(project):
    toml = f'{SNOWFLAKE}{FILES}schedule = "0 6 * * *"\nextract_to = "s3://out"'
    functions = run_deployment_command(project, toml)["functions"]

    assert list(functions) == ["object-created", "zip-extract"]
    for name, function in functions.items():
        assert function["watch"] == [
            {"bucket": "work", "prefix": f"at/smoke-tests/{name}/requests/"}
        ]
        assert function["read"] == [{"bucket": "landing", "prefix": "at/"}]
        assert [timer["pipeline"] for timer in function["timers"]] == [None, "p"]


def test_each_function_can_access_only_its_own_secrets(project):
    toml = """
        table = "t"
        password.secret = "ZIP"
        fetch.auth.headers.x-key.secret = "HEADER"
        fetch.auth.query.key.secret = "QUERY"
        fetch.auth.oauth2.token_url = "https://api.example.com/token"
        fetch.auth.oauth2.client_id.secret = "ID"
        fetch.auth.oauth2.refresh_token.secret = "REFRESH"
        [pipelines.q]
        fetch.url = "https://api.example.com/q"
        fetch.auth.basic = { user = "plain", password.secret = "BASIC" }
    """
    functions = run_deployment_command(project, SNOWFLAKE + FETCH + toml)["functions"]

    assert functions["object-created"]["secrets"] == {"ZIP": {"written_back": False}}
    assert functions["scheduled-fetch"]["secrets"] == {
        name: {"written_back": name == "REFRESH"}
        for name in ["BASIC", "HEADER", "ID", "QUERY", "REFRESH"]
    }


def test_snowpipe_is_not_suggested_where_it_cannot_be_used(project):
    [note] = run_deployment_command(project, f'{SNOWFLAKE}{FILES}mode = "replace"')["cost_notes"]

    assert note == "p: on every file. A `schedule` would resume it once per slot."


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        (f"[storage]\n{FETCH}", "storage.work: `.snowchute/work` is not a bucket"),
        (f'[storage]\nwork = "gs://work"\n{FETCH}', "such as s3://NAME"),
        (f'[storage]\nwork = "s3://work"\n{SNOWFLAKE}{FILES}', "storage.landing: `landing`"),
        (f'{SNOWFLAKE}{FILES}extract_to = "az://out"', "pipelines.p.extract_to: `az://out`"),
        (FILES, "cannot use the embedded warehouse"),
        (SNOWFLAKE.replace('role = "loader"', "") + FILES, "snowflake.role: set the role"),
        (SNOWFLAKE.replace('user = "snowchute"', "") + FILES, "snowflake.user: set the user"),
        (SNOWFLAKE.replace('"snowchute"', '"a@b"') + FILES, "snowflake.user: `a@b`"),
        (f'[snowflake]\nconnection = "dev"\n{FILES}', "snowflake.connection: remove"),
        (f'{SNOWFLAKE}token.secret = "T"\n{FILES}', "snowflake.token: remove"),
        (f'{SNOWFLAKE}private_key.secret = "K"\n{FILES}', "snowflake.private_key: remove"),
        (f'{SNOWFLAKE}workload_identity = "gcp"\n{FILES}', "snowflake.workload_identity: remove"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_undeployable_config_is_rejected(project, toml, message):
    assert message in run_deployment_command(project, toml, status=2)

"""Applies `snowchute deploy` and `destroy` to moto."""

import json
import re
import shutil

import boto3
import pytest

from infra.harness import TEST_DIRECTORY, write_script
from infra.relays import relay_lambda_events
from support.buckets.s3 import S3Bucket
from support.http_server import LOOPBACK, find_free_port
from support.identity import AWS_ENV
from support.process import Process, get_binary_path, get_tool_path, wait_until

pytestmark = pytest.mark.extra

UNATTENDED = ["--yes", "--no-smoke-test"]


@pytest.fixture
def aws_client(workspace):
    """Starts moto as the workspace's AWS endpoint, and yields a factory of boto3 clients."""
    port = find_free_port()
    url = f"http://{LOOPBACK}:{port}"
    command = [
        get_tool_path("infra-venv/bin/python"),
        "-I",
        TEST_DIRECTORY / "moto_main.py",
        str(port),
    ]
    moto = Process(command, workspace.env | AWS_ENV)
    moto.wait_for_port(port)
    (workspace.command_directory / "aws").symlink_to(get_tool_path("infra-venv/bin/aws"))
    # S3 Control puts the account id in the host name, so moto receives those requests as a proxy.
    workspace.env |= AWS_ENV | {
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": url,
        "HTTP_PROXY": url,
        "NO_PROXY": f"{LOOPBACK}:{port}",
        "AWS_MAX_ATTEMPTS": "1",
        "AWS_ALLOW_HTTP": "true",
    }
    session = boto3.Session("FAKEACCESSKEY", "fake-secret-key", region_name="us-east-1")
    yield lambda service: session.client(service, endpoint_url=url)
    moto.kill_group()


def attach_provider(workspace):
    # The provider reads the packages by a relative path.
    workspace.state_directory.mkdir(parents=True)
    workspace.attach_providers("aws", workspace.state_directory)


def list_function_names(aws_client):
    return sorted(
        function["FunctionName"] for function in aws_client("lambda").list_functions()["Functions"]
    )


def receive_object_event(aws_client, function):
    """Receives one message from the queue of the event source mapping of `function`."""
    mappings = aws_client("lambda").list_event_source_mappings()["EventSourceMappings"]
    [mapping] = [mapping for mapping in mappings if mapping["FunctionArn"].endswith(f":{function}")]
    sqs = aws_client("sqs")
    url = sqs.get_queue_url(QueueName=mapping["EventSourceArn"].split(":")[-1])["QueueUrl"]
    [message] = wait_until(lambda: sqs.receive_message(QueueUrl=url).get("Messages"), "an event")
    detail = json.loads(message["Body"])["detail"]
    return detail["bucket"]["name"], detail["object"]["key"]


def install_cli(workspace):
    """Puts the CLI next to the function binaries, as the wheel and the archive do."""
    installed_path = workspace.binary_directory / "snowchute"
    installed_path.unlink()
    shutil.copy(get_binary_path("snowchute"), installed_path)
    (workspace.command_directory / "snowchute").unlink()
    (workspace.command_directory / "snowchute").symlink_to(installed_path)
    workspace.binary_options.remove("--bin-dir=binaries")


@pytest.mark.timeout(600)
def test_deploy_update_and_destroy_preserve_data(workspace, aws_client, project, unused_snowflake):
    s3, snowflake = aws_client("s3"), unused_snowflake
    project.use_snowflake(snowflake, "aws")
    snowflake_config = snowflake.format_config("aws").replace("[snowflake]", "[env.aws.snowflake]")
    workspace.use_real_binaries("object-created")
    install_cli(workspace)
    workspace.write_sample_config("minimal", "aws", snowflake_config)
    attach_provider(workspace)

    s3_env = {"AWS_ENDPOINT": s3.meta.endpoint_url, "AWS_ALLOW_HTTP": "true"}
    with relay_lambda_events(workspace, aws_client, project.env | s3_env):
        settings = ["--region=us-east-1", "--alert-email=team@example.com"]
        output = workspace.run_snowchute("deploy", "--yes", "--smoke-test-timeout=60", *settings)
        assert "orders: on every file" in output
        assert "object-created: ok" in output
        assert list_function_names(aws_client) == ["snowchute-aws-object-created"]
        snowflake.database.stage = work_bucket = S3Bucket(s3.meta.endpoint_url, "acme-work")
        s3.put_object(Bucket="acme-landing", Key="other/unwatched.csv", Body=b"id\n0\n")
        s3.put_object(Bucket="acme-landing", Key="in/csv/orders.csv", Body=b"id\n1\n")
        wait_until(
            lambda: any("loaded" in key for key in work_bucket.list_keys("receipts/")), "a receipt"
        )
    assert snowflake.query_rows("SELECT id, _source FROM orders") == [
        {"id": 1, "_source": "csv/orders.csv"}
    ]

    write_script(workspace.binary_directory / "object-created", "")
    workspace.write_sample_config("full", "aws", snowflake_config)
    output = workspace.run_snowchute("deploy", *UNATTENDED)
    assert " 0 destroyed." in output
    assert "snowchute secret set zip_password --env aws" in output
    assert len(list_function_names(aws_client)) == 3
    workspace.run_command(
        "snowchute", "secret", "set", "zip_password", "--env=aws", stdin="pä ss\n"
    )
    secret = aws_client("secretsmanager").get_secret_value(SecretId="snowchute-aws-zip_password")
    assert secret["SecretString"] == "pä ss"
    s3.put_object(Bucket="acme-work", Key="staging/unwatched.parquet", Body=b"")
    s3.put_object(Bucket="acme-work", Key="manifests/rates.json", Body=b"{}")
    assert receive_object_event(aws_client, "snowchute-aws-object-created") == (
        "acme-work",
        "manifests/rates.json",
    )
    timer = aws_client("scheduler").get_schedule(GroupName="snowchute-aws", Name="fetch-rates")
    assert timer["Target"]["Input"] == (
        '{"timer":{"pipeline":"rates","time":"<aws.scheduler.scheduled-time>"}}'
    )

    output = workspace.run_snowchute("deploy", *UNATTENDED)
    assert "No changes." in output, output

    # Without a table, the Snowflake user is deleted and every kept Snowflake resource remains.
    config = (workspace.directory / "snowchute.toml").read_text()
    pipelines_with_tables = r"(?s)\[pipelines.orders.*(?=\[pipelines.partners)"
    workspace.write_config(re.sub(pipelines_with_tables, "", config), "aws")
    output = workspace.run_snowchute(
        "plan", "--allow-changes=module.aws.aws_sns_topic.kept_pipes[0]"
    )
    deleted = re.findall(r"# (\S+) will be destroyed", output)
    assert "module.snowflake.snowflake_service_user.this" in deleted
    assert [address for address in deleted if ".kept" in address] == [
        "module.aws.aws_sns_topic.kept_pipes[0]"
    ]

    (workspace.directory / "snowchute.toml").write_text("destroy needs no valid config")
    workspace.run_snowchute("destroy", "--yes")
    assert list_function_names(aws_client) == []
    assert "QueueUrls" not in aws_client("sqs").list_queues()
    landing_object = s3.get_object(Bucket="acme-landing", Key="in/csv/orders.csv")
    assert landing_object["Body"].read() == b"id\n1\n"
    remaining_resources = workspace.run_command(
        "terraform", f"-chdir={workspace.state_directory}", "state", "list"
    )
    assert "snowflake_execute.kept_database" in remaining_resources
    assert "snowflake_service_user" not in remaining_resources

    # The kept resources are still in the state, so a new deployment reuses them.
    workspace.write_sample_config("full", "aws", snowflake_config)
    output = workspace.run_snowchute("plan")
    assert 'aws_lambda_function.function["object-created"] will be created' in output
    assert "aws_s3_bucket.kept[" not in output.split("will perform the following actions")[1]


def test_extract_only_deploy_preserves_bucket_notifications_and_needs_no_snowflake(
    workspace, aws_client
):
    s3 = aws_client("s3")
    s3.create_bucket(Bucket="acme-landing")
    topic = aws_client("sns").create_topic(Name="existing")["TopicArn"]
    existing_notifications = [
        {"Id": "existing", "TopicArn": topic, "Events": ["s3:ObjectRemoved:*"]}
    ]
    s3.put_bucket_notification_configuration(
        Bucket="acme-landing",
        NotificationConfiguration={"TopicConfigurations": existing_notifications},
    )
    workspace.write_sample_config("extract", "aws", '[alerts]\nwebhook_url.secret = "SLACK_URL"')
    attach_provider(workspace)
    workspace.write_tfvars(region="us-east-1", existing_buckets=["acme-landing"])
    del workspace.env["SNOWFLAKE_USER"]

    output = workspace.run_make("deploy", "YES=1", "TERRAFORM=tofu", "ARGS=--no-smoke-test")
    assert "OpenTofu" in output

    # The webhook replaces email, and the function may read its URL.
    assert "Alerts go only to the webhook" in output
    subscriptions = aws_client("sns").list_subscriptions()["Subscriptions"]
    assert subscriptions == []
    iam, role = aws_client("iam"), "snowchute-aws-zip-extract"
    policy = iam.get_role_policy(RoleName=role, PolicyName="function")["PolicyDocument"]
    assert "secret:snowchute-aws-SLACK_URL" in json.dumps(policy)

    notifications = s3.get_bucket_notification_configuration(Bucket="acme-landing")
    assert notifications["TopicConfigurations"] == existing_notifications
    s3.put_object(Bucket="acme-landing", Key="in/a.zip", Body=b"")
    assert receive_object_event(aws_client, "snowchute-aws-zip-extract") == (
        "acme-landing",
        "in/a.zip",
    )


def test_deploy_changes_nothing_without_confirmation(workspace, aws_client):
    workspace.write_sample_config("minimal", "aws")
    attach_provider(workspace)
    workspace.write_tfvars(region="us-east-1", alert_emails=["team@example.com"])

    assert "pass --yes" in workspace.run_snowchute("deploy", expect_success=False)
    assert aws_client("s3").list_buckets()["Buckets"] == []

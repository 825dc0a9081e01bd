"""Export jobs: submitting once, resuming after a crash or a deadline, failing and expiring."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.api_server import configure_feed, format_slot, read_all_output, read_bodies, start_feed
from support.http_server import Response, build_json_response
from support.process import ROOT, wait_until
from support.salesforce import FakeBulkApi

ACCOUNTS = [
    {
        "Id": f"001R0000006ioH{number}IAQ",
        "Name": name,
        "AnnualRevenue": revenue,
        "SystemModstamp": "2024-03-21T06:00:00.000Z",
    }
    for number, (name, revenue) in enumerate(
        [("Acme, Inc.", "5000"), ('The "Best"\nShop', ""), ("Zoë", "12"), ("D", "1"), ("E", "2")]
    )
]
JOB = """
fetch.method = "POST"
fetch.job = { id = "job.id", status = "job.state", success = "done", failure = ["failed"], %s }
"""


@pytest.fixture(name="salesforce")
def configure_salesforce(project, api):
    api.handler = FakeBulkApi(ACCOUNTS, page_size=2)
    project.write_config((ROOT / "examples/salesforce-bulk/snowchute.toml").read_text())
    api.intercept_hosts(project, "acme.my.salesforce.com")
    project.env |= {"SALESFORCE_CLIENT_ID": "3MVG9", "SALESFORCE_CLIENT_SECRET": "secret-123"}
    return api.handler


def kill_while_polling(project, salesforce):
    poll_count = salesforce.poll_count
    process = project.spawn_cli("run")
    wait_until(lambda: salesforce.poll_count > poll_count, "a poll")
    process.kill_group()


def assert_accounts_are_loaded(project):
    assert project.query_rows("SELECT id, name, annualrevenue FROM accounts ORDER BY id") == [
        {
            "id": account["Id"],
            "name": account["Name"],
            "annualrevenue": int(account["AnnualRevenue"] or 0) or None,
        }
        for account in ACCOUNTS
    ]


def test_salesforce_example_resumes_job_after_kill_while_polling(project, api, salesforce):
    kill_while_polling(project, salesforce)
    kill_while_polling(project, salesforce)
    salesforce.states[salesforce.job_ids[0]] = "JobComplete"
    project.run_cli("run")
    project.run_cli("run")
    assert len(salesforce.job_ids) == 1
    locators = [r.query.get("locator") for r in api.requests if r.path.endswith("/results")]
    assert locators == [None, "Mg", "NA"]
    assert_accounts_are_loaded(project)
    assert [key for key in project.work.list_keys("fetches/") if "/jobs/" in key] == []


def test_failed_or_deleted_job_fails_slot_and_retry_submits_again(project, salesforce):
    salesforce.initial_state = "Failed"
    message = project.run_cli("run", status=1).stderr
    assert f"the job `{salesforce.job_ids[0]}` has the status `Failed`" in message
    assert "QUERY_TIMEOUT" in message
    assert "QUERY_TIMEOUT" in project.run_cli("status", status=1).stdout
    salesforce.initial_state = "InProgress"
    kill_while_polling(project, salesforce)
    salesforce.states.clear()
    message = project.run_cli("run", status=1).stderr
    assert f"the job `{salesforce.job_ids[1]}` has expired" in message
    assert project.work.list_keys("manifests/") == []
    salesforce.initial_state = "JobComplete"
    project.run_cli("run")
    assert len(salesforce.job_ids) == 3
    assert_accounts_are_loaded(project)


def test_job_is_kept_after_server_error_and_expires_at_timeout(project, api):
    statuses = iter([Response(503), Response(403)])
    api.handler = lambda request: (
        {"job": {"id": 7}}
        if request.method == "POST"
        else next(statuses, {"job": {"state": "running"}})
    )
    urls = f'status_url = "{api.url}/{{job_id}}", result_url = "{api.url}/{{job_id}}/result"'
    configure_feed(project, api.url, JOB % urls + "fetch.retries = 0")
    assert "the job `7`: the server returned 503" in project.run_cli("run", status=1).stderr
    assert "the job `7`: the server returned 403" in project.run_cli("run", status=1).stderr
    configure_feed(project, api.url, JOB % f'{urls}, timeout = "1s"')
    assert "`running` after `fetch.job.timeout`" in project.run_cli("run", status=1).stderr
    assert [request.method for request in api.requests].count("POST") == 1


def test_concurrent_functions_submit_once_and_pause_before_deadline(project, api):
    state = {"state": "queued"}

    def handle_request(request):
        if request.path == "/":
            return build_json_response(202, {"job": {"id": "a/../b?c"}})
        return Response(200, b"id\n1\n") if "result" in request.path else {"job": state}

    api.handler = handle_request
    urls = f'status_url = "{api.url}/j/{{job_id}}", result_url = "{api.url}/result/{{job_id}}"'
    options = JOB % f'{urls}, poll_interval = "1h"'
    functions = [start_feed(project, api.url, options, "lambda") for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(lambda host: host.send_timer_event("feed", format_slot(1)), functions))
    assert "is paused" in project.run_cli("status", status=None).stdout
    state["state"] = "DONE"
    assert functions[0].send_timer_event(None, "2024-03-01T01:00:00Z")
    assert api.targets == ["/", *["/j/a%2F..%2Fb%3Fc"] * 3, "/result/a%2F..%2Fb%3Fc"]
    assert read_bodies(project) == [b"id\n1\n"]


def test_result_links_need_allowed_host_and_receive_no_credentials(project, api, other_api):
    def handle_request(request):
        body = json.loads(request.body)
        if "region" in body:
            return {"job": {"id": body["region"]}}
        links = [f"{other_api.url}/{part}?signature=s1gn4ture" for part in (1, 2)]
        files = [{"url": link} for link in links if body["id"] == "eu"]
        return {"job": {"state": "done", "files": files}}

    api.handler = handle_request
    other_api.handler = lambda request: [{"id": int(request.path[1:])}]
    project.env["TOKEN"] = "token-123"
    options = JOB % (
        f'status_url = "{api.url}", status_body.id = "{{job_id}}", result_link = "job.files.url"'
    )
    options += """
        fetch.body.region = "{region}"
        fetch.for_each.region = ["eu", "us"]
        fetch.auth.bearer = { secret = "TOKEN" }
    """
    configure_feed(project, api.url, options)
    assert "`fetch.allow_hosts`" in project.run_cli("run", status=1).stderr
    assert other_api.requests == []
    configure_feed(project, api.url, f'{options}fetch.allow_hosts = ["{other_api.address}"]')
    project.run_cli("run")
    assert project.query_rows("SELECT id, region FROM feed ORDER BY id") == [
        {"id": 1, "region": "eu"},
        {"id": 2, "region": "eu"},
    ]
    assert sum(b"region" in request.body for request in api.requests) == 2
    assert all("authorization" not in request.headers for request in other_api.requests)
    assert "s1gn4ture" not in read_all_output(project)

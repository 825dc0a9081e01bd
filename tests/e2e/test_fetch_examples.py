"""The unmodified fetch configs in examples/, each against a fake of its API."""

import io
import json
import zipfile
from decimal import Decimal

import pytest

from support.http_server import Response, build_json_response
from support.process import ROOT

pytestmark = pytest.mark.usefixtures("warehouse")


def use_example(project, api, name, *hosts):
    project.write_config((ROOT / "examples" / name / "snowchute.toml").read_text())
    api.intercept_hosts(project, *hosts)


def test_public_csv_example_loads(project, api):
    raw_url = "https://raw.githubusercontent.com/datasets/country-codes/main/data/country-codes.csv"
    responses = {
        "github.com": Response(302, b"", {"location": raw_url}),
        "raw.githubusercontent.com": Response(200, b"Alpha-2,Numeric\nNA,516\nAD,020\n"),
    }
    api.handler = lambda request: responses[request.headers["host"]]
    use_example(project, api, "public-csv", *responses)
    project.run_cli("run")
    assert project.query_rows("SELECT alpha_2, numeric FROM countries ORDER BY 1") == [
        {"alpha_2": "AD", "numeric": "020"},
        {"alpha_2": "NA", "numeric": "516"},
    ]


def test_exchange_rates_example_loads(project, api):
    rates = b'{"USD":1,"INR":83.12,"XAU":0.000453210987654321}'
    body = b'{"provider":"x","base":"USD","date":"2024-03-21","rates":%b}' % rates
    api.handler = lambda _: Response(200, body, {"content-type": "application/json"})
    use_example(project, api, "exchange-rates", "api.exchangerate-api.com")
    project.run_cli("run")
    rows = project.query_rows(
        "SELECT base, date, currency, rate FROM forex_rates ORDER BY currency"
    )
    assert [(*list(row.values())[:3], Decimal(row["rate"])) for row in rows] == [
        ("USD", "2024-03-21", "INR", Decimal("83.12")),
        ("USD", "2024-03-21", "USD", 1),
        ("USD", "2024-03-21", "XAU", Decimal("0.000453210987654321")),
    ]


def test_frankfurter_example_backfills_each_date_once(project, api):
    def handle_request(request):
        date = request.path.removeprefix("/v1/").replace("03-29", "03-28")
        return {"amount": 1.0, "base": request.query["base"], "date": date, "rates": {"EUR": 0.92}}

    api.handler = handle_request
    use_example(project, api, "frankfurter", "api.frankfurter.dev")
    for _ in range(2):
        project.run_cli("run", "--from", "2024-03-28", "--to", "2024-04-02")
    assert len(api.requests) == 4
    dates = project.query_column(
        "SELECT date FROM reference_rates WHERE base = 'USD' ORDER BY date"
    )
    assert dates == ["2024-03-28", "2024-04-01", "2024-04-02"]


def test_ecb_history_example_loads(project, api):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        rows = "Date,USD,CYP,\n2024-03-21,1.0907,N/A,\n2007-12-31,1.4721,0.585274,\n"
        archive.writestr("eurofxref-hist.csv", rows)
    api.handler = lambda _: Response(200, buffer.getvalue(), {"content-type": "application/zip"})
    use_example(project, api, "ecb-history", "www.ecb.europa.eu")
    project.run_cli("run")
    assert project.query_rows("SELECT date, usd, cyp FROM euro_rates ORDER BY date") == [
        {"date": "2007-12-31", "usd": Decimal("1.4721"), "cyp": Decimal("0.585274")},
        {"date": "2024-03-21", "usd": Decimal("1.0907"), "cyp": None},
    ]


def test_github_issues_example_merges_updates(project, api):
    def build_issue(number, state, day):
        updated = f"2024-03-{day:02}T10:00:00Z"
        return {"id": number, "state": state, "updated_at": updated, "user": {"login": "ann"}}

    issues = [build_issue(number, "open", number) for number in (3, 2, 1)]

    def handle_request(request):
        assert request.headers["authorization"] == "Bearer a-test-token"
        since, page = request.query["since"], int(request.query.get("page", 1))
        matching = [issue for issue in issues if issue["updated_at"] >= since][2 * page - 2 :]
        link = f"https://api.github.com/repositories/1/issues?since={since}&page={page + 1}"
        headers = {"link": f'<{link}>; rel="next"'} if len(matching) > 2 else {}
        return Response(200, json.dumps(matching[:2]).encode(), headers)

    api.handler = handle_request
    project.env["GITHUB_TOKEN"] = "a-test-token"
    use_example(project, api, "github-issues", "api.github.com")
    assert project.start_function(function="scheduled-fetch").send_timer_event(
        "issues", "2024-03-04T00:15:00Z"
    )
    issues[:] = [build_issue(1, "closed", 5), *issues[:2]]
    project.run_cli("run")
    assert project.query_column("SELECT state FROM issues ORDER BY id") == [
        "closed",
        "open",
        "open",
    ]
    requested_cursors = [recorded_request.query["since"] for recorded_request in api.requests]
    assert requested_cursors == ["2024-01-01T00:00:00Z"] * 2 + ["2024-03-03T09:50:00Z"]


def test_dealer_inventory_example_loads_despite_a_failed_dealer(project, api):
    def handle_request(request):
        dealer = int(request.path.split("/")[2])
        vehicles = [{"vin": f"{dealer}-{n}", "price": 9000.25} for n in range(dealer % 3)]
        status = {4: 404, 5: 400}.get(dealer, 200)
        return build_json_response(status, {"postcode": f"{dealer:05}", "vehicles": vehicles})

    api.handler = handle_request
    use_example(project, api, "dealer-inventory", "api.example.com")
    assert "id 5 of" in project.run_cli("run", "--set", "id=1..7", status=1).stderr
    if project.snowflake:
        project.snowflake.pipes.wait_until_drained()
    assert project.query_rows("SELECT id, postcode, vin FROM vehicles ORDER BY vin") == [
        {"id": 1, "postcode": "00001", "vin": "1-0"},
        {"id": 2, "postcode": "00002", "vin": "2-0"},
        {"id": 2, "postcode": "00002", "vin": "2-1"},
        {"id": 7, "postcode": "00007", "vin": "7-0"},
    ]

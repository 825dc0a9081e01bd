"""`snowchute inspect PIPELINE`."""

from support.http_server import Response


def test_previews_first_page_with_credentials_and_stores_nothing(project, api):
    body = '{"items": [{"id": 7, "city": "Köln"}], "next": "abc"}'.encode("latin-1")
    api.handler = lambda _: Response(
        200, body, {"content-type": "application/json; charset=iso-8859-1"}
    )
    project.env["CRM_TOKEN"] = "hidden"
    project.write_config(f"""
        [pipelines.contacts]
        fetch.url = "{api.url}/contacts"
        fetch.auth.bearer = {{ secret = "CRM_TOKEN" }}
        fetch.paging = {{ type = "cursor", next = "next", param = "after" }}
        schedule = "0 6 * * *"
        records = "items"
        table = "contacts"
    """)
    output = project.run_cli("inspect", "contacts").stdout
    assert "Köln" in output
    assert "The pipeline `contacts` reads it with no new options" in output
    assert "hidden" not in output
    assert [request.headers["authorization"] for request in api.requests] == ["Bearer hidden"]
    assert project.work.list_keys() == []


def test_previews_oldest_unloaded_file_or_else_newest(project):
    project.write_config("""
        [pipelines.orders]
        files = "{region}/*.csv"
        table = "orders_{region}"
    """)
    assert "no data to inspect" in project.run_cli("inspect", "orders", status=1).stderr
    for name in ["eu/1.csv", "eu/2.csv"]:
        project.landing.put_object(name, "id,total\n1,5\n")
    assert project.run_cli("inspect", "orders").stdout.startswith("eu/1.csv: 1 row")
    project.run_cli("run")
    output = project.run_cli("inspect", "orders").stdout
    assert output.startswith("eu/2.csv: 1 row")
    assert 'CREATE TABLE "ORDERS_EU"' in output

    project.landing.put_object("eu/3.csv", "id,total\n2,N/A\n")
    project.run_cli("run", status=1)
    project.landing.put_object("eu/4.csv", "id,total\n3,6\n")
    output = project.run_cli("inspect", "orders", status=1).stdout
    assert output.startswith("would refuse: eu/3.csv")
    assert '# Set in [pipelines.orders]:\nnull_values = ["N/A"]' in output

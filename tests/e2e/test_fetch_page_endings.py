"""Pagination by headers and totals, over CSV, and up to a link to the same page."""

import json

from support.http_server import Response

IDS = [1, 2, 3, 4, 5]


def format_csv(ids, title=""):
    return (title + "id,note\n" + "".join(f'{number},"a\nb"\n' for number in ids)).encode()


def format_json(ids, **fields):
    return json.dumps({"data": [{"id": number} for number in ids], **fields}).encode()


def serve_pages(request):
    """Serves `IDS` two at a time, in the style that the path names."""
    query = request.query
    start = int(query.get("offset") or query.get("cursor") or int(query.get("page", 1)) * 2 - 2)
    ids, has_more = IDS[start : start + 2], start + 2 < len(IDS)
    link = f"{request.path}?cursor={start + 2 * has_more}"
    return {
        "/total": Response(200, format_json(ids, meta={"n": 5})),
        "/first_total": Response(200, format_json(ids, meta={"n": 5 * (start == 0)})),
        "/capped": Response(200, format_json(ids, meta={"n": 9})),
        "/pages": Response(200, format_json(ids, meta={"n": "3"})),
        "/csv": Response(200, format_csv(ids), {"x-total": "5", "x-pages": "3"}),
        "/titled": Response(200, format_csv(ids, "Report\n")),
        "/token": Response(
            200, format_csv(ids), {"sforce-locator": str(start + 2) if has_more else "null"}
        ),
        "/url": Response(200, format_json(ids), {"x-next": link} if has_more else {}),
        "/self": Response(200, format_json(ids, next=link)),
        "/self_csv": Response(200, format_csv(ids), {"link": f'<{link}>; rel="next"'}),
        "/stuck": Response(200, format_json(ids, next=link, has_more=True)),
    }[request.path]


def configure_pipelines(project, api, cases):
    project.write_config(
        "".join(
            f'[pipelines.p{index}]\ntable = "p{index}"\n{options}\n'
            f'fetch = {{ url = "{api.url}{path}?case={index}", paging = {{ {paging} }} }}\n'
            for index, (path, paging, options, _) in enumerate(cases)
        )
    )


def test_each_style_loads_every_record_once(project, api):
    data = "records = 'data'"
    cases = [
        ("/total", "type = 'offset', total_count = 'meta.n'", data, 3),
        ("/total", "type = 'page', total_count = 'meta.n'", data, 3),
        ("/first_total", "type = 'page', total_count = 'meta.n'", data, 4),
        ("/pages", "type = 'page', page_count = 'meta.n'", data, 3),
        ("/csv", "type = 'offset'", "", 4),
        ("/csv", "type = 'page'", "", 4),
        ("/csv", "type = 'offset', total_count_header = 'X-Total'", "", 3),
        ("/csv", "type = 'page', page_count_header = 'X-Pages'", "", 3),
        ("/titled", "type = 'offset'", "skip_rows = 1", 4),
        ("/token", "type = 'cursor', next_header = 'Sforce-Locator'", "", 3),
        ("/url", "type = 'next_url', next_header = 'X-Next'", data, 3),
        ("/self", "type = 'next_url', next = 'next'", data, 4),
        ("/self_csv", "type = 'link_header'", "", 4),
    ]

    def handle_request(request):
        case_indexes.append(int(request.query.get("case", case_indexes[-1])))
        return serve_pages(request)

    case_indexes = [-1]
    api.handler = handle_request
    configure_pipelines(project, api, cases)
    project.run_cli("run")
    selects = (f"SELECT {index} AS p, id FROM p{index}" for index in range(len(cases)))
    rows = project.query_rows(" UNION ALL ".join(selects) + " ORDER BY 1, 2")
    for index, (path, paging, _, request_count) in enumerate(cases):
        assert [row["id"] for row in rows if row["p"] == index] == IDS, (path, paging)
        assert case_indexes.count(index) == request_count, (path, paging)


def test_fetch_that_would_miss_records_fails(project, api):
    data = "records = 'data'"
    cases = [
        ("/capped", "type = 'page', total_count = 'meta.n'", data, "only 5 of the 9 records"),
        ("/total", "type = 'page', page_count = 'pages'", data, "no integer at `pages`"),
        ("/csv", "type = 'page', total_count = 'n'", "", "the response is not JSON"),
        ("/titled", "type = 'offset'", "", "set `skip_rows`"),
        ("/token", "type = 'cursor', next_header = 'Locator'", "", '"Sforce-Locator"'),
        ("/stuck", "type = 'next_url', next = 'next'", data, "it repeats page 3"),
    ]
    api.handler = serve_pages
    configure_pipelines(project, api, cases)
    lines = project.run_cli("run", status=1).stderr.splitlines()
    for index, (*_, expected) in enumerate(cases):
        assert expected in next(line for line in lines if line.startswith(f"error: p{index}: "))
    assert project.work.list_keys("manifests/") == []


def test_scroll_link_is_followed_while_records_differ(project, api):
    pages = iter([[1, 2], [3, 4], [5], []])
    api.handler = lambda _: Response(200, format_json(next(pages), next="/scroll"))
    paging = "type = 'next_url', next = 'next'"
    configure_pipelines(project, api, [("/scroll", paging, "records = 'data'", None)])
    project.run_cli("run")
    assert project.query_column("SELECT id FROM p0 ORDER BY id") == IDS

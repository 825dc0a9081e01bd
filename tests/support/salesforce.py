"""A fake of the query jobs of Salesforce's Bulk API 2.0, written from its developer guide."""

import base64
import csv
import io
import json
import re
from urllib.parse import parse_qsl

from support.http_server import Request, Response, build_json_response

ACCESS_TOKEN = "00Dxx0000001gPL!AR8AQJXg5oj8jXSgxJfA0lBog"
JOBS_PATH = re.compile(r"/services/data/v\d+\.0/jobs/query(?:/(\w+)(/results)?)?")


def build_error(status: int, code: str, message: str) -> Response:
    return build_json_response(status, [{"errorCode": code, "message": message}])


class FakeBulkApi:
    """A handler for `FakeApi`. A job is `InProgress` until the test changes its entry in `states`.

    Removing an entry deletes the job. A page has at most `page_size` of `records`.
    """

    def __init__(self, records: list[dict[str, str]], page_size: int) -> None:
        self.records = records
        self.page_size = page_size
        self.states: dict[str, str] = {}
        self.job_ids: list[str] = []
        self.initial_state = "InProgress"
        self.poll_count = 0

    def __call__(self, request: Request) -> Response:
        if request.path == "/services/oauth2/token":
            return self._issue_token(dict(parse_qsl(request.body.decode())))
        if request.headers.get("authorization") != f"Bearer {ACCESS_TOKEN}":
            return build_error(401, "INVALID_SESSION_ID", "Session expired or invalid")
        match = JOBS_PATH.fullmatch(request.path)
        if match and not match[1] and request.method == "POST":
            return self._create_job(json.loads(request.body))
        if not match or match[1] not in self.states:
            return build_error(404, "NOT_FOUND", "The requested resource does not exist")
        if not match[2]:
            self.poll_count += 1
            return self._describe_job(match[1], self.states[match[1]])
        if self.states[match[1]] != "JobComplete":
            return build_error(400, "INVALIDJOBSTATE", "The job is not complete")
        return self._get_results(request.query)

    def _issue_token(self, form: dict[str, str]) -> Response:
        if form.get("grant_type") != "client_credentials" or "client_secret" not in form:
            return build_json_response(400, {"error": "invalid_client"})
        return build_json_response(200, {"access_token": ACCESS_TOKEN, "token_type": "Bearer"})

    def _create_job(self, body: dict[str, str]) -> Response:
        if body.get("operation") not in ("query", "queryAll") or "query" not in body:
            return build_error(400, "INVALIDJOB", "The operation or the query is missing")
        job_id = f"750R0000000zlh{len(self.job_ids)}AAA"
        self.job_ids.append(job_id)
        self.states[job_id] = self.initial_state
        return self._describe_job(job_id, "UploadComplete")

    def _describe_job(self, job_id: str, state: str) -> Response:
        job = {"id": job_id, "operation": "query", "state": state, "contentType": "CSV"}
        failure = {"errorMessage": "QUERY_TIMEOUT"} if state == "Failed" else {}
        return build_json_response(200, job | failure)

    def _get_results(self, query: dict[str, str]) -> Response:
        start = int(base64.b64decode(query["locator"] + "==")) if "locator" in query else 0
        end = start + min(self.page_size, int(query.get("maxRecords", self.page_size)))
        text = io.StringIO()
        writer = csv.DictWriter(
            text, list(self.records[0]), quoting=csv.QUOTE_ALL, lineterminator="\n"
        )
        writer.writeheader()
        writer.writerows(self.records[start:end])
        locator = base64.b64encode(str(end).encode()).decode().rstrip("=")
        headers = {
            "content-type": "text/csv",
            "sforce-numberofrecords": str(len(self.records[start:end])),
            "sforce-locator": locator if end < len(self.records) else "null",
        }
        return Response(200, text.getvalue().encode(), headers)

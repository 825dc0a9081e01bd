"""Writes two files, sends each one's event twice to object-created, and shows that each loads once.

Run it with `make demo`. It uses directories instead of buckets, and SQLite instead of Snowflake.
"""

import base64
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path

HOST = "127.0.0.1"
ROOT = Path(__file__).resolve().parents[2]
BINARY_DIRECTORY = Path(os.environ.get("SNOWCHUTE_BIN_DIR", ROOT / "target/debug")).resolve()

CONFIG = """\
[storage]
landing = "landing"
work = ".snowchute/work"

[pipelines.orders]
files = "csv/**/*.csv"
table = "orders"

[pipelines.documents]
files = "json/*.json"
table = "documents"
raw = true
"""
FILES = {
    "csv/orders.csv": """\
order_id,ordered_on,country,postcode,total
1,2024-03-19,US,00513,19.99
2,2024-03-20,NA,10005,12345678901234567.89
3,2024-03-21,DE,01067,250.50
""",
    "json/rates.json": '{"base":"USD","date":"2024-03-21","rates":{"EUR":0.917,"INR":83.12}}',
}
QUERIES = [
    "SELECT order_id, ordered_on, country, postcode, total, _source FROM orders ORDER BY order_id",
    "SELECT data, _source FROM documents",
]


def find_free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def wait_until_listening(process: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + 30
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)) == 0:
                return
        time.sleep(0.02)
    sys.exit("object-created did not start")


def send_object_event(port: int, key: str) -> None:
    """Sends the Pub/Sub push request for a new object `key` in the bucket `landing`."""
    metadata = json.dumps({"bucket": "landing", "name": key})
    message = {
        "messageId": str(time.time_ns()),
        "attributes": {"eventType": "OBJECT_FINALIZE", "bucketId": "landing", "objectId": key},
        "data": base64.b64encode(metadata.encode()).decode(),
    }
    body = json.dumps({"message": message, "subscription": "projects/demo/subscriptions/landing"})
    connection = HTTPConnection(HOST, port, timeout=60)
    connection.request("POST", "/", body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    if response.status >= 300:
        sys.exit(f"the event was not acknowledged: {response.status} {response.read().decode()}")
    connection.close()


def print_heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def run_demo(project_directory: Path) -> None:
    (project_directory / "snowchute.toml").write_text(CONFIG)
    (project_directory / "landing").mkdir()
    port = find_free_port()
    # The function inherits no environment variable, so it cannot connect to a real warehouse.
    env = {"PORT": str(port), "SNOWCHUTE_BIND": HOST}

    print_heading("Starting object-created, as Cloud Run would")
    with subprocess.Popen(
        [BINARY_DIRECTORY / "object-created"], cwd=project_directory, env=env
    ) as process:
        try:
            wait_until_listening(process, port)
            for key, text in FILES.items():
                path = project_directory / "landing" / key
                path.parent.mkdir()
                path.write_text(text)
                print_heading(f"Writing {key} and sending its event twice")
                send_object_event(port, key)
                send_object_event(port, key)
        finally:
            process.terminate()

    for sql in QUERIES:
        print_heading(f'snowchute query "{sql}"')
        subprocess.run(
            [BINARY_DIRECTORY / "snowchute", "query", sql],
            cwd=project_directory,
            env={},
            check=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="snowchute-demo-") as directory:
        run_demo(Path(directory))

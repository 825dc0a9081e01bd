"""Serves moto on the given port, one request at a time."""

import logging
import sys
import threading
from collections.abc import Iterable
from typing import Any

from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple

from support.http_server import LOOPBACK


def main() -> None:
    moto = DomainDispatcherApplication(create_backend_app)
    # moto checks a precondition and then writes, so two create-only PUTs could both succeed.
    lock = threading.Lock()

    def handle_request(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        with lock:
            return list(moto(environ, start_response))

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    run_simple(LOOPBACK, int(sys.argv[1]), handle_request, threaded=True)


if __name__ == "__main__":
    main()

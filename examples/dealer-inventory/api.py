"""Serves a fake dealer API on loopback for this example. Usage: python3 api.py [PORT]"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class InventoryHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        match = re.fullmatch(r"/dealers/(\d+)/inventory", self.path)
        dealer_id = int(match[1]) if match else 0
        vehicles = [
            {"vin": f"{dealer_id}-{index}", "price": 9000.25 + index}
            for index in range(dealer_id % 4)
        ]
        body = json.dumps({"postcode": f"{dealer_id:05}", "vehicles": vehicles}).encode()
        # Every tenth id returns 404, like a gap in a real id range.
        self.send_response(200 if dealer_id % 10 else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    # The example opens 32 concurrent connections.
    request_queue_size = 64


if __name__ == "__main__":
    Server(
        ("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000), InventoryHandler
    ).serve_forever()

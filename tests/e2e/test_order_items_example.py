"""examples/order-items, tested to its rows."""

import hashlib
import hmac
from decimal import Decimal

from support.load_helpers import query_rows
from support.process import ROOT

EXAMPLE = ROOT / "examples/order-items"


def hash_email(address):
    return hmac.new(b"key", address.encode(), hashlib.sha256).hexdigest()


def test_newest_order_keeps_its_items_although_it_arrives_first(project, warehouse):
    project.write_config((EXAMPLE / "snowchute.toml").read_text())
    project.env["HASH_KEY"] = "key"
    host = project.start_function()
    for path in [EXAMPLE / "later/2024-03-22.json", EXAMPLE / "landing/orders/2024-03-21.json"]:
        project.landing.put_object(f"orders/{path.name}", path.read_bytes())
        assert host.send_object_event(project.landing, f"orders/{path.name}")
    assert query_rows(project, "id, customer_email, customer_country", "orders") == [
        (1001, hash_email("first@example.com"), "DE"),
        (1002, hash_email("second@example.com"), "FR"),
    ]
    assert query_rows(project, "parent_id, _index, sku, quantity, price", "order_items") == [
        (1001, 0, "MUG-01", 3, Decimal("8.5")),
        (1002, 0, "POT-03", 1, 31),
    ]
    stored_rows = [
        project.query_rows(f"SELECT * FROM {name}") for name in ("orders", "order_items")
    ]
    assert "@example.com" not in str(stored_rows)

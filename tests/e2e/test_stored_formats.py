"""The stored formats are stable. A change to these assertions needs a new format version."""

import json

from support.load_helpers import (
    configure_pipeline,
    list_receipts,
    put_landing_file,
    query_ledger,
    query_rows,
)

HASH_OF_A_CSV = "2aa99ac4979510c68c5f21f1af5d0b8b"


def test_receipt_and_ledger_have_the_current_format(project):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "Order ID\n1\n")
    project.run_cli("run")
    [receipt] = list_receipts(project, "loaded")
    assert receipt.startswith("receipts/v1/t-")
    assert receipt.split("/")[3] == HASH_OF_A_CSV
    [entry] = query_ledger(project)
    assert json.loads(project.work.get_object(receipt)) == {
        "source": "a.csv",
        "load_id": entry["load_id"],
        "read": 1,
        "rejected": 0,
        "superseded": 0,
    }
    [lock] = project.query_rows("SELECT * FROM _snowchute_t WHERE kind = 'lock'")
    key = {"origin": "record", "text": "Order ID"}
    assert lock["format_version"] == 2
    assert json.loads(lock["schema_json"]) == {
        "delivery": "transaction",
        "columns": [
            {"name": "order_id", "key": key, "type": "integer", "inferred": True, "profile": {}}
        ],
        "metadata": ["_source", "_source_row", "_source_time", "_load_id", "_loaded_at"],
        "write_settings": {"mode": "append", "key": []},
    }


def test_ledger_of_a_later_version_is_not_modified(project):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "id\n1\n")
    project.run_cli("run")
    project.run_cli("query", "UPDATE _snowchute_t SET format_version = 3 WHERE kind = 'lock'")
    put_landing_file(project, "b.csv", "id\n2\n")
    assert "from a later snowchute" in project.run_cli("run", status=1).stderr
    assert query_rows(project, "id") == [(1,)]

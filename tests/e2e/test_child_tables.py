"""`child_tables` in each write mode, with late files, `reload`, `unload` and `reconcile`."""

import json
from decimal import Decimal

import pytest

from support.api_server import format_slot
from support.load_helpers import (
    configure_pipeline,
    put_landing_file,
    query_column_names,
    query_rows,
)

ITEMS = 'child_tables.items = "line_items"\n'
MERGE = ITEMS + 'mode = "merge"\nkey = ["id"]\n'
DELETES = 'order_by = "seq"\ndelete_when = { column = "op", equals = "D" }\n'


def configure_orders(project, options):
    configure_pipeline(project, options, files="*.jsonl")


def build_order(order_id, skus, **fields):
    """Returns an order that has a line item for each character of `skus`."""
    return {"id": order_id, "line_items": [{"sku": sku} for sku in skus], **fields}


def put_orders(project, minute, *orders):
    text = "".join(json.dumps(order) + "\n" for order in orders)
    put_landing_file(project, f"{minute}.jsonl", text, minute)


def load_orders(project, minute, *orders, status=0):
    put_orders(project, minute, *orders)
    result = project.run_cli("run", status=status)
    return result.stdout + result.stderr


def query_items(project):
    """Returns the source's minute, the id and the concatenated skus of each row of the parent.

    Fails if a child row has no parent, or the wrong `parent_id` or `_index`.
    """
    rows = project.query_rows("""
        SELECT t._source, t._source_row, t.id, i.parent_id, i._index, i.sku
        FROM t FULL JOIN items AS i ON i._load_id = t._load_id AND i._source_row = t._source_row
        ORDER BY t.id, t._source, t._source_row, i._index""")
    parents = {}
    for row in rows:
        assert row["_source"] is not None, row
        key = (int(row["_source"].removesuffix(".jsonl")), row["id"], row["_source_row"])
        skus = parents.setdefault(key, "")
        if row["_index"] is not None:
            assert (row["parent_id"], row["_index"]) == (row["id"], len(skus))
            parents[key] += row["sku"]
    return [(minute, order_id, skus) for (minute, order_id, _), skus in parents.items()]


def test_children_follow_their_parent_through_merge_unload_and_reload(project, warehouse):
    configure_orders(project, MERGE + "max_rejected = 5")
    load_orders(project, 2, build_order(1, "xyz"), build_order(1, "ab"), build_order(2, "c"))
    assert query_items(project) == [(2, 1, "ab"), (2, 2, "c")]
    assert query_column_names(project) == {"id"}

    # The file of minute 1 is late. The parent without a key is rejected.
    put_orders(project, 1, build_order(1, "old"), build_order(3, "d"), build_order(None, "no"))
    load_orders(project, 3, build_order(2, ""), {"id": 3}, build_order(4, "e"))
    expected = [(2, 1, "ab"), (3, 2, ""), (3, 3, ""), (3, 4, "e")]
    assert query_items(project) == expected

    project.run_cli("unload", "2.jsonl")
    assert query_items(project) == expected[1:]
    project.run_cli("reload", "p")
    assert query_items(project) == [(1, 1, "old"), *expected[1:]]
    assert "p: ok" in project.run_cli("status").stdout


def test_children_follow_an_overwritten_file_by_event(project, warehouse):
    configure_orders(project, ITEMS + 'on_overwrite = "replace"')
    host = project.start_function()
    for minute, skus in [(1, "ab"), (2, "c"), (1, "d")]:
        put_orders(project, minute, build_order(7, skus), build_order(7, skus))
        assert all(host.send_object_event(project.landing, f"{minute}.jsonl") for _ in range(2))
    assert query_items(project) == [(1, 7, "d")] * 2 + [(2, 7, "c")] * 2


def test_children_follow_replace(project, warehouse):
    configure_orders(project, ITEMS + 'mode = "replace"\nallow_empty = true')
    load_orders(project, 1, build_order(1, "ab"))
    put_orders(project, 3, build_order(2, "c"))
    load_orders(project, 2, build_order(3, "d"))
    assert query_items(project) == [(3, 2, "c")]
    load_orders(project, 4)
    assert query_items(project) == []


@pytest.mark.parametrize(
    ("options", "deleted_rows"), [("", []), ("soft_delete = true", [(1, 1, "ab")])]
)
def test_children_follow_a_delete_that_arrives_first(project, warehouse, options, deleted_rows):
    configure_orders(project, MERGE + DELETES + options)
    load_orders(project, 2, {"id": 1, "seq": 2, "op": "D"}, build_order(2, "new", seq=2, op="U"))
    load_orders(project, 1, build_order(1, "ab", seq=1, op="I"), build_order(2, "c", seq=1, op="I"))
    assert query_items(project) == [*deleted_rows, (2, 2, "new")]
    project.run_cli("unload", "2.jsonl")
    assert query_items(project) == [(1, 1, "ab"), (1, 2, "c")]


def test_children_follow_a_snapshot(project):
    configure_orders(project, MERGE + "snapshot = true")
    load_orders(project, 1, build_order(1, "ab"), build_order(2, "c"))
    load_orders(project, 3, build_order(2, "d"))
    load_orders(project, 2, build_order(1, "e"), build_order(3, "f"))
    assert query_items(project) == [(3, 2, "d")]


def test_change_of_children_alone_is_a_new_version(project, warehouse):
    configure_orders(project, ITEMS + 'mode = "scd2"\nkey = ["id"]\nexclude = ["line_items.seen"]')
    first_items = [{"sku": "a", "qty": 1, "seen": 1}, {"sku": "b"}]
    same_items = [{"seen": 3, "qty": 1, "sku": "a"}, {"sku": "b", "qty": None}]
    put_orders(project, 1, {"id": 1, "line_items": first_items})
    load_orders(project, 3, {"id": 1, "line_items": same_items})
    assert query_items(project) == [(1, 1, "ab")]
    load_orders(project, 2, {"id": 1, "line_items": first_items[::-1]})
    assert query_items(project) == [(1, 1, "ab"), (2, 1, "ba"), (3, 1, "ab")]
    project.run_cli("unload", "1.jsonl", "2.jsonl")
    assert query_items(project) == [(3, 1, "ab")]


def test_refetched_record_is_new_only_if_its_children_differ(project, api):
    project.write_config(f"""
        [pipelines.p]
        fetch.url = "{api.url}/orders?since={{cursor}}"
        fetch.incremental = {{ field = "updated", start = "2024-01-01" }}
        schedule = "0 0 * * *"
        table = "t"
        {ITEMS}""")
    fetcher = project.start_function(function="scheduled-fetch")
    loader = project.start_function()
    for day_number, skus in enumerate(["a", "a", "b"], 1):
        api.handler = lambda _, skus=skus: [build_order(1, skus, updated="2024-02-01")]
        assert fetcher.send_timer_event("p", format_slot(day_number))
        assert loader.send_object_event(project.work, project.work.list_keys("manifests/")[-1])
    assert query_rows(project, "parent_id, sku", "items") == [(1, "a"), (1, "b")]


def test_child_schema_evolves_and_its_key_follows_the_parent(project, warehouse):
    configure_orders(project, MERGE)
    load_orders(project, 1, {"id": 1})
    assert query_rows(project, "parent_id, _index", "items") == []
    load_orders(project, 2, {"id": 2, "line_items": [{"qty": 1, "code": 1.5}]})
    output = load_orders(project, 3, {"id": 3, "line_items": [{"qty": 2.5, "code": 1, "new": 1}]})
    assert "in the child table items, the column qty widened" in output

    output = load_orders(project, 4, {"id": "A", "line_items": [{"code": "x"}]}, status=1)
    assert "column id: `A` does not fit" in output
    configure_orders(project, MERGE + 'columns.id = "text"')
    assert 'columns."line_items.code"' in project.run_cli("run", status=1).stderr
    configure_orders(project, MERGE + 'columns = { id = "text", "line_items.code" = "text" }')
    project.run_cli("run")
    assert query_rows(project, "parent_id, qty, code", "items") == [
        ("2", 1, "1.5"),
        ("3", Decimal("2.5"), "1"),
        ("A", None, "x"),
    ]


def test_refusal_by_a_child_changes_no_table(project):
    configure_orders(project, MERGE)
    load_orders(project, 1, build_order(1, "a"))
    configure_orders(project, MERGE + 'schema = "frozen"')
    output = load_orders(project, 2, {"id": 1, "line_items": [{"color": "red"}]}, status=1)
    assert "in the child table items, it has a new column, color" in output
    assert query_items(project) == [(1, 1, "a")]


def test_failed_insert_of_children_rolls_back_the_parent(project, snowflake):
    configure_orders(project, MERGE)
    load_orders(project, 1, build_order(1, "a"))
    snowflake.faults.deny_statement(r'INSERT INTO \S+"ITEMS"')
    put_orders(project, 2, build_order(1, "b"))
    assert project.run_cli("run", status=None).returncode != 0
    assert query_items(project) == [(1, 1, "a")]
    snowflake.faults.clear_rules()
    project.run_cli("run")
    assert query_items(project) == [(2, 1, "b")]


def test_dry_run_prints_the_statements_of_the_child_and_creates_nothing(project):
    configure_orders(project, MERGE)
    put_orders(project, 1, build_order(1, "a"))
    output = project.run_cli("run", "--dry-run").stdout
    assert 'CREATE TABLE IF NOT EXISTS "items" ("parent_id" INTEGER, "_index" INTEGER' in output
    assert output.index("BEGIN") < output.index('INSERT INTO "items"') < output.index("COMMIT")
    assert project.query_column("SELECT name FROM sqlite_schema WHERE name <> '_snowchute'") == []
    assert project.work.list_keys("") == []


def test_table_remembers_its_children(project):
    configure_orders(project, MERGE)
    put_orders(project, 1, build_order(1, "a"))
    load_orders(project, 2, build_order(2, "b"))
    configure_orders(project, 'mode = "merge"\nkey = ["id"]')
    put_orders(project, 3, build_order(1, "c"))
    assert "it has the child table items" in project.run_cli("run", status=None).stderr
    project.write_file("other.csv", "sku\nz\n")
    result = project.run_cli("load", "other.csv", "--table", "items", status=None)
    assert "items is a child table of t" in result.stderr
    project.run_cli("unload", "2.jsonl")
    assert query_items(project) == [(1, 1, "a")]

    project.run_cli("reload", "p", "--change-mode")
    project.run_cli("query", "DROP TABLE items")
    project.run_cli("run")
    assert query_rows(project, "line_items") == [([{"sku": "c"}],)]


def test_loaded_table_does_not_become_a_child(project):
    project.write_file("other.csv", "sku\nz\n")
    project.write_config("")
    project.run_cli("load", "other.csv", "--table", "items")
    configure_orders(project, MERGE)
    put_orders(project, 1, build_order(1, "a"))
    assert "choose another name" in project.run_cli("run", status=None).stderr
    configure_orders(project, MERGE.replace("items =", "t_items ="))
    project.run_cli("run")
    assert query_rows(project, "sku", "items") == [("z",)]
    assert query_rows(project, "sku", "t_items") == [("a",)]


@pytest.mark.parametrize(
    "statements",
    [
        ["DROP TABLE items"],
        ["DELETE FROM items"],
        ["DROP TABLE t"],
        ["DELETE FROM t"],
        ["DROP TABLE t", "DROP TABLE items"],
        ["DROP TABLE _snowchute_t", "DROP TABLE _snowchute_items"],
    ],
    ids=", ".join,
)
def test_reconcile_restores_both_tables(project, statements):
    configure_orders(project, ITEMS)
    load_orders(project, 1, {"id": 1, "line_items": [{"sku": "a", "qty": 1}]})
    for statement in statements:
        project.run_cli("query", statement)
    project.run_cli("reconcile")
    load_orders(project, 2, {"id": 2, "line_items": [{"sku": "b", "qty": 1.5}]})
    assert query_items(project) == [(1, 1, "a"), (2, 2, "b")]


def test_history_keeps_its_children_through_a_change_of_mode_and_a_dropped_child(
    project, warehouse
):
    configure_orders(project, MERGE)
    put_orders(project, 1, build_order(1, "ab"), build_order(2, "c"))
    load_orders(project, 2, build_order(1, "d"))
    configure_orders(project, MERGE.replace("merge", "scd2"))
    project.run_cli("reload", "p", "--change-mode")
    expected = [(1, 1, "ab"), (2, 1, "d"), (1, 2, "c")]
    assert query_items(project) == expected

    project.landing.delete_object("1.jsonl")
    project.run_cli("query", "DROP TABLE items")
    assert "the child table" in project.run_cli("reconcile").stdout
    assert query_items(project) == expected


def test_empty_response_deletes_the_children_of_its_key(project, api):
    project.write_config(f"""
        [pipelines.p]
        fetch.url = "{api.url}/shops/{{shop}}"
        fetch.for_each.shop = ["north"]
        schedule = "0 0 * * *"
        table = "t"
        mode = "replace"
        key = ["shop"]
        allow_empty = true
        {ITEMS}""")
    fetcher = project.start_function(function="scheduled-fetch")
    loader = project.start_function()
    days = [([build_order(1, "a")], [("north", 1, "a")]), ([], [])]
    for day_number, (orders, expected) in enumerate(days, 1):
        api.handler = lambda _, orders=orders: orders
        assert fetcher.send_timer_event("p", format_slot(day_number))
        assert loader.send_object_event(project.work, project.work.list_keys("manifests/")[-1])
        assert query_rows(project, "parent_shop, parent_id, sku", "items") == expected


def test_load_command_has_children_with_the_key_of_an_append(project):
    project.write_config("")
    project.write_file("a.json", json.dumps({"no": True, "line_items": [{"sku": "a"}] * 2}))
    options = ["--table", "t", "--key", "no", "-o", "child_tables.items=line_items"]
    assert "records" not in project.run_cli("load", "a.json", *options).stdout
    assert query_rows(project, "parent_no, _index", "items") == [(True, 0), (True, 1)]
    project.run_cli("unload", "a.json", "--table", "t")
    assert query_rows(project, "sku", "items") == []


def test_routed_tables_have_their_own_children(project):
    project.write_config("""
        [pipelines.p]
        files = "{shop}/*.jsonl"
        table = "{shop}"
        child_tables."{shop}_items" = "line_items"
    """)
    for shop, sku in [("north", "a"), ("south", "b")]:
        put_landing_file(project, f"{shop}/1.jsonl", json.dumps(build_order(1, sku)))
    project.run_cli("run")
    assert query_rows(project, "sku", "north_items") == [("a",)]
    assert query_rows(project, "sku", "south_items") == [("b",)]


def test_flattened_name_is_refused_as_the_path_of_a_child_table(project):
    configure_orders(project, 'flatten = 1\nchild_tables.items = "cart_items"\n')
    put_orders(project, 0, {"id": 1, "cart": {"items": [{"sku": "A"}]}})
    assert "did you mean `cart.items`?" in project.run_cli("run", status=1).stderr

"""Logs never quote row data, and an unselected column's values are stored nowhere."""

import pytest

from support.load_helpers import configure_pipeline, put_landing_file
from support.snowflake.errors import SqlError

SECRET = "219-09-9999"


@pytest.mark.parametrize(
    ("key", "text", "options"),
    [
        ("a.csv", f"id,amount\n1,{SECRET}\n", 'columns.amount = "integer"'),
        ("a.csv", f"id,amount\n1,5\n2,6,{SECRET}\n", ""),
        ("a.csv", f"id,amount\n1,5\n2,6\n3,7\n4,8\n5,{SECRET}\n", ""),
        ("a.csv", f"Report for {SECRET}\nid,amount,tax\n1,5,1\n2,6,1\n", ""),
        ("a.json", f'[{{"id": 1}} {SECRET}]', ""),
        ("a.jsonl", f'{{"id": 1}}\n{{"id": x{SECRET}}}\n', ""),
    ],
)
def test_function_logs_do_not_quote_row_data(project, key, text, options):
    configure_pipeline(project, options, files="*")
    put_landing_file(project, key, text)
    host = project.start_function()
    assert host.send_object_event(project.landing, key)
    host.process.terminate_group()
    assert "[redacted]" in host.process.output
    assert SECRET not in host.process.output
    assert SECRET in project.run_cli("status", status=None).stdout


@pytest.mark.usefixtures("warehouse")
@pytest.mark.parametrize("max_rejected", [0, 5])
def test_unselected_values_are_stored_nowhere(project, warehouse, max_rejected):
    options = f'select = ["id", "amount"]\ncolumns.amount = "integer"\n{max_rejected = }'
    configure_pipeline(project, options, files="*")
    put_landing_file(
        project, "a.csv", f"id,ssn,amount\n1,{SECRET},5\n2,{SECRET},oops\n3,{SECRET}\n"
    )
    put_landing_file(
        project, "b.csv", f"Export of {SECRET}\nid,ssn,amount\n4,{SECRET},5\n5,{SECRET},5\n"
    )
    put_landing_file(
        project, "c.jsonl", f'{{"id":6,"ssn":"{SECRET}","amount":"x"}}\n{{"ssn":x{SECRET}}}\n'
    )
    put_landing_file(project, "d.json", f'[{{"id": 1}} {SECRET}]')
    result = project.run_cli("run", status=1)
    rejects = project.run_cli("rejects", status=1).stdout
    assert '{"id":"2","amount":"oops"}' in rejects
    outputs = [result.stdout, result.stderr, rejects]
    outputs += [project.work.get_object(key).decode() for key in project.work.list_keys("re")]
    if max_rejected:
        rejected_rows = project.query_rows("SELECT * FROM t_rejects")
        assert len(rejected_rows) == 4
        outputs.append(str(rejected_rows))
    assert SECRET not in "".join(outputs)


def test_function_logs_do_not_quote_the_values_in_a_warehouse_error(project, snowflake):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "id\n1\n")
    error = SqlError("100038", "22018", f"Numeric value '{SECRET}' is not recognized")
    snowflake.faults.fail_statement("COPY INTO", error, float("inf"))
    host = project.start_function()
    host.send_object_event(project.landing, "a.csv")
    host.process.terminate_group()
    assert "[redacted] is not recognized" in host.process.output
    assert SECRET not in host.process.output
    assert SECRET in project.run_cli("status", status=1).stdout

"""What `snowchute query` prints: exact numbers, and strings that stay strings."""

import csv
import io
import json
import pty
import subprocess
from decimal import Decimal

import pytest

from support.load_helpers import configure_pipeline, put_landing_file
from support.process import get_binary_path

FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", " =1"]
CONTROLS = "\x1b[2J\x9b2J\u202eabc\u2066"


def load_strings(project, strings):
    configure_pipeline(project, files="*.json")
    put_landing_file(project, "a.json", json.dumps([{"n": -5, "s": string} for string in strings]))
    project.run_cli("run")


def query_on_terminal(project, *arguments):
    controller, terminal = pty.openpty()
    with open(controller, "rb", buffering=0) as screen, open(terminal, "wb") as stdout:
        command = [get_binary_path("snowchute"), "query", *arguments]
        subprocess.run(command, cwd=project.path, env=project.env, stdout=stdout, check=True)
        return screen.read(4096).decode()


@pytest.mark.usefixtures("warehouse")
def test_csv_escapes_formulas_unless_raw(project):
    load_strings(project, FORMULAS)
    query = ["query", 'SELECT n, s AS "=s" FROM t ORDER BY _source_row', "--format=csv"]
    for flags, prefix in [([], "'"), (["--raw"], "")]:
        header, *records = csv.reader(io.StringIO(project.run_cli(*query, *flags).stdout))
        assert header[1].lower() == f"{prefix}=s"
        assert records == [["-5", prefix + formula] for formula in FORMULAS]
    project.run_cli("query", "SELECT 1", "--raw", status=2)


@pytest.mark.parametrize("output_format", ["table", "csv", "json"])
def test_no_control_character_reaches_a_terminal(project, output_format):
    load_strings(project, [CONTROLS])
    output = query_on_terminal(project, "SELECT s FROM t", "--format", output_format)
    assert "abc" in output
    assert not set(output) & set("\x1b\x9b\u202e\u2066")
    assert project.query_column("SELECT s FROM t") == [CONTROLS]


def test_messages_escape_control_characters(project):
    configure_pipeline(project, 'columns.id = "integer"')
    put_landing_file(project, "a\u202e.csv", f"id\nx{CONTROLS}\n")
    for command in [["run"], ["status"], ["status", "--json"], ["rejects"], ["rejects", "--json"]]:
        result = project.run_cli(*command, status=1)
        assert (result.stdout + result.stderr).isascii()


def test_sums_of_decimals_are_exact(project, warehouse):
    amounts = {
        "a": ["0.10", "0.20", "38055.79"],
        "b": ["99999999999999.99", "99999999999999.99", "0.03"],
        "c": ["12345678901234567890.12", "0.01"],
        "d": ["19.99"],
    }
    configure_pipeline(project)
    lines = [f"{name},{amount}\n" for name, values in amounts.items() for amount in values]
    put_landing_file(project, "a.csv", "name,amount\n" + "".join(lines))
    project.run_cli("run")
    expected = sorted(sum(map(Decimal, values)) for values in amounts.values())
    assert project.query_column("SELECT sum(amount) FROM t GROUP BY name ORDER BY 1") == expected
    running_sum = "SELECT sum(amount) OVER (ORDER BY amount) FROM t WHERE name = 'a' ORDER BY 1"
    assert project.query_column(running_sum) == [
        Decimal("0.1"),
        Decimal("0.3"),
        Decimal("38056.09"),
    ]
    assert project.query_column("SELECT sum(amount * 3) FROM t WHERE name = 'd'") == [
        Decimal("59.97")
    ]
    assert project.query_column("SELECT sum(amount) FROM t WHERE name = 'e'") == [None]
    # The fake Snowflake averages in doubles.
    if warehouse == "sqlite":
        assert project.query_column(
            "SELECT avg(amount) FROM t WHERE amount < 1 AND name = 'a'"
        ) == [Decimal("0.15")]

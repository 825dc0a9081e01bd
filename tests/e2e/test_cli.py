"""General CLI behaviour: `init`, help, completions, pipes and terminals."""

import json
import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest

from support.process import get_binary_path


def list_commands(project):
    section = project.run_cli("--help").stdout.split("Commands:")[1].split("Options:")[0]
    return [name for name in re.findall(r"^  ([\w-]+)", section, re.MULTILINE) if name != "help"]


def test_init_run_and_query_show_rows(project):
    assert "snowchute run" in project.run_cli("init").stdout
    project.run_cli("run")
    assert project.query_column("SELECT postcode FROM orders ORDER BY order_id") == [
        "00513",
        "10005",
        "01067",
    ]
    schema = json.loads((project.path / "snowchute.schema.json").read_text())
    assert schema == json.loads(project.run_cli("schema").stdout)


def test_init_overwrites_nothing(project):
    project.write_file("new/landing/orders/2024-03.csv", "mine\n1\n")
    assert "cd new" in project.run_cli("init", "new").stdout
    assert (project.path / "new/landing/orders/2024-03.csv").read_text() == "mine\n1\n"
    config = project.write_file("new/snowchute.toml", "# mine")
    assert "already exists" in project.run_cli("init", "new", status=2).stderr
    assert config.read_text() == "# mine"


def test_commented_out_config_of_init_is_valid(project):
    project.run_cli("init")
    text = (project.path / "snowchute.toml").read_text()
    text = re.sub(r"^# (\[.*\]$|[\w.]+ = )", r"\1", text, flags=re.MULTILINE)
    assert "\n[snowflake]" in text
    project.write_file("snowchute.toml", text.replace('".snowchute/work"', '"gs://acme-work"'))
    assert "2 pipelines" in project.run_cli("check").stdout


def test_every_command_has_an_example(project):
    names = list_commands(project)
    assert {"init", "inspect", "dev", "status", "rejects"} <= set(names)
    for name in names:
        assert f"  snowchute {name}" in project.run_cli(name, "--help").stdout.split("Example")[1]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "powershell"])
def test_completions_include_commands_and_flags(project, shell):
    script = project.run_cli("completions", shell).stdout
    assert all(word in script for word in [*list_commands(project), "dry-run", "settle"])


@pytest.mark.parametrize(
    "line",
    [
        "--help",
        "run",
        "status",
        "status --json",
        "rejects --json",
        "inspect landing/orders/2024-03.csv",
        "schema",
        "completions bash",
        "query VALUES(1)",
    ],
)
def test_closed_output_pipe_is_not_an_error(project, line):
    project.run_cli("init")
    reader, writer = os.pipe()
    os.close(reader)
    command = [get_binary_path("snowchute"), *line.split()]
    result = subprocess.run(
        command, cwd=project.path, env=project.env, stdout=writer, stderr=writer
    )
    os.close(writer)
    assert result.returncode == 0


def test_only_a_terminal_gets_a_progress_bar(project):
    project.run_cli("init")
    piped = project.run_cli("run")
    assert (piped.stdout.splitlines()[0], piped.stderr) == ("loaded orders/2024-03.csv: 3 rows", "")
    for number in range(20):
        project.landing.put_object(f"orders/{number}.csv", f"order_id\n{number}\n")
    controller, terminal_fd = pty.openpty()
    env, output = project.env | {"TERM": "xterm"}, b""
    command = [get_binary_path("snowchute"), "run"]
    with subprocess.Popen(
        command, cwd=project.path, env=env, stdout=terminal_fd, stderr=terminal_fd
    ):
        os.close(terminal_fd)
        # On Linux, reading a closed pseudo-terminal raises an error instead of returning EOF.
        with suppress(OSError), open(controller, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                output += chunk
    assert re.search(rb"loading orders.* \d+/20", output)


def test_config_error_reports_its_line_and_suggests_a_key(project):
    project.write_file("snowchute.toml", '[pipelines.a]\nfiles = "*.csv"\ntabel = "a"\n')
    error = project.run_cli("status", status=2).stderr
    assert "line 3: unknown key `tabel`; did you mean `table`?" in error

"""Runs the code blocks of the documentation, according to their language.

- `toml` is validated as a config. A pipeline fragment must have known keys of the right types.

- `console` is run line by line. The documented output must appear in order, ignoring times. A line
that ends with `...` matches as a prefix. Commands with `--env` need an account and are not run.

- `sh` is run and must succeed, unless it needs an account or a build.

Each page gets one project, and each block starts in the project's directory. That directory is
empty for the README and the tutorial. For the other pages in docs/, it contains the project of
`snowchute init` after one `snowchute run`.
"""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support.process import ROOT, get_binary_path

PAGES = [
    *(ROOT / name for name in ("README.md", "CONTRIBUTING.md", "examples/README.md")),
    *sorted(ROOT.glob("docs/*.md")),
]
NON_LOCAL_COMMAND = re.compile(
    r"^(make|cargo|git|export|terraform|gcloud|az|aws|curl|\S*python\S*|\.venv\S+) "
    r"|--env |--connection |https://",
    re.MULTILINE,
)


def find_code_blocks(page, *languages):
    matches = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in matches if language in languages]


def parametrize_pages(*languages):
    pages = [page for page in PAGES if find_code_blocks(page, *languages)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def test_generated_schema_and_reference_are_up_to_date(project):
    hint = "the config's types have changed: run `make docs`"
    assert (ROOT / "docs/snowchute.schema.json").read_text() == project.run_cli("schema").stdout, (
        hint
    )
    render_page = runpy.run_path(str(ROOT / "docs/config_reference.py"))["render_page"]
    assert (ROOT / "docs/config.md").read_text() == render_page(), hint


def test_each_dependency_is_documented():
    crates = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["dependencies"]
    page = (ROOT / "docs/dependencies.md").read_text()
    assert [n for n, crate in crates.items() if "path" not in crate and f"`{n}`" not in page] == []


def test_each_log_event_is_documented():
    sources = [path.read_text() for path in ROOT.glob("shared/*/src/**/*.rs")]
    events = {event for text in sources for event in re.findall(r'\bevent = "(\w+)"', text)}
    page = (ROOT / "docs/functions.md").read_text()
    assert "load_refused" in events
    assert {event for event in events if f"| `{event}` |" not in page} == set()


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_relative_links_resolve():
    other_pages = [ROOT / name for name in ("CHANGELOG.md", "tests/README.md", "fuzz/README.md")]
    broken_links = []
    for page in PAGES + other_pages:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken_links.append((page.name, path, anchor))
    assert broken_links == []


@parametrize_pages("toml")
def test_configs_are_valid(project, page):
    for _, text in find_code_blocks(page, "toml"):
        tables = tomllib.loads(text)
        if set(tables) <= {"storage", "snowflake", "sweep", "pipelines", "connections", "env"}:
            needs_bucket = "snowflake" in tables and "storage" not in tables
            project.write_file(
                "snowchute.toml", 'storage.work = "gs://work"\n' * needs_bucket + text
            )
            project.run_cli("check")
            continue
        errors = []
        for table in ("pipelines.example", "pipelines.example.fetch"):
            project.write_file("snowchute.toml", f"[{table}]\n{text}")
            errors.append(project.run_cli("check", status=None).stderr)
        # Cross-field validation runs last, and only its errors start with a config path.
        assert any(re.search(r"^$|line \d+: pipelines\.\S+: ", error[:-1]) for error in errors), (
            text
        )


def run_shell(project, script, directory):
    search_path = [
        get_binary_path("snowchute").parent,
        Path(sys.executable).parent,
        project.env["PATH"],
    ]
    env = project.env | {"PATH": ":".join(map(str, search_path))}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(["bash", "-ec", script], cwd=directory, env=env, text=True, **streams)


def mask_times(text):
    return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d UTC|\b\d+[sm] (ago|old)", "TIME", text)


def run_console_block(project, text):
    directory = project.path
    for entry in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
        command, *expected_lines = mask_times(entry).splitlines()
        if command.startswith("cd "):
            directory /= command[3:]
            continue
        if "--env " in command:
            continue
        result = run_shell(project, command, directory)
        # A command may fail only if the page shows its output.
        assert result.returncode in ((0, 1) if expected_lines else (0,)), (
            f"{command}\n{result.stdout}"
        )
        lines = iter(mask_times(result.stdout).splitlines())
        for line in expected_lines:
            pattern = re.escape(line.removesuffix("...")) + ".*" * line.endswith("...")
            matches = any(re.fullmatch(pattern, actual) for actual in lines)
            assert matches, f"`{command}` did not print `{line}`:\n{result.stdout}"


@parametrize_pages("sh", "console")
def test_documented_commands_succeed(project, page):
    if page.parent == ROOT / "examples":
        ignored_files = shutil.ignore_patterns(".snowchute", "unzipped", "*.zip")
        shutil.copytree(page.parent, project.path, ignore=ignored_files, dirs_exist_ok=True)
    elif page.parent == ROOT / "docs" and page.name != "tutorial.md":
        project.run_cli("init")
        project.run_cli("run")
        project.write_file("orders.csv", project.landing.get_object("orders/2024-03.csv"))
    for language, text in find_code_blocks(page, "sh", "console"):
        if language == "console":
            run_console_block(project, text)
        elif not NON_LOCAL_COMMAND.search(text):
            result = run_shell(project, text, project.path)
            assert result.returncode == 0, f"{text}\n{result.stdout}"
    assert find_unknown_flags_and_targets(project, page) == []


def find_unknown_flags_and_targets(project, page):
    """Returns the flags and `make` targets that `page` mentions but that do not exist."""
    text, unknown = page.read_text(), []
    command_pattern = r"(?:`|^\$ )snowchute ([a-z][a-z-]*)([^`\n]*)"
    for name, arguments in re.findall(command_pattern, text, re.MULTILINE):
        usage = project.run_cli(name, "--help").stdout
        unknown += [flag for flag in re.findall(r" (--[a-z-]+)", arguments) if flag not in usage]
    rules = "".join((ROOT / name).read_text() for name in ("Makefile", "infra/deploy.mk"))
    targets = " ".join(re.findall(r"^\.PHONY:(.*)", rules, re.MULTILINE)).split()
    mentioned_targets = re.findall(r"(?:`|^)make ([a-z-]+)", text, re.MULTILINE)
    return unknown + [target for target in mentioned_targets if target not in targets]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if not find_code_blocks(page, "sh", "console")],
    ids=lambda p: p.name,
)
def test_commands_in_prose_exist(project, page):
    assert find_unknown_flags_and_targets(project, page) == []


def test_documented_function_request_loads_a_file(project):
    """Sends the request to a function on a free port, as the documented port may be in use."""
    (_, text), *_ = find_code_blocks(ROOT / "docs/functions.md", "sh")
    words = shlex.split(text.replace("\\\n", ""))
    header, value = words[words.index("-H") + 1].split(": ")
    event = json.loads(words[words.index("-d") + 1])
    project.write_config('[pipelines.orders]\nfiles = "**/*.csv"\ntable = "orders"')
    project.landing.put_object(event["name"], "id\n1\n")
    project.start_function().send_payload(event, headers={header: value})
    assert project.query_column("SELECT id FROM orders") == [1]

"""Which objects a `files` or `members` pattern matches."""

import io
import zipfile

import pytest

from support.load_helpers import configure_pipeline, put_landing_file, query_rows

HIDDEN_KEYS = [
    ".a.csv.Xy12Zq",
    ".DS_Store",
    ".part-0.csv.crc",
    ".spark-staging-1/part-0.csv",
    "_temporary/0/part-0.csv",
    "_delta_log/0.json",
    "_SUCCESS",
    "_committed_12",
    "b.csv.filepart",
    "b.csv._COPYING_",
    "~$b.csv",
    "Thumbs.db",
]


@pytest.mark.parametrize("trigger", ["event", "run", "load"])
def test_wildcards_skip_hidden_and_temporary_files(project, trigger):
    configure_pipeline(project, files="orders/**")
    contents = dict.fromkeys(HIDDEN_KEYS, "id\n9\n") | {"a.csv": "id\n1\n", "_b.csv": "id\n2\n"}
    for key, text in contents.items():
        put_landing_file(project, f"orders/{key}", text)
    if trigger == "event":
        host = project.start_function()
        assert all(host.send_object_event(project.landing, f"orders/{key}") for key in contents)
    elif trigger == "run":
        project.run_cli("run")
    else:
        project.run_cli("load", "landing/orders", "--table", "t")
    assert query_rows(project, "id") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("pattern", "key"),
    [(".*.csv", ".a.csv"), ("_temporary/**", "_temporary/0/a.csv"), ("**/*.tmp", "x/a.tmp")],
)
def test_pattern_with_a_literal_hidden_name_matches_it(project, pattern, key):
    configure_pipeline(project, files=pattern)
    put_landing_file(project, key, "id\n1\n")
    put_landing_file(project, "_temporary/.b.csv", "id\n9\n")
    project.run_cli("run")
    assert query_rows(project, "id") == [(1,)]


@pytest.mark.parametrize("options", [{}, {"members": "*.csv"}])
def test_hidden_archive_members_are_skipped(converter, options):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in ["out/_temporary/0/part-0.csv", "out/.part-0.csv", "out/part-0.csv"]:
            archive.writestr(name, "id\n1\n")
    assert converter.convert_file("a.zip", buffer.getvalue(), **options).get_column("id") == [1]


def test_character_classes_match_one_character(project):
    configure_pipeline(project, files="part-[0-9][!x].csv")
    for index, key in enumerate(["part-0a.csv", "part-1x.csv", "part-aa.csv", "part-77.csv"]):
        put_landing_file(project, key, f"id\n{index}\n")
    project.run_cli("run")
    assert query_rows(project, "id") == [(0,), (3,)]
    configure_pipeline(project, files="part-[0-9.csv")
    assert "no closing `]`" in project.run_cli("check", status=2).stderr


@pytest.mark.parametrize(
    ("other_pattern", "expected_status"),
    [("[n-z]*.csv", 0), ("[k-z]*.csv", 2), (".*.csv", 0), ("*.tmp", 0), ("*.csv", 2)],
)
def test_overlap_check_agrees_with_matching(project, other_pattern, expected_status):
    other_pipeline = f'[pipelines.other]\nfiles = "{other_pattern}"\ntable = "t"'
    configure_pipeline(project, other_pipeline, files="[!n-z]*")
    project.run_cli("check", status=expected_status)

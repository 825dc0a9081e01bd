"""The embedded warehouse refuses the sources that Snowpipe delivery refuses, in the same words."""

import shutil

import pytest

from support.load_helpers import configure_pipeline, put_landing_file, query_rows

# Each step is the pipeline's further options, a file's name and its content.
STEPS = [
    ("", "a.csv", "id,note,empty\n1,7,\n"),
    ("", "wider.csv", "id,note\n2.5,7\n"),
    ("", "text.csv", "id,note\n2,seven\n"),
    ("", "first_value.csv", "id,empty\n3,2024-03-21\n"),
    ("", "a.csv", "id,note,empty\n1,7,\n4,8,\n"),
    ('columns.id = "decimal(38,0)"\ncolumns.note = "text"', "retyped.csv", "id,note\n5,x\n"),
    ('columns.id = "decimal(38,0)"', "same_type.csv", "id\n5\n"),
    ("", "unterminated.csv", "id\n6"),
    ("", "unterminated.csv", "id\n66\n"),
]


def run_steps(project):
    """Returns the refusals of a dry run and of a load for each step, and the table's ids."""
    refusals = []
    for minute, (options, name, text) in enumerate(STEPS):
        configure_pipeline(project, f'delivery = "snowpipe"\n{options}', files=name)
        put_landing_file(project, name, text, minute)
        for flags in (["--dry-run"], []) if name == "wider.csv" else ([],):
            refusals.append(project.run_cli("run", *flags, status=None).stderr)
    return refusals, query_rows(project, "id")


@pytest.mark.slow
def test_embedded_warehouse_refuses_what_snowpipe_refuses(project, unused_snowflake):
    embedded_refusals, embedded_rows = run_steps(project)
    shutil.rmtree(project.path / "landing")
    project.use_snowflake(unused_snowflake)
    refusals, rows = run_steps(project)

    assert (embedded_refusals, embedded_rows) == (refusals, rows)
    assert [index for index, text in enumerate(refusals) if not text] == [0, 4, 7, 8]
    assert rows == [(1,), (3,), (5,), (6,)]

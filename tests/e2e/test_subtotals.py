"""Subtotal rows between the data rows of CSV files and sheets."""

import pytest

from support.workbooks import build_csv_and_xlsx

GROUPED_ROWS = ["North,a,5\nNorth,b,6\n", "South,c,1\nSouth,d,2\n"]


@pytest.mark.parametrize(
    "layout",
    [
        "{}Subtotal,,11\n{}Subtotal,,3",
        "{}North Total,,11\n{}South Total,,3\nGrand Total,,14",
        "{}North,Subtotal,11\n{}South,Subtotal,3\nTotal,,14\nTotal_Rows,4,",
        "{}Total,,11\n\n{}Total,,3\nTotal,,14",
    ],
)
def test_subtotals_that_match_their_groups_are_skipped(converter, layout):
    text = "region,item,n\n" + layout.format(*GROUPED_ROWS)
    for name, data in build_csv_and_xlsx(text):
        assert converter.convert_file(name, data).get_column("n") == [5, 6, 1, 2]
        conversion = converter.convert_file(name, data, skip_footer=0)
        assert len(conversion.rows) == text.replace("\n\n", "\n").count("\n")


def test_subtotals_are_skipped_throughout_a_long_file(converter):
    group = "7,a long name,5\n" * 1_000 + "Subtotal,,5000\n"
    conversion = converter.convert_file("a.csv", f"id,item,n\n{group * 60}Total,,300000\n")
    assert conversion.get_column("id") == [7] * 60_000


def test_subtotals_are_skipped_in_a_later_file(project):
    project.write_config('[pipelines.t]\nfiles = "*.csv"\ntable = "t"')
    project.landing.put_object("1.csv", "id,item,n\n7,a,5\n")
    project.run_cli("run")
    group = "7,a long name,5\n" * 50 + "Subtotal,,250\n"
    project.landing.put_object("2.csv", f"id,item,n\n{group * 1_200}")
    project.run_cli("run")
    assert project.query_column("SELECT sum(n) FROM t") == [5 * 60_001]


def test_subtotal_that_does_not_match_its_group_is_refused(converter):
    text = "region,item,n\n" + "{}Subtotal,,12\n{}Subtotal,,3".format(*GROUPED_ROWS)
    assert "line 4: this row is labelled as a subtotal" in converter.convert_refused_file(
        "a.csv", text
    )


@pytest.mark.parametrize(
    "first_rows",
    [
        "Shell,UK,0,0\nBP,UK,0,0\nTotal,,0,0",
        "Shell,UK,5,1\nBP,UK,6,0\nTotal Energies,,7,1",
        "Shell,UK,5,1\nTotal,,5,1",
        "Subtotal,UK,5,1",
    ],
)
def test_row_that_only_resembles_a_subtotal_is_data(converter, first_rows):
    text = f"firm,country,sales,rank\n{first_rows}" + "\nEni,IT,9,2" * 10
    for name, data in build_csv_and_xlsx(text):
        assert len(converter.convert_file(name, data).rows) == text.count("\n")

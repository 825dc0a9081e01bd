"""Delimiters, quotes, headers, titles and footers, through the real binary."""

import json
import tomllib
from decimal import Decimal

import pytest

from support.workbooks import build_csv_and_xlsx


def list_rows(conversion):
    return [conversion.table.column_names, *(list(row.values()) for row in conversion.rows)]


def get_suggested_options(project, source, status=1):
    """Returns the options in the config that `inspect` suggests for `source`."""
    config = tomllib.loads(
        project.run_cli("inspect", source, status=status).stdout.rsplit("\n\n", 1)[1]
    )
    options = next(iter(config["pipelines"].values())) if "pipelines" in config else config
    return {key: value for key, value in options.items() if key not in ("files", "table")}


AMOUNTS = [["id", "amount"], [1, 5], [2, 6]]
SALES = [["firm", "sales"], ["Shell", 5], ["BP", 6]]
PEOPLE = [["id", "name"], [1, "Ann"]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "part;net;gross\nA;1,50;1,79;\nB;4,00;4,76;\n",
            [
                ["part", "net", "gross"],
                ["A", Decimal("1.5"), Decimal("1.79")],
                ["B", 4, Decimal("4.76")],
            ],
        ),
        ("Name, first;Age\nLee, Ann;30\n", [["name_first", "age"], ["Lee, Ann", 30]]),
        ("tags\nred;blue\ngreen;pink\n", [["tags"], ["red;blue"], ["green;pink"]]),
        ("id||name\n1||Ann\n", PEOPLE),
        ("'id','name'\n1,'Ann'\n", PEOPLE),
        ("# exported, today\nid,name\n1,Ann\n", PEOPLE),
        ('"x","y"\n"a",5,6\n', [["column_1", "x", "y"], ["a", 5, 6]]),
        ('id,a,b\n1,pipe 12",tube 5"\n', [["id", "a", "b"], [1, 'pipe 12"', 'tube 5"']]),
        ('id,to\n1,"1 Main St\nRome, Italy"\n', [["id", "to"], [1, "1 Main St\nRome, Italy"]]),
        ("id,amount\n1,5\n\ufeffid,amount\n2,6\n", AMOUNTS),
        ('"id","amount"\n1,5\n\ufeff"id","amount"\n2,6\n', AMOUNTS),
        ("id\tamount\n1\t5\n2\t6\n\n(2 rows affected)\n", AMOUNTS),
        ("word\nword\nother\n", [["word"], ["word"], ["other"]]),
    ],
)
def test_delimited_text_loads_without_options(converter, text, expected):
    assert list_rows(converter.convert_file("a.csv", text)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Staff list,\nname,email\nAnn,a@example.com",
            [["name", "email"], ["Ann", "a@example.com"]],
        ),
        (",,Stock report,\na,b,c,d\nw,x,y,z", [[*"abcd"], [*"wxyz"]]),
        ("Report date,2024-01-31\nid,amount\n1,5\n2,6", AMOUNTS),
        (
            "Account,12\nFrom,2024-01-01\nTo,2024-02-01\n\nid,n,x\n1,5,6",
            [["id", "n", "x"], [1, 5, 6]],
        ),
        ("name,score\nAnn,absent\nBob,5", [["name", "score"], ["Ann", "absent"], ["Bob", "5"]]),
        ("id,amount\n1,5\nid,amount\n2,6", AMOUNTS),
        ("Daily sales,\nid,amount\n1,5\n\nDaily sales,\nID,Amount\n2,6", AMOUNTS),
        ("id,amount\n1,5\n2,6\nTotal,11", AMOUNTS),
        ("id,amount\n1,5\n2,6\nUkupno,11", AMOUNTS),
        ("id,amount\n1,5\n2,6\n,11", AMOUNTS),
        ("id,amount\n1,5\n2,6\nTotal,11\nTotal_Rows,2", AMOUNTS),
        ("firm,sales\nShell,5\nBP,6\nGesamt,11", SALES),
        ("id,firm,n\n1,a,5\n2,b,6\n,Total,11", [["id", "firm", "n"], [1, "a", 5], [2, "b", 6]]),
    ],
)
def test_titles_repeated_headers_and_proven_footers_are_skipped(converter, text, expected):
    for name, data in build_csv_and_xlsx(text):
        assert list_rows(converter.convert_file(name, data)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "firm,sales\nShell,5\nBP,6\nTotal,7",
        "firm,sales\nTotal,5\nBP,6\nTotal,7",
        "firm,sales\nShell,5\nBP,6\nEni,11",
        "id,firm,sales\n1,Shell,5\n2,BP,6\n3,Total,7",
        "id,firm\n1,Shell\n2,BP\n3,Total",
        "id,n,comment\n1,5,fine\n2,6,ok\n3,,total loss",
        "page,views\nhome,5\nabout,6\nend,",
        "id,amount\n1,5\n2,6\n3,11",
        "id,amount\n1,5\n2,6\n,7",
        "label,albums\nSun,5\nChess,6\nVirgin Records,2",
        "name,city,age\nAnn,Rome,5\nBob,Oslo,6\nCy,,",
        "year,sex,n\n2023,F,5\n2023,M,6\n2023,Total,11\n2024,F,1\n2024,M,2\n2024,Total,3",
    ],
)
def test_last_row_that_resembles_a_footer_is_data(converter, text):
    for name, data in build_csv_and_xlsx(text):
        assert len(converter.convert_file(name, data).rows) == text.count("\n")


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1001,Ann,2024-03-01", {"header": False}, 1),
        ("1,Ann,N/A\n2,Bob,5\n3,Eve,7", {"header": False}, 3),
        ("#DIV/0!\n#NAME?", {"header": False}, 2),
        ("00513,ann\n00514,bob", {"header": False}, 2),
        ("A-1001,ann\nA-1002,bob", {"header": False}, 2),
        ("ann@example.com,Ann\nbob@example.com,Bob", {"header": False}, 2),
        ("name,,\nann,,\nbob,x,y", {"skip_rows": 0}, 2),
        ("firm,rank\nShell,1\nBP,2\nTotal,3", {"skip_footer": 1}, 2),
        ("firm,n\na,5\nb,6\nregion,count\nnorth,4", {"skip_footer": 2}, 2),
        ("id,amount\n1,5\n2,6\nTotal,99", {"skip_footer": 1}, 2),
        ("id,amount\n1,5\n2,6\nTotal_Rows,3", {"skip_footer": 1}, 2),
        ("firm,n\na,5\nb,6\nTotal,11\n\nSource: the annual report,", {"skip_footer": 2}, 2),
        ("id,amount\n1,5\n2,6\n\nregion,sum\nnorth,11", {"skip_footer": 2}, 2),
        ("id,amount\n1,5\n2,6\nregion,staff\nnorth,4", {"skip_footer": 2}, 2),
    ],
)
def test_ambiguous_layout_is_refused_with_the_option_that_loads_it(
    converter, text, options, expected
):
    for name, data in build_csv_and_xlsx(text):
        assert f"`{next(iter(options))}" in converter.convert_refused_file(name, data)
        assert get_suggested_options(converter.project, name) == options
        assert len(converter.convert_file(name, data, **options).rows) == expected


@pytest.mark.parametrize(
    ("text", "options", "last_row"),
    [
        ('id\tt\tn\n1\t"Odd\t5\n2\tplain\t6\n3\tpipe 12"\t7\n', {"quote": ""}, [3, 'pipe 12"', 7]),
        ("id,name\n1,'Smith, John'\n", {"quote": "'"}, [1, "Smith, John"]),
        ("id,name\n1,Smith\\, John\n", {"escape": "\\"}, [1, "Smith, John"]),
        ('id~|~name\n1~|~Ann\n2~|~"a~|~b"\n', {"delimiter": "~|~"}, [2, "a~|~b"]),
        ("id::name\n1::a:b\n", {"delimiter": "::"}, [1, "a:b"]),
        ("id name\n1 Ann\n", {"delimiter": " "}, [1, "Ann"]),
        ("# from the till\nname\nAnn\n", {"comment": "#"}, ["Ann"]),
        ("id¦name\n1¦§\n", {"delimiter": "¦"}, [1, "§"]),
        ("a;b,c\nx;y,z\n", {"delimiter": ";"}, ["x", "y,z"]),
        ("id,name\n1,Ann\n# a note\n2,Bob\n", {"comment": "#"}, [2, "Bob"]),
        (
            "#Version: 1.0\n#Fields: host bytes\n10.0.0.1\t5\n10.0.0.2\t6\n",
            {"comment": "#", "header": False},
            ["10.0.0.2", 6],
        ),
    ],
)
def test_unusual_dialect_is_refused_with_the_options_that_load_it(
    converter, text, options, last_row
):
    assert f"`{next(iter(options))}" in converter.convert_refused_file("a.csv", text)
    assert get_suggested_options(converter.project, "a.csv") == options
    assert list_rows(converter.convert_file("a.csv", text, **options))[-1] == last_row


def test_explicit_options_override_inference(converter):
    assert (
        len(converter.convert_file("a.csv", "id,n\n1,5\n2,6\nTotal,11\n", skip_footer=0).rows) == 3
    )
    assert len(converter.convert_file("a.csv", 'id\tt\n1\t"a\n2\tb"\n', quote='"').rows) == 1
    text = '//,"open\r\nid||name\r\n1||a|b\r\n//\r\n2||"x\r\n//y"\r\n// end'
    conversion = converter.convert_file("a.csv", text, delimiter="||", comment="//")
    assert conversion.get_column("name") == ["a|b", "x\r\n//y"]


def test_shifted_cells_make_an_invalid_row(converter):
    text = 'id,price,name,note\n1,5,"A, B",x\n2,6"A, B",x\n'
    assert "line 3: a quote opens inside a field" in converter.convert_refused_file("a.csv", text)
    assert converter.convert_file("a.csv", text, max_rejected=1).get_column("id") == [1]


@pytest.mark.parametrize("rows", ["2,Lee, Ann,6\n", "2,6\n", "2\n3,Lee, Ann,6\n"])
def test_inspect_never_suggests_shifting_cells(project, rows):
    project.write_file("a.csv", f"id,name,n\n0,Al,4\n1,Bob,5\n{rows}4,Cy,7\n")
    assert get_suggested_options(project, "a.csv") == {"max_rejected": rows.count("\n")}


def test_skip_footer_does_not_drop_a_data_row(converter):
    for name, data in build_csv_and_xlsx("id,amount\n1,5\n2,6\n3,7"):
        assert "line 4: `skip_footer = 1` would drop" in converter.convert_refused_file(
            name, data, skip_footer=1
        )
    for footer in ("3,11", "Total,99", "Checked by Ann"):
        text = f"id,amount\n1,5\n2,6\n{footer}\n"
        assert list_rows(converter.convert_file("a.csv", text, skip_footer=1)) == AMOUNTS


@pytest.mark.parametrize(("total", "expected_count"), [(300_000, 60_000), (300_500, 60_001)])
def test_footer_sums_cover_every_row_of_a_long_file(converter, total, expected_count):
    text = "firm,sales\n" + "a long name,5\n" * 60_000 + f"Total,{total}\n"
    assert converter.convert_file("a.csv", text).table.num_rows == expected_count


def test_known_columns_resolve_an_ambiguous_header(project):
    project.write_config('[pipelines.t]\nfiles = "*.csv"\ntable = "t"')
    project.landing.put_object("1.csv", "fruit,colour\napple,red\n")
    project.run_cli("run")
    project.landing.put_object("2.csv", "harvest,north\nfruit,colour\npear,green\n")
    project.run_cli("run")
    assert project.query_column("SELECT fruit FROM t ORDER BY fruit") == ["apple", "pear"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("zip,n\n00513,2\n", {"columns": {"zip": "text"}}),
        ("zip,n\n10002,2\n10003,3\nTotal,6\n", {"skip_footer": 1}),
    ],
)
def test_inspect_keeps_valid_data_of_a_later_file(project, text, options):
    project.write_config('[pipelines.t]\nfiles = "*.csv"\ntable = "t"')
    project.landing.put_object("1.csv", "zip,n\n10001,1\n")
    project.run_cli("run")
    project.landing.put_object("2.csv", text)
    assert get_suggested_options(project, "2.csv") == options


def test_json_envelope_is_named_in_the_summary(converter):
    text = '{"status":"ok","page":{"data":[{"id":1},{"id":2}]}}'
    assert '`records = "page.data"`' in converter.convert_file("a.json", text).notes
    assert converter.convert_file("a.json", text, records="page.data").get_column("id") == [1, 2]


@pytest.mark.parametrize("key_count", [3_000, 12_000])
def test_object_keyed_by_ids_is_refused(converter, key_count):
    text = json.dumps({f"u{number}": {"n": number} for number in range(key_count)})
    assert "`entries" in converter.convert_refused_file("a.json", text)
    options = get_suggested_options(converter.project, "a.json")
    assert converter.convert_file("a.json", text, **options).table.num_rows == key_count


def test_first_json_array_is_a_header_only_with_evidence(converter):
    assert converter.convert_file("a.json", '[["town","pop"],["Rome",3]]').rows == [
        {"town": "Rome", "pop": 3}
    ]
    text = '[["Ann","Rome"],["Bob","Oslo"]]'
    assert "set `header`" in converter.convert_refused_file("a.json", text)
    assert len(converter.convert_file("a.json", text, header=False).rows) == 2


@pytest.mark.parametrize(
    "text",
    [
        "id,weight\n,kg\n1,5\n2,6",
        "id,weight\nno,[g]\n1,5\n2,6",
        "id,weight\ncode,net\n1,5\n2,6",
    ],
)
def test_second_header_row_is_refused_with_the_options_that_skip_it(converter, text):
    for name, data in build_csv_and_xlsx(text):
        assert "second header row" in converter.convert_refused_file(name, data)
        options = get_suggested_options(converter.project, name)
        assert options == {"header": ["id", "weight"], "skip_rows": 2}
        expected = [["id", "weight"], [1, 5], [2, 6]]
        assert list_rows(converter.convert_file(name, data, **options)) == expected
        assert len(converter.convert_file(name, data, header=True).rows) == 3


def test_first_data_row_with_one_repeated_word_is_not_a_second_header(converter):
    text = "name,math,art\nAnn,absent,absent\nBob,5,6\nCy,7,8"
    for name, data in build_csv_and_xlsx(text):
        assert converter.convert_file(name, data).get_column("name") == ["Ann", "Bob", "Cy"]

"""The extraction configs that `check` rejects or accepts."""

import pytest


def format_pipelines(*options):
    lines = (f"p{n} = {{ {text} }}" for n, text in enumerate(options))
    return "\n".join(["[pipelines]", *lines])


UNZIP = 'files = "in/*.zip", extract_to = "landing/out"'


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (['files = "**/*.zip", extract_to = "landing/out"'], "trigger itself"),
        (['files = "**", members = "*.csv", extract_to = "landing/out"'], "trigger itself"),
        (
            [
                'files = "a/**", extract_to = "landing/b"',
                'files = "b/**", extract_to = "landing/a"',
            ],
            "trigger itself",
        ),
        ([f'{UNZIP}, table = "t"', 'files = "out/**/*.csv", table = "t"'], "would load twice"),
        (
            [UNZIP, 'files = "in/*", table = "t"', 'files = "out/**", table = "t"'],
            "would load twice",
        ),
        (['files = "eu_*.csv", table = "t"', 'files = "*_1.CSV", table = "t"'], "`eu_1.CSV`"),
        (
            ['files = "*.zip", extract_to = ".snowchute/work/out"'],
            "must not overlap `storage.work`",
        ),
        (['files = "*.zip", extract_to = "landing"'], "cannot be `landing`"),
        (
            ['files = "x/*.zip", extract_to = "out"', 'files = "*.zip", extract_to = "out/x"'],
            "same directory",
        ),
        (
            ['files = "{day}/*.zip", members = "{day}.csv", table = "t"'],
            "repeats a `{name}` capture of `files`",
        ),
    ],
)
def test_config_that_would_loop_or_load_twice_is_refused(project, options, expected_message):
    project.write_config(format_pipelines(*options))
    assert expected_message in project.run_cli("check", status=2).stderr


@pytest.mark.parametrize(
    "options",
    [
        ['files = "**/*.zip", members = "*.csv", extract_to = "landing/out"'],
        [UNZIP, 'files = "out/**", table = "t"'],
        [f'{UNZIP}, table = "t"', 'files = "out/**/*.csv", table = "u"'],
        [f'{UNZIP}, table = "t", members = "*.csv"', 'files = "**/*.json", table = "t"'],
        ['files = "*/*.csv", table = "t"', 'files = "*.csv", table = "t"'],
    ],
)
def test_config_with_disjoint_patterns_is_valid(project, options):
    project.write_config(format_pipelines(*options))
    assert project.run_cli("check", status=None).returncode == 0

"""The effect of `unload` and `reload` on extracted members."""

import pytest

from support.archives import build_zip
from support.buckets import LocalBucket

EXTRACT = '[pipelines.zips]\nfiles = "*.zip"\nextract_to = "out"\n'


@pytest.fixture
def output_bucket(project):
    project.landing.put_object("a.zip", build_zip({"one.csv": "id\n1\n", "two.csv": "id\n2\n"}))
    project.landing.put_object("b.zip", build_zip({"one.csv": "id\n3\n"}))
    return LocalBucket(project.path / "out")


@pytest.mark.parametrize("table", ["", 'table = "t"'])
def test_unload_removes_members_until_a_reload_names_them(project, output_bucket, table):
    project.write_config(EXTRACT + table)
    project.run_cli("run")
    all_keys = output_bucket.list_keys()
    assert (
        "would remove 2 members of a.zip" in project.run_cli("unload", "a.zip", "--dry-run").stdout
    )
    assert output_bucket.list_keys() == all_keys
    project.run_cli("unload", "a.zip")
    project.run_cli("run")
    project.run_cli("reload", "zips")
    assert output_bucket.list_keys() == ["b.zip/_EXTRACTED_zips", "b.zip/one.csv"]
    project.run_cli("reload", "a.zip")
    assert output_bucket.list_keys() == all_keys


def test_unload_deletes_members_of_a_deleted_archive(project, output_bucket):
    project.write_config(EXTRACT + 'table = "t"')
    project.run_cli("run")
    project.landing.delete_object("a.zip")
    project.run_cli("unload", *project.query_column("SELECT _load_id FROM t WHERE id = 1"))
    assert output_bucket.list_keys("a.zip/") == []
    assert project.query_column("SELECT id FROM t") == [3]


def test_unload_deletes_a_partial_extraction_and_retains_other_pipelines_members(
    project, output_bucket
):
    other_pipeline = EXTRACT.replace("zips", "other") + 'members = "two.csv"'
    project.landing.delete_object("b.zip")
    project.write_config(f'{EXTRACT}members = "one.csv"\n{other_pipeline}')
    project.run_cli("run")
    output_bucket.delete_object("a.zip/_EXTRACTED_zips")
    project.run_cli("unload", "zips")
    assert output_bucket.list_keys() == ["a.zip/_EXTRACTED_other", "a.zip/two.csv"]

"""Fixtures and hooks shared by all tests. See tests/README.md."""

import gc
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import pytest

from support.api_server import FakeApi
from support.buckets import CloudEmulators
from support.converter import Converter
from support.gnupg import GnuPG, create_keyring
from support.http_server import Response, Server
from support.process import get_tool_path
from support.project import Project
from support.snowflake import Engine, FakeSnowflake, SqlSyntaxChecker
from support.sshd import SshServer


@pytest.fixture(scope="session")
def clouds() -> Iterator[CloudEmulators]:
    with closing(CloudEmulators()) as clouds:
        yield clouds


@pytest.fixture(scope="session")
def blocking_proxy() -> Iterator[Server]:
    with closing(Server(lambda _: Response(403, b"tests may connect only to loopback"))) as server:
        yield server


@pytest.fixture(scope="session")
def snowflake_engine() -> Engine:
    return Engine()


@pytest.fixture(scope="session")
def sql_syntax_checker(
    tmp_path_factory: pytest.TempPathFactory, worker_id: str
) -> Iterator[SqlSyntaxChecker]:
    # The workers' temporary directories are siblings inside the directory of the run.
    base = tmp_path_factory.getbasetemp()
    checker = SqlSyntaxChecker((base if worker_id == "master" else base.parent) / "sql_phrases")
    yield checker
    if failures := checker.list_errors():
        heading = "sqlfluff rejects SQL that this or an earlier test sent:"
        pytest.fail("\n\n".join([heading, *failures]), pytrace=False)


@pytest.fixture
def project(tmp_path: Path, clouds: CloudEmulators, blocking_proxy: Server) -> Iterator[Project]:
    with closing(Project(tmp_path / "project", clouds, blocking_proxy.url)) as project:
        yield project


@pytest.fixture
def converter(project: Project) -> Converter:
    return Converter(project)


@pytest.fixture
def api() -> Iterator[FakeApi]:
    with closing(FakeApi()) as api:
        yield api


@pytest.fixture
def other_api() -> Iterator[FakeApi]:
    with closing(FakeApi()) as api:
        yield api


@pytest.fixture
def unused_snowflake(
    project: Project, snowflake_engine: Engine, sql_syntax_checker: SqlSyntaxChecker
) -> Iterator[FakeSnowflake]:
    """A fake account that the project does not use until `project.use_snowflake` is called."""
    with closing(FakeSnowflake(snowflake_engine, sql_syntax_checker, project.work)) as snowflake:
        yield snowflake
        # Stop the functions before the fake that they send requests to.
        project.close()


@pytest.fixture
def snowflake(project: Project, unused_snowflake: FakeSnowflake) -> FakeSnowflake:
    """A fake account that the project is configured to load into."""
    project.use_snowflake(unused_snowflake)
    return unused_snowflake


@pytest.fixture(params=["sqlite", pytest.param("snowflake", marks=pytest.mark.slow)])
def warehouse(request: pytest.FixtureRequest) -> str:
    """Runs the test once on SQLite and once on the Snowflake fake."""
    if request.param == "snowflake":
        request.getfixturevalue("snowflake")
    return str(request.param)


@pytest.fixture(name="gnupg", scope="session")
def create_gnupg_keyring() -> Iterator[GnuPG]:
    with create_keyring(get_tool_path("crypto/bin")) as gnupg:
        gnupg.generate_key("curve", "ed25519", {"encr": "cv25519"})
        gnupg.generate_key("rsa", "rsa2048", {"encr": "rsa2048"}, passphrase="correct horse")
        gnupg.generate_key("bank", "ed25519", {"sign": "rsa2048", "encr": "cv25519"})
        yield gnupg


@pytest.fixture(name="sshd")
def start_ssh_server(project: Project) -> Iterator[SshServer]:
    with closing(SshServer(get_tool_path("crypto/bin"))) as server:
        server.add_host_key("host")
        project.env["SSH_KEY"] = server.add_user_key("user").read_text()
        yield server


def pytest_collection_finish() -> None:
    """Makes garbage collection rarer, and excludes the imported modules from it.

    The syntax trees of sqlglot and sqlfluff would otherwise trigger many full collections.
    """
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"No test may pass by skipping; mark it `extra`. {report.longrepr}"
    project = getattr(item, "funcargs", {}).get("project")
    if report.failed and project:
        for host in project.hosts:
            report.sections.append((f"{type(host).__name__} output", host.process.output[-20_000:]))
    return report

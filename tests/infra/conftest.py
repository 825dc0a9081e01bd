from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from infra.harness import DeployWorkspace
from support.http_server import Server


@pytest.fixture
def workspace(tmp_path: Path, blocking_proxy: Server) -> Iterator[DeployWorkspace]:
    with closing(DeployWorkspace(tmp_path, blocking_proxy.url)) as workspace:
        yield workspace

import tempfile

import pytest

from tests.s3 import s3_server


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def address(server, monkeypatch, tmp_path):
    """An `out` in a new bucket. Working copies go to tmp_path/tmp."""
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return f"s3://{server.new_bucket()}/team/liftline"

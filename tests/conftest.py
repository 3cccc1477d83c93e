import os
import socket

import pytest

# Google's library reads this as it is imported. Without it, default credentials would ask a metadata server.
os.environ["NO_GCE_CHECK"] = "true"


@pytest.fixture(scope="session", autouse=True)
def no_cloud():
    """No test finds the machine's own AWS credentials, asks for its role, or reaches AWS."""
    with pytest.MonkeyPatch.context() as patch, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            patch.setenv(name, os.devnull)
        yield

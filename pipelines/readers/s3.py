"""Files on S3, or on a server that speaks its protocol."""

import glob
import os
import re
from pathlib import Path, PurePosixPath
from typing import Any

from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow import fs

from liftline.pipelines.config.reading import S3, Source
from liftline.pipelines.core.credentials import credentials_of, without_secrets
from liftline.pipelines.core.database import Connection, scratch_file
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.partitions import data_files
from liftline.pipelines.readers.refusals import is_full_disk, outage

CONNECT_SECONDS, REQUEST_SECONDS, ATTEMPTS = 5, 60, 3
# As the SDK names them.
OUTAGE = re.compile(
    r"AWS Error (NETWORK_CONNECTION|REQUEST_TIMEOUT|INTERNAL_FAILURE|SERVICE_UNAVAILABLE|SLOW_DOWN|THROTTLING"
    r"|UNKNOWN \(HTTP status (5\d\d|408|429)\))"
)


class _Bucket(ArrowFSWrapper):
    def walk(self, path: str, *arguments: Any, **options: Any) -> Any:
        """By default a folder whose listing fails counts as empty, and its files would be missed."""
        return super().walk(path, *arguments, **options | {"on_error": "raise"})


def download(con: Connection, source: Source, setting: str) -> dict[str, Path]:
    """A copy of each file that matches, by its address."""
    options = _options(source)
    # Or the SDK waits on the address at which a cloud machine describes itself.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    copies = {}
    try:
        store = fs.S3FileSystem(
            **options,
            connect_timeout=CONNECT_SECONDS,
            request_timeout=REQUEST_SECONDS,
            retry_strategy=fs.AwsStandardS3RetryStrategy(ATTEMPTS),
        )
        for key in _matching(store, source.path.removeprefix(S3), setting):
            copy = copies[S3 + key] = scratch_file(con, "".join(PurePosixPath(key).suffixes[-2:]))
            fs.copy_files(key, str(copy), source_filesystem=store, destination_filesystem=fs.LocalFileSystem())
    except (OSError, ValueError) as error:
        if is_full_disk(error):
            raise
        problem = without_secrets(error, map(options.get, ("access_key", "secret_key", "session_token")))
        if OUTAGE.search(str(error)):
            raise outage(source.path, problem) from None
        raise InputError(f"Cannot read {source.path}: {problem}. Check the keys, region and endpoint.") from None
    if not copies:
        raise InputError(f"No file matches {source.path}. Correct {setting}.")
    return copies


def _options(source: Source) -> dict[str, str | None]:
    given, variable = credentials_of(source.connection), os.environ.get
    extra = given.extra
    keys = {
        "access_key": given.login or extra.get("aws_access_key_id"),
        "secret_key": given.password or extra.get("aws_secret_access_key"),
        "session_token": extra.get("aws_session_token"),
    }
    if not keys["access_key"]:
        names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
        keys = {key: variable(name) or None for key, name in zip(keys, names, strict=True)}
    if not (keys["access_key"] and keys["secret_key"]):
        raise InputError(
            f"There are no credentials for {source.path}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give "
            "the id of an Airflow connection that has them as the source's 'connection'."
        )
    return keys | {
        "region": extra.get("region_name") or variable("AWS_REGION") or variable("AWS_DEFAULT_REGION") or "us-east-1",
        "endpoint_override": extra.get("endpoint_url")
        or variable("AWS_ENDPOINT_URL_S3")
        or variable("AWS_ENDPOINT_URL"),
    }


def _matching(store: fs.S3FileSystem, pattern: str, setting: str) -> list[str]:
    if not glob.has_magic(pattern):
        # Not through fsspec, which takes any failure for an absent file.
        if store.get_file_info(folder := pattern.rstrip("/")).is_file:
            return [folder]
        below = store.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=True))
        files = [PurePosixPath(each.path) for each in below if each.is_file]
        return list(map(str, data_files(S3 + folder, files, len(PurePosixPath(folder).parts))))
    if any("**" in part and part != "**" for part in pattern.split("/")):
        raise InputError(f"** stands alone between slashes, as in logs/**/*.csv. Correct {setting}.")
    try:
        keys = _Bucket(store, skip_instance_cache=True).glob(pattern, withdirs=False)
    except FileNotFoundError:
        return []
    # As on disk, a hidden file or folder is matched only by a part that starts with a dot.
    return sorted(key for key in keys if key.count("/.") <= pattern.count("/."))

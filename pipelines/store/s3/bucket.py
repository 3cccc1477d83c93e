"""The objects under one s3:// address. Keys are relative to it."""

import secrets
import shutil
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from itertools import batched
from mimetypes import guess_type
from pathlib import Path
from typing import Any

from boto3.s3.transfer import TransferConfig
from botocore.exceptions import ClientError

from liftline.pipelines.core.aws import aws_errors, s3_client
from liftline.pipelines.core.files import replacing
from liftline.pipelines.core.log import log
from liftline.pipelines.errors import InputError

TRANSFERS, DELETES_AT_ONCE = 8, 1000
# S3 answers 409 to one of two conditional writes that overlap, and 404 to If-Match on an object that is gone.
LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


@dataclass(frozen=True)
class Reading:
    body: bytes | None
    """None if there is no such object."""
    etag: str | None
    time: float
    """By the server's clock, which all machines share."""


class Bucket:
    def __init__(self, address: str, connection: str | None) -> None:
        self.address = address
        name, _, prefix = address.removeprefix("s3://").partition("/")
        self._name, self._prefix = name, f"{prefix}/" if prefix else ""
        with self._errors("use"):
            self._client = s3_client(connection)

    def read(self, key: str) -> Reading:
        with self._errors("read"):
            answer = self._get(key)
            time = parsedate_to_datetime(answer["ResponseMetadata"]["HTTPHeaders"]["date"]).timestamp()
            return Reading(answer["Body"].read() if "Body" in answer else None, answer.get("ETag"), time)

    def write_if(self, key: str, body: bytes, etag: str | None) -> bool:
        """Only if the object still has that ETag, or with None, does not exist. Says whether it did."""
        condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        with self._errors("write to"):
            try:
                kind = guess_type(key)[0] or "application/octet-stream"
                self._client.put_object(**self._at(key), Body=body, ContentType=kind, **condition)
            except ClientError as error:
                if _code(error) == "NotImplemented":
                    raise self._unfit() from None
                if _code(error) not in LOST_RACE:
                    raise
                return False
        return True

    def check_conditional_writes(self, key: str) -> None:
        """Some servers accept the conditions and write regardless."""
        body = secrets.token_hex().encode()
        self.write_if(key, body, None)
        if self.write_if(key, body, None) or self.write_if(key, body, f'"{"0" * 32}"'):
            raise self._unfit()

    def upload(self, files: dict[str, Path]) -> None:
        def upload_one(key: str) -> None:
            config = TransferConfig(preferred_transfer_client="classic")
            config.use_threads = files[key].stat().st_size > config.multipart_threshold
            with self._errors("write to"):
                self._client.upload_file(str(files[key]), **self._at(key), Config=config)

        _in_threads(upload_one, files)

    def download(self, files: dict[str, Path]) -> set[str]:
        """Returns the keys that it found."""

        def download_one(key: str) -> str | None:
            with self._errors("read"):
                if "Body" not in (answer := self._get(key)):
                    return None
                with replacing(files[key]) as scratch, scratch.open("wb") as copy:
                    shutil.copyfileobj(answer["Body"], copy, 2**20)
            return key

        return set(filter(None, _in_threads(download_one, files)))

    def keys(self, prefix: str) -> list[str]:
        with self._errors("list"):
            return [key for key, _ in self._listed("list_objects_v2", "Contents", prefix)]

    def delete(self, keys: Collection[str]) -> None:
        self._delete([{"Key": self._prefix + key} for key in keys], "delete from")

    def delete_hidden(self, prefix: str, is_ours: Callable[[str], bool]) -> None:
        """What no listing of objects shows: a versioned bucket's old versions, and the parts of killed uploads."""
        with self._errors("delete old versions from"):
            versions = self._listed_if_allowed("list_object_versions", "Versions", prefix)
            old = [each for key, each in versions if is_ours(key) and not each["IsLatest"]]
            for key, upload in self._listed_if_allowed("list_multipart_uploads", "Uploads", prefix):
                if is_ours(key):
                    self._client.abort_multipart_upload(**self._at(key), UploadId=upload["UploadId"])
        self._delete([{"Key": each["Key"], "VersionId": each["VersionId"]} for each in old], "delete old versions from")

    def _delete(self, objects: list[dict[str, str]], action: str) -> None:
        for batch in batched(objects, DELETES_AT_ONCE, strict=False):
            with self._errors(action):
                answer = self._client.delete_objects(Bucket=self._name, Delete={"Objects": batch, "Quiet": True})
                for refusal in answer.get("Errors", []):
                    status = 503 if refusal["Code"] in ("InternalError", "SlowDown") else 403
                    raise ClientError({"Error": refusal, "ResponseMetadata": {"HTTPStatusCode": status}}, "Delete")

    def _listed_if_allowed(self, operation: str, field: str, prefix: str) -> list[tuple[str, Any]]:
        try:
            return list(self._listed(operation, field, prefix))
        except ClientError as error:
            if _code(error) not in ("AccessDenied", "NotImplemented"):
                raise
            log.warning("%s refuses %s, so any that it has were not deleted.", self.address, error.operation_name)
            return []

    def _listed(self, operation: str, field: str, prefix: str) -> Iterator[tuple[str, Any]]:
        for page in self._client.get_paginator(operation).paginate(Bucket=self._name, Prefix=self._prefix + prefix):
            yield from ((each["Key"].removeprefix(self._prefix), each) for each in page.get(field, []))

    def _get(self, key: str) -> Any:
        try:
            return self._client.get_object(**self._at(key))
        except ClientError as error:
            if _code(error) == "NoSuchBucket":
                raise InputError(f"There is no bucket '{self._name}'. Create it, or correct `out`.") from None
            if _code(error) != "NoSuchKey":
                raise
            return error.response

    def _at(self, key: str) -> dict[str, str]:
        return {"Bucket": self._name, "Key": self._prefix + key}

    def _errors(self, action: str) -> AbstractContextManager[None]:
        return aws_errors(f"{action} {self.address}")

    def _unfit(self) -> InputError:
        return InputError(
            f"The server of {self.address} does not honour conditional writes (If-Match and If-None-Match), so two "
            "runs could publish at once. Use one that does, or a shared folder."
        )


def _code(error: ClientError) -> str:
    return str(error.response["Error"].get("Code"))


def _in_threads[Result](work: Callable[[str], Result], keys: Collection[str]) -> list[Result]:
    with ThreadPoolExecutor(TRANSFERS) as pool:
        return list(pool.map(work, keys))

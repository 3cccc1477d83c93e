"""The one way to reach S3: boto3's chain of credentials, and an Airflow connection as the Amazon provider reads it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import boto3
import botocore.session
from boto3.exceptions import Boto3Error, RetriesExceededError
from botocore import UNSIGNED, credentials, exceptions
from botocore.config import Config
from s3transfer.exceptions import S3DownloadFailedError

from liftline.pipelines.core.credentials import Credentials, credentials_of
from liftline.pipelines.errors import InputError

CONNECT_SECONDS, REQUEST_SECONDS, ATTEMPTS = 5, 60, 3

# Besides these, any status from 500 up is an outage.
OUTAGE_STATUSES = (408, 429)
OUTAGE_CODES = (
    "RequestTimeout",
    "Throttling",
    "IDPCommunicationError",
    "OperationAborted",
    "ConditionalRequestConflict",
)
BROKEN_TRANSFERS = (
    exceptions.ConnectionError,
    exceptions.ConnectionClosedError,
    exceptions.ReadTimeoutError,
    exceptions.ResponseStreamingError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
    exceptions.CredentialRetrievalError,
    RetriesExceededError,
    S3DownloadFailedError,
)


def s3_client(connection: str | None = None) -> Any:
    """Temporary credentials are renewed for as long as it lives. Call it, and the client, within `aws_errors`."""
    given = credentials_of(connection)
    try:
        session = _session(given)
        if given.extra.get("role_arn"):
            session = _with_role(session, given)
        return _client(session, "s3", given)
    except (ValueError, TypeError, AttributeError) as error:
        whose = f"The connection '{connection}'" if connection else "AWS's configuration"
        raise InputError(f"{whose} has a setting that boto3 refuses: {error}. Correct it.") from None


@contextmanager
def aws_errors(action: str) -> Iterator[None]:
    """Makes an outage an OSError, which Airflow retries, and a refusal an InputError. `action` is as "read s3://…"."""
    try:
        yield
    except exceptions.NoCredentialsError:
        raise InputError(
            f"Cannot {action}: there are no AWS credentials. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, give this machine a role, or name an Airflow connection."
        ) from None
    except (exceptions.ClientError, exceptions.BotoCoreError, Boto3Error, S3DownloadFailedError) as error:
        # upload_file wraps the server's answer.
        wrapped = error.__context__ if isinstance(error, Boto3Error) else None
        cause = wrapped if isinstance(wrapped, exceptions.ClientError) else error
        if _is_outage(cause):
            raise OSError(
                f"Cannot {action} just now: {_problem(cause)}. The server is down or busy, so try again later."
            ) from None
        raise InputError(f"Cannot {action}: {_problem(cause)}. Check the credentials, region and endpoint.") from None


def _is_outage(error: Exception) -> bool:
    if isinstance(error, exceptions.ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return status >= 500 or status in OUTAGE_STATUSES or error.response["Error"].get("Code") in OUTAGE_CODES
    return isinstance(error, BROKEN_TRANSFERS) and "CERTIFICATE_VERIFY_FAILED" not in str(error)


def _problem(error: Exception) -> str:
    """Leaves out the messages that can quote a key or token."""
    if isinstance(error, exceptions.ClientError):
        code, message = map(error.response["Error"].get, ("Code", "Message"))
        # AWS names the missing permission there.
        detail = f" ({message.rstrip('.')})" if code == "AccessDenied" and message else ""
        return f"{error.operation_name} was answered with {code}{detail}"
    if type(error) is exceptions.HTTPClientError:
        return "the request could not be sent, as when a key or token ends in a line break"
    if isinstance(error, exceptions.CredentialRetrievalError):
        return f"the {error.kwargs['provider']} provider gave no credentials"
    return " ".join(str(error).splitlines()[:2]).rstrip(".")


def _session(given: Credentials) -> botocore.session.Session:
    session = botocore.session.Session(profile=given.extra.get("profile_name") or None)
    extra = (given.extra.get("session_kwargs") or {}) | given.extra
    key, secret = given.login or extra.get("aws_access_key_id"), given.password or extra.get("aws_secret_access_key")
    if bool(key) != bool(secret):
        raise ValueError("an access key needs both its id, as the login, and its secret, as the password")
    if key:
        session.set_credentials(key, secret, extra.get("aws_session_token") or None)
    # With a single try, a moment's throttling on EC2 would look like a machine with no role.
    tries = max(ATTEMPTS, session.get_config_variable("metadata_service_num_attempts"))
    session.set_config_variable("metadata_service_num_attempts", tries)
    # boto3 does not read AWS_REGION, which ECS, EKS and the other SDKs use.
    region = given.extra.get("region_name") or os.environ.get("AWS_REGION") or session.get_config_variable("region")
    session.set_config_variable("region", region or "us-east-1")
    # Also for the STS clients that the chain itself makes.
    retries = {"mode": "standard", "total_max_attempts": ATTEMPTS}
    config = Config(connect_timeout=CONNECT_SECONDS, read_timeout=REQUEST_SECONDS, retries=retries)
    options = dict(given.extra.get("config_kwargs") or {})
    if options.get("signature_version") == "unsigned":
        options["signature_version"] = UNSIGNED
    session.set_default_client_config(config.merge(Config(**options)))
    return session


def _client(session: botocore.session.Session, service: str, given: Credentials, **options: Any) -> Any:
    own = (given.extra.get("service_config") or {}).get(service, {}).get("endpoint_url")
    # As in Airflow, the connection's general endpoint is not asked for a role.
    endpoint = own or (given.extra.get("endpoint_url") if service == "s3" else None)
    verify = given.extra.get("verify")
    verify = {"true": True, "false": False, "": None}.get(str(verify).lower(), verify)
    return boto3.Session(botocore_session=session).client(
        service, endpoint_url=endpoint or None, verify=verify, **options
    )


class _Role(credentials.CredentialProvider):
    METHOD = "assume-role"

    def __init__(self, fetch: Callable[[], dict[str, str]]) -> None:
        self.fetch = fetch

    def load(self) -> Any:
        return credentials.DeferredRefreshableCredentials(self.fetch, self.METHOD)


def _with_role(source: botocore.session.Session, given: Credentials) -> botocore.session.Session:
    session = botocore.session.Session(profile=source.profile)
    session.set_config_variable("region", source.get_config_variable("region"))
    session.set_default_client_config(source.get_default_client_config())
    role = _Role(_role_fetcher(source, given).fetch_credentials)
    session.register_component("credential_provider", credentials.CredentialResolver([role]))
    return session


def _role_fetcher(source: botocore.session.Session, given: Credentials) -> Any:
    def sts(service: str, **options: Any) -> Any:
        return _client(source, service, given, **options)

    extra = given.extra
    arguments = extra["role_arn"], {"RoleSessionName": "liftline"} | (extra.get("assume_role_kwargs") or {})
    method = extra.get("assume_role_method") or "assume_role"
    if method == "assume_role":
        if not (found := source.get_credentials()):
            raise exceptions.NoCredentialsError
        return credentials.AssumeRoleCredentialFetcher(sts, found, *arguments)
    token = extra.get("assume_role_with_web_identity_token_file") or os.environ.get("AWS_WEB_IDENTITY_TOKEN_FILE")
    federation = extra.get("assume_role_with_web_identity_federation", "file")
    if method != "assume_role_with_web_identity" or federation != "file" or not token:
        raise InputError(
            "A connection's assume_role_method can be assume_role, or assume_role_with_web_identity with a token file. "
            "For any other, give profile_name, and a credential_process in that profile."
        )
    loader = credentials.FileWebIdentityTokenLoader(token)
    return credentials.AssumeRoleWithWebIdentityCredentialFetcher(sts, loader, *arguments)

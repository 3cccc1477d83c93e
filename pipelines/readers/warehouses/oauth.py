"""Access tokens for the connections that hold an OAuth client, and failures of plain HTTP requests."""

import requests

TIMEOUT_SECONDS = 30


def request_token(url: str, client_id: str | None, client_secret: str | None, form: dict[str, str]) -> str:
    response = requests.post(url, form, auth=(client_id or "", client_secret or ""), timeout=TIMEOUT_SECONDS)
    response.raise_for_status()
    if not (token := response.json().get("access_token")):
        raise requests.HTTPError(f"{url} gave no access token", response=response)
    return str(token)


def is_busy(status: int) -> bool:
    return status >= 500 or status in (408, 429)


def is_network_outage(error: BaseException) -> bool:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return is_busy(error.response.status_code)
    lost = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)
    return isinstance(error, (*lost, ConnectionError, TimeoutError))

"""The promises of `out` on S3, against a real server, with lists of a few bytes."""

import itertools
import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache

import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError

from liftline.pipelines.core.aws import s3_client
from liftline.pipelines.core.files import link, remove, write_text
from liftline.pipelines.errors import InputError
from liftline.pipelines.store.access import fetch, lock, open_folder, tidy, using_store, working_copy
from liftline.pipelines.store.s3 import bucket, head
from tests.campaigns import Killed

pytestmark = pytest.mark.slow
WRITES = ("PutObject", "DeleteObjects")


@pytest.fixture(autouse=True)
def one_client(monkeypatch):
    """Making one costs more than most of these tests."""
    monkeypatch.setattr(bucket, "s3_client", cache(s3_client))


@contextmanager
def campaign(address):
    """As a process on an empty machine sees it."""
    with using_store():
        yield open_folder(working_copy(address, None) / "promo")


def write_list(out, name):
    """Its number in the ledger shows whether it saw all earlier lists. It replaces the one before."""
    write_text(out / "state" / "ledger" / name / "entry.json", str(len(list(out.glob("state/ledger/*"))) + 1))
    remove(out / "lists")
    for file in ("targets.csv", "run.json"):
        write_text(out / "lists" / name / file, name)
    link(out / "latest", out / "lists" / name)


def publish(address, name):
    with campaign(address) as out, lock(out / ".lock"):
        write_list(out, name)


def ledger(address):
    with campaign(address) as out:
        entries = {path.parent.name: int(path.read_text()) for path in fetch(out / "state").glob("ledger/*/*")}
        assert fetch(out / "latest" / "targets.csv").read_text() == max(entries, key=entries.get)
        return entries


def seen_by_crm(server, address):
    (name,) = {server.latest(f"{address}/promo", file) for file in ("targets.csv", "run.json")}
    return name.decode()


def let_leases_run_out(address):
    store = bucket.Bucket(address, None)
    stored = json.loads((found := store.read(head.HEAD)).body)
    stored["locks"] = {name: lease | {"until": 0} for name, lease in stored["locks"].items()}
    assert store.write_if(head.HEAD, json.dumps(stored).encode(), found.etag)


def elsewhere(work, *arguments):
    with ThreadPoolExecutor(1, "elsewhere") as pool:
        return pool.submit(work, *arguments).result()


@contextmanager
def around_requests(wrapper):
    """`wrapper` takes the operation, its parameters, and a function that sends it."""
    real = BaseClient._make_api_call

    def call(client, operation, parameters):
        return wrapper(operation, parameters, lambda: real(client, operation, parameters))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BaseClient, "_make_api_call", call)
        yield


@contextmanager
def at_write(number, happening, lasts=False):
    """Just before that write, counted from 1. Yields a list, which is empty if there were fewer."""
    seen, happened, busy = itertools.count(1), [], threading.Event()

    def interrupt(operation, parameters, send):
        is_counted = operation in WRITES and not parameters.get("Key", "").endswith(head.PROBE) and not busy.is_set()
        if (is_counted and next(seen) == number) or (lasts and happened):
            happened.append(True)
            busy.set()
            happening()
        return send()

    with around_requests(interrupt):
        yield happened


def die():
    raise Killed


def test_a_kill_before_any_write_leaves_one_whole_list_and_a_retry_ends_well(server, address):
    outcomes = set()
    for number in itertools.count(1):
        publish(here := f"{address}/{number}", "first")
        with at_write(number, die, lasts=True) as happened, suppress(Killed):
            publish(here, "second")
        if not happened:
            break
        entries, shown = ledger(here), seen_by_crm(server, here)
        assert entries in ({"first": 1}, {"first": 1, "second": 2}) and shown in entries
        outcomes.add((len(entries), shown))
        let_leases_run_out(here)
        with campaign(here) as out:
            tidy(out)
        assert seen_by_crm(server, here) == max(entries, key=entries.get)
        publish(here, "third")
        assert ledger(here) == entries | {"third": len(entries) + 1} and seen_by_crm(server, here) == "third"
    assert outcomes == {(1, "first"), (2, "first"), (2, "second")}
    assert [body for _, body in server.contents(address)].count(b"second") == 2, "only the last round's list"


def test_a_publisher_that_is_paused_past_its_lease_at_any_write_undoes_nothing(server, address):
    outcomes = set()
    for number in itertools.count(1):
        publish(here := f"{address}/{number}", "first")

        def overtake(here=here):
            let_leases_run_out(here)
            elsewhere(publish, here, "other")

        with at_write(number, overtake) as happened, suppress(head.LockLost):
            publish(here, "sleeper")
        if not happened:
            break
        entries = ledger(here)
        assert "other" in entries and sorted(entries.values()) == list(range(1, len(entries) + 1))
        assert seen_by_crm(server, here) == max(entries, key=entries.get)
        outcomes.add(tuple(sorted(entries, key=entries.get)))
    assert outcomes == {("first", "other", "sleeper"), ("first", "other"), ("first", "sleeper", "other")}
    assert [body for _, body in server.contents(address)].count(b"sleeper") == 4, "of the first round and the last"


def test_losing_a_programmes_lock_also_stops_a_commit_to_its_campaign(address):
    def take(name):
        with campaign(address) as out, lock(out.parent / name):
            pass

    publish(address, "first")
    refusal = pytest.raises(head.LockLost, match=r"crm/\.lock")
    with refusal, campaign(address) as out, lock(out.parent / "crm/.lock"), lock(out / ".lock"):
        let_leases_run_out(address)
        elsewhere(take, "crm/.lock")
        write_list(out, "second")
    assert ledger(address) == {"first": 1}


def test_publishers_take_turns(server, address):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(publish, [address] * 4, "abcd"))
    assert sorted((entries := ledger(address)).values()) == [1, 2, 3, 4]
    assert entries[seen_by_crm(server, address)] == 4


def test_a_write_whose_answer_was_lost_counts_once(server, address):
    def twice(operation, parameters, send):
        if "IfMatch" in parameters or "IfNoneMatch" in parameters:
            send()
        return send()

    with around_requests(twice):
        publish(address, "first")
    assert ledger(address) == {"first": 1} and seen_by_crm(server, address) == "first"
    assert json.loads(server.read(f"{address}/{head.HEAD}"))["locks"] == {}


def test_a_long_step_keeps_its_lock(address, monkeypatch):
    def try_it():
        with campaign(address) as out, pytest.raises(TimeoutError), lock(out / ".lock", wait=False):
            pass

    renewed = threading.Semaphore(0)

    def watch(operation, parameters, send):
        answer = send()
        if threading.current_thread().daemon and operation == "PutObject":
            renewed.release()
        return answer

    monkeypatch.setattr(head, "RENEW_SECONDS", 0.05)
    with campaign(address) as out, lock(out / ".lock"), around_requests(watch):
        until = json.loads(bucket.Bucket(address, None).read(head.HEAD).body)["locks"]["promo/.lock"]["until"]
        assert renewed.acquire(timeout=60)
        assert json.loads(bucket.Bucket(address, None).read(head.HEAD).body)["locks"]["promo/.lock"]["until"] > until
        elsewhere(try_it)


def test_a_reader_whose_file_was_replaced_gets_the_new_one(address):
    def write(text):
        with campaign(address) as out:
            write_text(out / "runs/one/notes.txt", text)

    write("old")
    with campaign(address) as out:
        elsewhere(write, "new")
        assert fetch(out / "runs/one/notes.txt").read_text() == "new"


def test_a_file_that_was_not_fetched_is_never_stored_in_place_of_its_contents(address):
    publish(address, "first")
    with pytest.raises(InputError, match=f"{address}/promo/state/copy was made from"), campaign(address) as out:
        (out / "latest/targets.csv").copy(out / "state/copy")


def test_an_out_within_another_is_left_alone(address):
    publish(f"{address}/promo/test", "inner")
    publish(address, "outer")
    with campaign(address) as out:
        tidy(out, old_versions=True)
    assert ledger(f"{address}/promo/test") == {"inner": 1}


@pytest.mark.parametrize("ignored", ["IfMatch", "IfNoneMatch", None])
def test_a_server_without_conditional_writes_is_refused(server, address, ignored):
    def careless(operation, parameters, send):
        if not ignored and operation == "PutObject":
            raise ClientError({"Error": {"Code": "NotImplemented"}}, operation)
        parameters.pop(ignored, None)
        return send()

    with around_requests(careless), pytest.raises(InputError, match="does not honour conditional writes"):
        publish(address, "first")
    assert all(key.endswith(head.PROBE) for key, _ in server.contents(address))


def test_a_wrong_bucket_or_secret_is_a_refusal_and_an_outage_is_not(address, monkeypatch):
    monkeypatch.setattr(bucket, "s3_client", s3_client)
    with pytest.raises(InputError, match="There is no bucket 'misspelt'"):
        publish("s3://misspelt/liftline", "first")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    with pytest.raises(InputError, match=f"Cannot read {address}.*SignatureDoesNotMatch"):
        publish(address, "first")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(OSError, match="try again later"):
            publish(address, "first")


def test_files_that_no_index_names_are_not_taken_for_an_empty_folder(server, address):
    name, prefix = address.removeprefix("s3://").split("/", 1)
    server.client.put_object(Bucket=name, Key=f"{prefix}/synced/promo/state/opt_outs.parquet", Body=b"")
    with pytest.raises(InputError, match="liftline move"):
        publish(f"{address}/synced", "first")
    publish(address, "first")
    server.client.delete_object(Bucket=name, Key=f"{prefix}/{head.HEAD}")
    with pytest.raises(InputError, match=r"head\.json was deleted, restore it"):
        publish(address, "second")


def test_the_next_process_deletes_the_working_copy_of_a_killed_one(address, tmp_path):
    killed = """
import os
from liftline.pipelines.store.s3.local_files import private_folder
with private_folder() as root:
    (root / "targets.csv").touch()
    os.kill(os.getpid(), 9)"""
    subprocess.run([sys.executable, "-c", killed], env=os.environ | {"TMPDIR": str(tmp_path / "tmp")})
    assert list(tmp_path.glob("tmp/*/out/targets.csv"))
    with campaign(address) as out:
        elsewhere(publish, address, "first")
        assert list(tmp_path.glob("tmp/*")) == [out.parents[1]]
    assert not list(tmp_path.glob("tmp/*"))

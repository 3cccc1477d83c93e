"""An Airflow DAG that imports each list that a campaign publishes, and its removals. Copy it into your DAG folder."""

import json
from datetime import UTC, datetime
from pathlib import Path

from airflow.sdk import ObjectStoragePath, dag, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from liftline.dags.campaign import list_asset, removals_asset

CAMPAIGN = "demo"
# For `out: s3://...`, which also takes apache-airflow-providers-amazon[s3fs].
AWS_CONNECTION = "aws_default"
PUBLISHED_LIST, NEW_REMOVALS = list_asset(CAMPAIGN), removals_asset(CAMPAIGN)


def remove_from_crm(removals: Path, receipts: Path) -> None:
    """Replace this with your CRM's import. Removing somebody twice must do no harm."""
    (receipts / "crm_removals.csv").write_bytes(removals.read_bytes())


def send_to_crm(targets: Path, receipts: Path) -> None:
    """Replace this with your CRM's import. Here, the CRM picks files up from a folder."""
    (receipts / "crm_inbox.csv").write_bytes(targets.read_bytes())


def live_list(event: dict) -> tuple[Path, Path]:
    """The list's folder, and the campaign's. Found once, so that all files are of one list even if a newer lands."""
    if "pointer" not in event:
        return Path(event["folder"]).resolve(), Path(event["folder"]).parent
    pointer = ObjectStoragePath(event["pointer"], conn_id=AWS_CONNECTION)
    return ObjectStoragePath(json.loads(pointer.read_bytes())["folder"], conn_id=AWS_CONNECTION), pointer.parent


@dag(schedule=PUBLISHED_LIST | NEW_REMOVALS, max_active_runs=1, tags={"crm"})
def crm_import() -> None:
    @task(inlets=[PUBLISHED_LIST, NEW_REMOVALS])
    def import_list(inlet_events=None) -> None:
        events = inlet_events[PUBLISHED_LIST] or inlet_events[NEW_REMOVALS]
        folder, out = live_list(events[-1].extra)
        record, receipts = json.loads((folder / "run.json").read_bytes()), out / "crm"
        receipts.mkdir(exist_ok=True)
        remove_from_crm(folder / "removals.csv", receipts)

        # A list keeps its entry in the ledger when opt-outs are taken off it, and nobody should be contacted twice.
        receipt = receipts / "last_import.txt"
        if receipt.exists() and receipt.read_text() == record["ledger_entry"]:
            raise AirflowSkipException("The removals are imported. This list was sent before.")
        if datetime.fromisoformat(record["valid_until"]) <= datetime.now(UTC):
            raise AirflowFailException(f"The list expired at {record['valid_until']}. Run the campaign again.")
        send_to_crm(folder / "targets.csv", receipts)
        receipt.write_text(record["ledger_entry"])

    import_list()


crm_import()

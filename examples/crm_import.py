"""An Airflow DAG that imports each list that a campaign publishes. Copy it into your DAG folder."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

from airflow.sdk import dag, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from liftline.dags.campaign import list_asset

CAMPAIGN = "demo"
PUBLISHED_LIST = list_asset(CAMPAIGN)


def send_to_crm(targets: Path, receipts: Path) -> None:
    """Replace this with your CRM's import. Here, the CRM picks files up from a folder."""
    shutil.copy(targets, receipts / "crm_inbox.csv")


@dag(schedule=[PUBLISHED_LIST], max_active_runs=1, tags={"crm"})
def crm_import() -> None:
    @task(inlets=[PUBLISHED_LIST])
    def import_list(inlet_events=None) -> None:
        latest = Path(inlet_events[PUBLISHED_LIST][-1].extra["folder"])
        # Resolved once, so that both files come from the same list even if a newer one lands meanwhile.
        folder = latest.resolve()
        record = json.loads((folder / "run.json").read_bytes())
        if datetime.fromisoformat(record["valid_until"]) <= datetime.now(UTC):
            raise AirflowFailException(f"The list expired at {record['valid_until']}. Run the campaign again.")

        # Rerunning a published run announces the same list again, and nobody should be contacted twice.
        receipts = latest.parent / "crm"
        receipt = receipts / "last_import.txt"
        if receipt.exists() and receipt.read_text() == record["targets_sha256"]:
            raise AirflowSkipException("This list is already imported.")
        receipts.mkdir(exist_ok=True)
        send_to_crm(folder / "targets.csv", receipts)
        receipt.write_text(record["targets_sha256"])

    import_list()


crm_import()

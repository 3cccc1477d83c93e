"""Writes a drawn list as every file that goes with it, and a manifest of those."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
from pydantic_core import to_jsonable_python

from liftline.expectations.verdict import CheckVerdict
from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.database import read_parquet
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.ingest.opt_outs import opted_out
from liftline.pipelines.publishing.companions import write_companions
from liftline.pipelines.publishing.contacts import save_contacts
from liftline.pipelines.publishing.crm import CrmFiles, CrmSettings, write_crm_files
from liftline.pipelines.publishing.manifest import write_manifest
from liftline.pipelines.publishing.staging import Staged
from liftline.pipelines.publishing.target_file import write_targets
from liftline.pipelines.publishing.targeting_rates import write_targeting_rates
from liftline.pipelines.store.counts import Counts
from liftline.pipelines.store.folder import RunFolder
from liftline.pipelines.store.forgotten import find_forgotten
from liftline.pipelines.store.ledger import EarlierList


@dataclass(frozen=True)
class Delivery:
    campaign: Campaign
    folder: RunFolder
    wave: str
    as_of: datetime
    valid_until: datetime
    messages: list[str]
    limits: np.ndarray
    earlier: list[EarlierList]
    """The lists whose members a CRM may still hold."""
    opt_outs: str | None
    """A subquery for the ids in force."""


@dataclass(frozen=True)
class Delivered:
    targets_sha256: str
    checks: list[CheckVerdict]
    counts: Counts
    notes: list[str]


def deliver(engine: Engine, delivery: Delivery, staged: Staged) -> Delivered:
    folder, campaign, targets = delivery.folder, delivery.campaign, sum(staged.targets_by_arm.values())
    digest, checks = write_targets(engine, staged, folder, delivery.wave, delivery.messages, delivery.limits)
    as_parquet = "parquet" in campaign.publish.formats
    companions, counts = engine.on_worker(partial(write_companions, folder, staged, delivery.earlier, as_parquet))
    if campaign.features.sensitive:
        engine.on_worker(partial(write_targeting_rates, folder, staged, delivery.messages))
    crm = CrmFiles([], {}, [])
    if campaign.publish.vendors:
        with engine.connect() as con:
            save_contacts(con, campaign, folder.home, delivery.as_of, contacts := staged.folder / "contacts")
        crm = engine.on_worker(partial(_write_for_vendors, delivery, staged, contacts))

    about = {
        "campaign": campaign.name,
        "as_of": delivery.as_of,
        "valid_until": delivery.valid_until,
        "wave": delivery.wave,
    }
    files = [{"path": "targets.csv", "purpose": "send", "rows": targets}, *companions, *crm.files]
    write_manifest(
        folder.dir, to_jsonable_python(about) | {"targets": targets, "files": files, "left_out": crm.left_out}
    )
    folder.write_details("list", {"segments": staged.segments, "left_out": crm.left_out})
    counts |= {
        "held_out": staged.reasons.get("holdout", 0),
        "not_targeted": staged.reasons.get("not targeted", 0),
        "explored": staged.explored,
    }
    return Delivered(digest, checks, counts, crm.notes)


def _write_for_vendors(delivery: Delivery, staged: Staged, contacts: Path) -> CrmFiles:
    campaign, folder, everybody = delivery.campaign, delivery.folder, read_parquet(contacts)
    barred = ["from forgotten", "from suppressed", "select person_id from drawn where reason = 'holdout'"]
    if delivery.opt_outs:
        barred.append(f"select person_id from ({opted_out(everybody, delivery.opt_outs)})")
    settings = CrmSettings(campaign.name, delivery.wave, campaign.publish, folder.details("salesforce_campaigns"))
    earlier = [listed.folder for listed in delivery.earlier if listed.folder.exists()]
    with staged.connect() as con:
        find_forgotten(con, folder.out, everybody)
        con.execute(f"create temp view barred as {' union '.join(barred)}")
        return write_crm_files(con, folder.dir, settings, contacts, earlier)

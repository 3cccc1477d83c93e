"""Writes a drawn list as every file that goes with it, and a manifest of those."""

import json
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from liftline.models.estimate import Interval
from liftline.models.forecast import ByShare
from liftline.models.ids import is_among
from liftline.models.segments import SLEEPING_DOG
from liftline.pipelines.cells import as_text, read_cells, write_cells
from liftline.pipelines.config.publish import VENDOR_KEYS
from liftline.pipelines.delivery.crm import write_crm_files
from liftline.pipelines.files import replacing, sha256, write_text
from liftline.pipelines.frames import save_frame
from liftline.pipelines.ledger import read_ledger
from liftline.pipelines.policy import policy_of
from liftline.pipelines.run import ASSIGNMENTS, Run
from liftline.pipelines.target_file import write_targets
from liftline.pipelines.targeting_rates import record_targeting_rates

MANIFEST_VERSION = 1


def deliver(run: Run, assignments: pd.DataFrame, suppressed: pd.Series) -> None:
    record, formats = run.record, run.campaign.publish.formats
    targets, earlier = _targets(run, assignments), _lists_in_the_crm(run)
    write_targets(run, targets, assignments, suppressed, policy_of(record).limits)
    files: list[dict[str, Any]] = [{"path": "targets.csv", "purpose": "send", "rows": len(targets)}]

    def write(name: str, purpose: str | None, frame: pd.DataFrame) -> None:
        with replacing(run.dir / name) as scratch:
            (save_frame if name.endswith(".parquet") else write_cells)(frame, scratch)
        files.extend([{"path": name, "purpose": purpose, "rows": len(frame)}] if purpose else [])

    write(ASSIGNMENTS, None, assignments)
    write("segments.parquet", "describe", assignments[["person_id", "segment"]])
    if "parquet" in formats:
        write("targets.parquet", "send", targets)
    # The few who are explored are how a change in them would ever be noticed.
    dogs = assignments[(assignments["segment"] == SLEEPING_DOG) & (assignments["arm"] == record.control)]
    write("do_not_contact.csv", "avoid", dogs[["person_id"]])
    listed, before = (
        as_text(targets["person_id"]),
        [read_cells(each / "targets.csv", ["person_id"])["person_id"] for each in earlier],
    )
    gone = pd.concat([listed[:0], *before]).drop_duplicates()
    write("removals.csv", "remove", gone[~is_among(gone, listed)].to_frame())

    left_out: dict[str, dict[str, int]] = {}
    if vendors := [name for name in VENDOR_KEYS if name in formats]:
        barred = pd.concat([suppressed, assignments["person_id"][assignments["reason"] == "holdout"]])
        for_vendors, left_out = write_crm_files(run, vendors, targets, barred, earlier)
        files += for_vendors
    for file in files:
        file |= {"bytes": (run.dir / file["path"]).stat().st_size, "sha256": sha256(run.dir / file["path"])}
    described = record.model_dump(mode="json", include={"campaign", "wave", "as_of", "valid_until", "targets"})
    manifest = {"format_version": MANIFEST_VERSION, **described, "files": files, "left_out": left_out}
    write_text(run.dir / "manifest.json", json.dumps(manifest, indent=2) + "\n")

    record.spend = float(assignments["cost"].sum()) if record.policy.costs else None
    kept = int(is_among(listed, before[0]).sum()) if before else 0
    record.counts |= {
        "held_out": int((assignments["reason"] == "holdout").sum()),
        "not_targeted": int((assignments["reason"] == "not targeted").sum()),
        "explored": int((targets["reason"] == "explore").sum()),
        "do_not_contact": len(dogs),
        "also_on_last_list": kept,
        "dropped_since_last_list": len(before[0]) - kept if before else 0,
    }
    record.targets_by_arm = targets["arm"].value_counts().to_dict()
    _add_forecast(run, assignments["reason"].value_counts().to_dict())
    record_targeting_rates(run, assignments)
    run.write_details("list", {"segments": assignments["segment"].value_counts().to_dict(), "left_out": left_out})


def _add_forecast(run: Run, people: dict[str, int]) -> None:
    """Ranges are added end to end, which errs on the wide side."""
    record, evaluation, eligible = run.record, run.details("evaluation"), sum(people.values())
    per_contact, by_share = evaluation.get("per_contact"), evaluation.get("by_share")
    # Exploring took some of the model's choices, as it did of everybody.
    share = (people.get("model", 0) + people.get("holdout", 0)) / max(eligible - people.get("explore", 0), 1)

    def total(measure: str) -> Interval:
        each = {why: Interval(**measures[measure]) for why, measures in per_contact.items()}
        if by_share:
            each["model"] = ByShare(**by_share).per_contact(measure, each["model"], share)
        return Interval(*np.dot([people.get(why, 0) for why in each], list(map(astuple, each.values()))).tolist())

    if per_contact and record.rule != "test":
        record.expected_outcomes = total("outcomes")
        record.expected_profit = total("gain") if record.policy.value else None


def _targets(run: Run, assignments: pd.DataFrame) -> pd.DataFrame:
    rows, extra = assignments.copy(deep=False), []
    if run.record.policy.unit == "household":
        rows["uplift"] = rows.groupby("listed_as")["uplift"].transform("sum")
        rows["household"] = (
            rows["unit"].str.removeprefix("household ").where(rows["unit"].str.startswith("household "), "")
        )
        extra = ["household"]
    order = np.argsort(rows["rank"].to_numpy(float, na_value=np.inf))[: rows["rank"].count()]
    listed = rows[["person_id", "arm", "uplift", "rank", "reason", *extra]].take(order).reset_index(drop=True)
    listed.insert(4, "wave", run.record.wave)
    return listed.astype({"rank": int})


def _lists_in_the_crm(run: Run) -> list[Path]:
    """The lists whose members a CRM may still hold: the one before this first, then any since the last known send."""
    record = run.record
    assert record.as_of
    ledger = [entry for entry in read_ledger(run.out) if record.restored_run or entry.as_of <= record.as_of]
    last = [entry for entry in ledger if entry.wave != record.wave][-1:]
    sent = [entry for entry in ledger if record.sent_lists and entry.name == record.sent_lists[-1].entry]
    since = min((entry.number for entry in (*last, *sent)), default=0)
    entries = [*last, *(each for each in ledger if each.number >= since and each not in last)]
    folders = [run.out / "lists" / entry.name for entry in entries]
    return [folder for folder in folders if folder.exists()]

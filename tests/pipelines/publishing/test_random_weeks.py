"""Whatever happens to a campaign, no live file holds somebody who must not be contacted."""

import json
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from benchmarks.closed_loop import START, WEEK, World
from liftline.pipelines.core.files import sha256
from liftline.pipelines.errors import LiftlineError
from liftline.pipelines.runner import STEPS, approve, run_step, start_run, take_off_opt_outs
from liftline.pipelines.store.history import campaign_folders, live_record
from liftline.pipelines.store.ledger import ledger_folder, read_assignments
from liftline.pipelines.tools.forget import forget
from liftline.pipelines.tools.rollback import rollback
from tests.campaigns import files_that_mention, ids_in, killed_at, write_ids

CAP = {"contacts": 2, "days": 3}
PUBLISH = {"formats": ["parquet", "braze", "mailchimp"], "contacts": {"braze_external_id": "id", "email": "email"}}
DAMAGES = (
    lambda ids: [],
    lambda ids: ids[: len(ids) // 2],
    lambda ids: [f"X{each}" for each in ids],
    lambda ids: ids[3:],
)
EVENTS = ("hold", "approval", "damage", "rollback", "rename", "kill", "forget", "send_twice")


class Team:
    """Runs a campaign week by week, and knows who must not be on its live lists."""

    def __init__(self, folder, seed):
        self.world = World(folder, size=4000, seed=seed, strength=4, policy={"frequency_cap": CAP})
        self.random, self.file, self.name = np.random.default_rng(seed), folder / "campaign.yml", "loop"
        self.world.people.assign(email=self.world.people.index + "@example.org").to_csv(folder / "people.csv")
        self.opted_out, self.known_opt_outs, self.forgotten = list(self.world.opted_out), set(), set()
        self.capped, self.being_forgotten, self.published = set(), set(), 0

    @property
    def out(self):
        return self.file.parent / "out" / self.name

    def some_listed(self, count):
        listed = sorted(ids_in(self.out / "latest")) or list(self.world.people.index)
        return list(self.random.choice(listed, count, replace=False))

    def play(self, week, events):
        self.opted_out += [each for each in self.some_listed(15) if each not in self.opted_out]
        if "rename" in events:
            self.name += "x"
        if "send_twice" in events:
            self.send_twice(week)
        worthless = {"policy": {"value": 0.01, "costs": {"coupon": 1}}} if "hold" in events else {}
        publish = PUBLISH | {"approval": "approval" in events, "valid_days": 3650}
        self.world.configure(name=self.name, publish=publish, **worthless)
        damage = DAMAGES[self.random.integers(len(DAMAGES))] if "damage" in events else list
        self.export_opt_outs(damage(self.opted_out))
        run = self.run(week, "kill" in events)
        if run.record.status == "awaiting_approval":
            self.opted_out += sorted(ids_in(run.dir) - set(self.opted_out))[:5]
            self.export_opt_outs(self.opted_out)
            self.attempt(lambda: approve(run, "somebody"), "kill" in events)
        if run.record.status == "published":
            self.published += 1
            assert not ids_in(self.out / "latest") & self.capped
        if "rollback" in events and live_record(self.out):
            with suppress(LiftlineError):
                self.attempt(lambda: rollback(self.file, live_record(self.out).run_id), "kill" in events)
        if "forget" in events:
            self.forget("kill" in events)
        self.end_week(week)

    def export_opt_outs(self, ids):
        write_ids(self.file.parent / "opt_outs.csv", ids)
        self.exported = set(ids)

    def run(self, week, is_killed):
        run = start_run(self.file, str((START + week * WEEK).date()))
        self.attempt(lambda: take_off_opt_outs(run), is_killed)
        with suppress(LiftlineError):
            for step in STEPS[:-1]:
                run_step(run, step)
            self.attempt(lambda: run_step(run, "publish"), is_killed)
        return run

    def attempt(self, action, is_killed):
        """After a kill, it is done again, as Airflow would. It has then read the opt-outs."""
        with killed_at(self.random.integers(1, 30) if is_killed else 0) as death:
            action()
        if death.happened:
            self.check(self.out)
            with suppress(LiftlineError):
                action()
        self.known_opt_outs |= self.exported
        self.check(self.out)

    def forget(self, is_killed):
        ids = self.some_listed(3)
        self.being_forgotten = set(ids)
        for out in campaign_folders(self.file.parent):
            with killed_at(self.random.integers(1, 40) if is_killed else 0):
                forget(out, ids)
            self.check(self.out)
            forget(out, ids)
        self.forgotten.update(ids)
        assert not files_that_mention(self.out.parent, *(f"{each}@" for each in self.forgotten))
        self.check(self.out)

    def send_twice(self, week):
        """By hand, on the morning of the run and after the event log has ended."""
        self.capped = set(self.some_listed(40))
        for hour in (1, 2):
            sends = {"id": sorted(self.capped), "arm": "coupon", "batch": f"by hand {week}"}
            sends["at"] = START + week * WEEK + pd.Timedelta(hours=hour)
            pd.DataFrame(sends).to_csv(self.file.parent / f"sends/{week}.{hour}.csv", index=False)

    def end_week(self, week):
        live, self.capped = live_record(self.out), set()
        is_new = live and live.as_of == (START + week * WEEK).tz_localize("UTC")
        sent = sorted(ids_in(self.out / "latest")) if is_new else []
        if sent:
            self.world.log(pd.DataFrame({"id": sent, "arm": "coupon", "batch": live.wave}), week)
        self.world.live(week, sent)
        # Lists that were left under an earlier name are still live.
        for out in campaign_folders(self.file.parent):
            self.check(out)

    def check(self, out):
        if not (live := live_record(out)):
            return
        latest, drawn = out / "latest", read_assignments(ledger_folder(out) / live.ledger_entry)
        listed, held_out = ids_in(latest), set(drawn["person_id"][drawn["reason"] == "holdout"])
        assert held_out and not listed & (self.known_opt_outs | self.forgotten | held_out)
        assert ids_in(latest, "crm/braze/send/*.csv", "external_id") == listed
        assert ids_in(latest, "crm/mailchimp/send/*.csv", "Email") == {f"{each}@example.org" for each in listed}
        assert set(pd.read_parquet(latest / "targets.parquet")["person_id"]) == listed
        assert (
            set(drawn["person_id"][drawn["rank"].notna()]) - listed - self.forgotten
            <= ids_in(latest, "removals.csv") | self.being_forgotten
        )
        for file in json.loads((latest / "manifest.json").read_bytes())["files"]:
            assert sha256(latest / file["path"]) == file["sha256"]


@pytest.mark.parametrize(
    ("seed", "weeks"),
    [
        (0, 6),
        pytest.param(1, 12, marks=pytest.mark.long),
        pytest.param(2, 12, marks=pytest.mark.long),
        pytest.param(3, 12, marks=pytest.mark.long),
    ],
)
def test_no_live_file_holds_somebody_opted_out_capped_held_out_or_forgotten(tmp_path, seed, weeks):
    team = Team(tmp_path, seed)
    # After a plain first week, each event comes in two of every five weeks.
    plan = {event: team.random.permutation(weeks - 1) % 5 < (1 if event == "hold" else 2) for event in EVENTS}
    team.play(1, set())
    for week in range(2, weeks + 1):
        team.play(week, {event for event in EVENTS if plan[event][week - 2]})
    assert team.published >= weeks // 2

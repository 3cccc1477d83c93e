"""For the evaluate step: puts the run's models before the gate, and keeps count of the campaign's looks."""

from dataclasses import replace

from liftline.models.evaluation.gate import Gate
from liftline.models.evaluation.looks import LATER_LIST, Standard
from liftline.pipelines.publishing.latest import locked_latest
from liftline.pipelines.steps.audience_rule import EvidenceRows
from liftline.pipelines.store.dataset import Dataset
from liftline.pipelines.store.run import Run
from liftline.pipelines.targeting.policy import policy_of
from liftline.pipelines.training.claims import Precedents, messages_in_use
from liftline.pipelines.training.fading import rows_that_found
from liftline.pipelines.training.incumbent import Judged, choose_model, find_incumbent, retrained_model
from liftline.pipelines.training.looks import question_of, read_looks, save_looks, sketch_rows


class Judging:
    """The retrained model and the incumbent, each with its predictions for the rows that can judge it."""

    def __init__(self, run: Run, precedents: Precedents, evidence: EvidenceRows, eligible: int) -> None:
        self.run, self.precedents, self.evidence, self.eligible = run, precedents, evidence, eligible
        record, data = run.record, evidence.data
        usable = evidence.recent & ~rows_that_found(data, record.effect_moved_in, precedents)
        self.retrained = retrained_model(run.folder, data, usable, str(record.learner), record.order_measures)
        self.incumbent = None
        # A table's own people must be scored by models that did not see them, and the incumbent may have.
        if precedents.in_use and not run.campaign.sources.scores_own_rows:
            rows = self.retrained.rows
            self.incumbent = find_incumbent(run.folder, data, rows, precedents.in_use, record.order_measures)

    def look(self) -> tuple[Standard, Judged, list[str]]:
        """Judges by the standard that the campaign's earlier looks leave, and records this one."""
        run, evidence, record = self.run, self.evidence, self.run.record
        if record.control_is_message:
            return LATER_LIST, *self.judge(LATER_LIST, evidence.data)
        question = question_of(run.folder, run.campaign, record, self.precedents, evidence.data, self.retrained)
        if not self.precedents.is_first_list(messages_in_use(record)):
            standard = read_looks(run.out).as_passed(question)
            return standard, *self.judge(standard, evidence.data)
        sketch = sketch_rows(evidence.data, evidence.recent)
        with locked_latest(run.out):
            looks = read_looks(run.out)
            standard, after = looks.standard_for(question, sketch)
            if evidence.shortfall:
                standard, after = looks.before_looking(sketch), looks
            judged, withheld = self.judge(standard, evidence.data)
            if judged.verdict.rule != "hold" and not withheld:
                after = after.with_pass(question, standard)
            # A backfill can publish nothing.
            if record.intent != "backfill":
                save_looks(run.out, after)
        return standard, judged, withheld

    def judge(self, standard: Standard, data: Dataset) -> tuple[Judged, list[str]]:
        """The gate's verdict on the model that is to make the list, and the messages that it may not choose."""
        judged, newcomers = self._without([], standard, data), self.precedents.newcomers(self.run.record)
        # A message with little evidence widens the list's range, and that alone must not stop a list that was proven.
        is_held = judged.verdict.rule == "hold"
        if is_held and newcomers and (proven := self._without(newcomers, LATER_LIST, data)).verdict.rule != "hold":
            return proven, newcomers
        return judged, []

    def _without(self, withheld: list[str], standard: Standard, data: Dataset) -> Judged:
        record = self.run.record.changed(withheld_messages=withheld)
        # After the effect moved, some rows chose which waves count, and so cannot also be evidence.
        has_moved = bool(record.effect_moved_in)
        gate = Gate(data.trial, policy_of(record), self.eligible, self.evidence.adjustment, held_out_only=has_moved)
        if self.evidence.shortfall:
            standard = replace(standard, error_rate=0)
        return choose_model(gate, standard, data, self.retrained, self.incumbent)

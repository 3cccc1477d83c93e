"""Which of the segments' labels the held-out rows bear out."""

from liftline.models.core.estimate import SegmentEvidence
from liftline.models.core.trial import CONTROL
from liftline.models.evaluation.gate import ModelTest
from liftline.models.targeting.segments import segment_evidence
from liftline.pipelines.store.record import RunRecord


def supported_segments(test: ModelTest, learner: str, record: RunRecord) -> dict[str, SegmentEvidence]:
    """`response` does not look for who is moved, so its groups can be right on average and wrong about most people."""
    if record.control_is_message or learner == "response":
        return {}
    baseline, in_control = (
        each[test.ranking.rows, CONTROL] for each in (test.predicted, test.held_out.scores.outcomes)
    )
    return segment_evidence(test.ranking, baseline, in_control, record.sign, record.binary_outcome)

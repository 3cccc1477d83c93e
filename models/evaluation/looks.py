"""Alpha spending: the error rate that each look at a campaign's evidence may use, until a list has passed.

The looks' rates add up to less than 5%. That bound needs no assumption on how their data overlap, so it also holds for
a log that drops old weeks, a table that is replaced, and models that are refitted.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from liftline.models.core.trial import CONTROL, Trial

CAMPAIGN_ERROR = 0.05
# Of what is left, the most that one look takes. The first takes this, since it decides most campaigns.
LARGEST_SHARE = 0.7
# A full look waits until this share of the evidence is new. Many small looks would each face a higher bar.
LEAST_NEW = 0.2
# What a look in between takes, so that overwhelming evidence never has to wait.
INTERIM_SHARE = 1e-4
# Only the first list to claim an effect can add to the 5%, so each later one faces an ordinary 95% interval.
LATER_LIST_ERROR = 0.025
# What every run of the first release could spend.
UNRECORDED_LOOK_ERROR = CAMPAIGN_ERROR / 12
BUCKETS = 1024


@dataclass(frozen=True)
class Standard:
    """The standard of proof in one run, and what the next look will have to spend."""

    error_rate: float
    """For a first list, of all its tests together. Otherwise of each."""
    is_first_list: bool = True
    is_interim: bool = False
    left: float = 0
    seen: float = 1
    """All the evidence that full looks have seen, as a multiple of that at hand."""
    unused: float = 0
    """The share of the evidence at hand that no full look has seen."""

    def after(self, growth: float) -> Standard:
        """At a full look once new evidence has come, `growth` times that at hand."""
        if not self.is_first_list:
            return self
        new = max(self.unused + growth, LEAST_NEW * (1 + growth))
        spent = self.left * min(1 - (self.seen / (self.seen + new)) ** 0.5, LARGEST_SHARE)
        return Standard(spent, left=self.left - spent, seen=(self.seen + new) / (1 + growth))


FIRST_LOOK = Standard(0, left=CAMPAIGN_ERROR, seen=0, unused=1).after(0)
LATER_LIST = Standard(LATER_LIST_ERROR, is_first_list=False)


@dataclass(frozen=True)
class Question:
    """What a look asked, as three digests."""

    claim: str
    """That these messages move this outcome."""
    evidence: str
    """The rows, and the models' predictions for them."""
    settings: str


@dataclass(frozen=True)
class Look:
    question: Question
    error_rate: float
    is_interim: bool = False
    passed: bool = False


@dataclass(frozen=True)
class Looks:
    """A campaign's looks so far, oldest first."""

    left: float = CAMPAIGN_ERROR
    taken: list[Look] = field(default_factory=list)
    seen: float = 0
    """As `Standard.seen`, in the units of a sketch's sum of squares."""
    sketch: list[float] = field(default_factory=list)
    """Of the evidence at the last full look."""

    @classmethod
    def after_unrecorded(cls, looks: int) -> Looks:
        """However many there were, as much is left as after a first look, so that new evidence can still pass."""
        return cls(max(CAMPAIGN_ERROR - looks * UNRECORDED_LOOK_ERROR, FIRST_LOOK.left))

    def standard_for(self, question: Question, sketch: np.ndarray) -> tuple[Standard, Looks]:
        """With the looks as they are once it has been applied. A question that was paid for costs nothing more."""
        before = self.before_looking(sketch)
        if paid := self._paid_for(question):
            return replace(before, error_rate=paid.error_rate, is_interim=paid.is_interim), self
        last = next((look.question for look in reversed(self.taken) if not look.is_interim), None)
        if last and before.unused < LEAST_NEW and replace(last, evidence=question.evidence) == question:
            spent = INTERIM_SHARE * self.left
            standard, looks = replace(before, error_rate=spent, is_interim=True, left=self.left - spent), self
        else:
            standard = before.after(0)
            looks = replace(self, seen=standard.seen * _size(sketch), sketch=sketch.tolist())
        look = Look(question, standard.error_rate, standard.is_interim)
        return standard, replace(looks, left=standard.left, taken=[*self.taken, look])

    def before_looking(self, sketch: np.ndarray) -> Standard:
        """One by which nothing passes, and so which spends nothing."""
        last = np.array(self.sketch)
        # For evidence that has only grown, the squared correlation is the old part's share.
        shared = max(sketch @ last, 0) ** 2 / _size(sketch) / _size(last) if len(last) else 0
        return Standard(0, left=self.left, seen=self.seen / _size(sketch), unused=max(1 - float(shared), 0))

    def with_pass(self, question: Question, standard: Standard) -> Looks:
        look = Look(question, standard.error_rate, standard.is_interim, passed=True)
        return self if look in self.taken else replace(self, taken=[*self.taken, look])

    def as_passed(self, question: Question) -> Standard:
        """For a proven campaign. The very evidence that passed as a first list gets the same verdict and forecast."""
        rates = [look.error_rate for look in self.taken if look.passed and look.question == question]
        return Standard(rates[-1], left=self.left) if rates else LATER_LIST

    def _paid_for(self, question: Question) -> Look | None:
        same_claim = [look for look in reversed(self.taken) if look.question.claim == question.claim]
        for look in same_claim:
            # Other costs and limits only move the cut along the same ranking.
            if look.question == question or (look.question.evidence == question.evidence and not look.is_interim):
                return look
        # Once a claim has passed, as a draft or a list that waits, asking again cannot add to the campaign's error.
        return Look(question, FIRST_LOOK.error_rate) if any(look.passed for look in same_claim) else None


def sketch_of(trial: Trial, keys: np.ndarray) -> np.ndarray:
    """A count sketch of what each row adds to a comparison of arms. `keys` name the rows alike in every run.

    Two sketches correlate as those comparisons do, and neither says anything of a person.
    """
    is_high = trial.outcome > trial.outcome.mean()
    contrast = np.where(trial.arm == CONTROL, -1, 1) * (1 - trial.probability)
    hashes = pd.util.hash_array(keys)
    bucket, sign = (hashes % BUCKETS).astype(int), np.where(hashes >> 63, 1, -1)
    return np.bincount(bucket, sign * contrast * (is_high - is_high.mean()), BUCKETS).round(6)


def _size(sketch: np.ndarray) -> float:
    return max(float(sketch @ sketch), 1e-12)

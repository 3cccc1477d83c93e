"""Which columns the send seems to have changed: the outcome, and likely leaks. The tests are validation's own."""

from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse

import numpy as np
import pandas as pd

from liftline.models.core.trial import Trial
from liftline.models.diagnostics.balance import FALSE_ALARM_RATE, balance
from liftline.models.diagnostics.leaks import MAX_OUTCOME_EXPLAINED, outcome_explained
from liftline.pipelines.config.campaign import Features
from liftline.pipelines.tools.init import names
from liftline.pipelines.tools.init.draft import Setting, fill_in, guess, sentence
from liftline.pipelines.tools.init.samples import Sample

# Of what a first measurement leaves unexplained. A second one from before the send adds a few percent.
MAX_REMAINDER_EXPLAINED = 1 / 3


@dataclass
class Evidence:
    sample: Sample
    columns: list[str]
    """Those that would be features."""
    units: pd.DataFrame
    """The arm, wave and probability of one row of `sample` for each randomised unit."""

    @cached_property
    def features(self) -> dict[str, np.ndarray]:
        return {column: self._encode(column) for column in self.columns}

    def _encode(self, column: str) -> np.ndarray:
        if column in self.sample.numbers:
            return self.sample.numbers[column].to_numpy(np.float32)[:, None]
        if column in self.sample.times:
            return self.sample.times[column].rank().to_numpy(np.float32)[:, None]
        return _one_hots(self.sample.text[column])

    @cached_property
    def unbalanced(self) -> dict[str, float]:
        """The columns that differ between the arms, with their p."""
        if not self.columns or self.units["arm"].nunique() < 2:
            return {}
        rows = self.units.assign(unit=self.units.index, outcome=0)
        trial = Trial.from_frame(rows, list(rows["arm"].unique()))
        p = balance(trial, np.hstack([each[rows.index] for each in self.features.values()])).feature_p
        owners = np.repeat(self.columns, [each.shape[1] for each in self.features.values()])
        smallest = pd.Series(p).groupby(owners, sort=False).min()
        return dict(smallest[smallest < FALSE_ALARM_RATE])

    def restates_the_arm(self, column: str) -> bool:
        values = self.sample.text[column][self.units.index]
        return len(self.units) > 0 and values.groupby(self.units["arm"]).nunique(dropna=False).max() == 1

    def find_outcome(self) -> Setting:
        varying = [
            column for column in self.columns if column in self.sample.numbers and self.sample.levels[column] > 1
        ]
        ranked = sorted(filterfalse(self.restates_the_arm, varying), key=self._claim_to_be_outcome, reverse=True)
        likely = [each for each in ranked if each in self.unbalanced or self._is_named_as_outcome(each)]
        # A column that only differs between the arms may as well be a flaw in the draw.
        if not likely or not (
            _sounds_like_an_outcome(likely[0]) or (len(likely) == 1 and self.sample.is_binary(likely[0]))
        ):
            return fill_in("what the campaign should change, among {}", ranked or self.columns)
        reason = "differs between the arms" if likely[0] in self.unbalanced else "by its name"
        others = [*likely[1:], *(each for each in ranked if each not in likely)]
        return guess(likely[0], f"{reason}; or {{}}", others) if others else guess(likely[0], reason)

    def _is_named_as_outcome(self, column: str) -> bool:
        return _sounds_like_an_outcome(column) and (self.sample.is_binary(column) or names.OUTCOME.is_all_of(column))

    def _claim_to_be_outcome(self, column: str) -> tuple[bool, bool, bool, bool, float]:
        is_named, is_binary = _sounds_like_an_outcome(column), self.sample.is_binary(column)
        # Of steps such as visit and purchase, the commonest gives the most to learn from.
        rate = self.sample.numbers[column].mean() if is_binary else 0
        return is_named, is_named and names.OUTCOME.is_all_of(column), column in self.unbalanced, is_binary, rate

    def find_leaks(self, outcome: str | None) -> dict[str, str]:
        """The evidence against each suspect. `outcome` is None if it is not a column of this file."""
        found = {column: self._against(column, outcome) for column in self.columns if column != outcome}
        suspects = [column for column, reasons in found.items() if reasons and not self.restates_the_arm(column)]
        for column in filter(self.sample.is_binary, [column for column, reasons in found.items() if not reasons]):
            for suspect in suspects:
                if _explained(self.features[suspect], self.sample.numbers[column]) > MAX_OUTCOME_EXPLAINED:
                    found[column] = [sentence("follows from {}", suspect)]
        return {column: ", and ".join(reasons) for column, reasons in found.items() if reasons}

    def _against(self, column: str, outcome: str | None) -> list[str]:
        reasons = []
        if column in self.unbalanced:
            p = f"p = {self.unbalanced[column]:.1g}" if self.unbalanced[column] > 1e-9 else "p < 1e-9"
            reasons.append("restates the arm" if self.restates_the_arm(column) else f"differs between the arms ({p})")
        if outcome:
            result = self.sample.numbers[outcome]
            if (explained := _explained(self.features[column], result)) > MAX_OUTCOME_EXPLAINED:
                reasons.append(f"explains {explained:.0%} of the outcome")
            elif self._only_with(column, result):
                reasons.append("is 0 or blank for everybody without the outcome")
            elif earlier := self._measured_again(column, result):
                reasons.append(sentence("gives away much of the outcome when compared with {}", earlier))
            elif not reasons and self._is_named_as_outcome(column):
                reasons.append("is named like a second outcome")
        return reasons

    def _measured_again(self, column: str, result: pd.Series) -> str | None:
        """Where the outcome is a change, as from support_1 to support_2, neither column shows it alone."""
        pattern, text = names.ROUND.sub("#", column), self.sample.text
        for earlier in self.columns[: self.columns.index(column)][::-1]:
            if names.ROUND.sub("#", earlier) == pattern:
                both = _one_hots(text[earlier].fillna("") + "\n" + text[column].fillna(""))
                together, alone = _explained(both, result), _explained(self.features[earlier], result)
                return earlier if together - alone > MAX_REMAINDER_EXPLAINED * (1 - alone) > 0 else None
        return None

    def _only_with(self, column: str, result: pd.Series) -> bool:
        numbers = self.sample.numbers.get(column)
        present = self.sample.text[column].notna() if numbers is None else numbers.fillna(0) != 0
        expected = present.sum() * (result == 0).mean()
        return bool(expected >= 10 and not (present & (result == 0)).any())


def _one_hots(values: pd.Series) -> np.ndarray:
    common = values.value_counts().index[: Features().max_levels]
    return (common.get_indexer(values)[:, None] == np.arange(max(len(common), 1))).astype(np.float32)


def _explained(feature: np.ndarray, target: pd.Series) -> float:
    known = target.notna().to_numpy()
    return outcome_explained(feature[known], target[known].rank().to_numpy()) if target.nunique() > 1 else 0


def _sounds_like_an_outcome(column: str) -> bool:
    kinds = (names.OUTCOME, names.GOAL, names.LOSS, names.ENGAGEMENT, names.AMOUNT)
    return column not in names.EARLIER and any(column in words for words in kinds)

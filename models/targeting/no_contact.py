"""Against no contact: control gets nothing, so a person is contacted only where that is expected to pay."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from liftline.models.core.estimate import SegmentEvidence
from liftline.models.core.parts import Parts
from liftline.models.targeting.aiming import Aim, Ranked
from liftline.models.targeting.allocation import allocate, best_arm
from liftline.models.targeting.apportioning import Units, all_units, extremes_of
from liftline.models.targeting.list_design import Design, Tests, design_list
from liftline.models.targeting.options import Options, pick
from liftline.models.targeting.policy import Policy, UniformsFor
from liftline.models.targeting.segments import segments


class AgainstNoContact(Policy):
    first_message = 1
    cuts_by_rank = True

    def _over_control(self, cost: np.ndarray) -> np.ndarray:
        return cost

    def _best_message(self, net: np.ndarray) -> np.ndarray:
        return best_arm(net)

    def design(
        self,
        units: Parts[Units],
        for_everyone: int | None,
        holdout: float,
        explore: float,
        uniforms: UniformsFor,
        tests: Tests | None = None,
    ) -> tuple[Parts[np.ndarray], Design]:
        extremes = extremes_of(units)
        offered = units.map(lambda part: replace(part, options=part.options.only(for_everyone, extremes)))
        tests, aim = tests or Tests.none(self.limits), None
        # A list for everyone has no proven ranking to aim by.
        if for_everyone is None:
            aim = self.aim(units, tests.for_planning(self.list_stretch(holdout, explore) * self.plannable), explore)
        return all_units(units), design_list(offered, self.plannable, holdout, explore, tests=tests, aim=aim)

    def aim(self, units: Parts[Units], limits: np.ndarray, explore: float, share: float = 1) -> Aim:
        if not (self.gain_error and explore):
            return Aim.even(limits)
        return Ranked.sample(units, limits, share).for_list(self.gain_error, explore)

    def takes_part(self, planned: np.ndarray) -> np.ndarray:
        return np.ones(len(planned), bool)

    def is_explored(self, drawn_at_random: np.ndarray, message: np.ndarray, planned: np.ndarray) -> np.ndarray:
        return drawn_at_random

    def gain(self, net: np.ndarray, message: np.ndarray) -> np.ndarray:
        return pick(net, message)

    def segments(
        self,
        predicted: np.ndarray,
        arms: Sequence[str],
        mean_baseline: float,
        binary: bool,
        evidence: Mapping[str, SegmentEvidence],
    ) -> pd.Series:
        return segments(predicted, mean_baseline, self.sign, binary, evidence)

    def choose(self, options: Options, limits: np.ndarray, ties: np.ndarray, for_everyone: int | None) -> np.ndarray:
        return allocate(options.only(for_everyone), limits, ties)

    def share_reached(self, options: Options, limits: np.ndarray, for_everyone: int | None) -> float:
        return 1

    def list_stretch(self, holdout: float, explore: float) -> float:
        return (1 - explore) / (1 - holdout)

    def sole_message(self, for_everyone: int | None) -> int | None:
        return for_everyone

    def explore(self, planned: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return self._random_order(len(planned), random).argmax(axis=1)

"""What an outcome is worth, what contact costs, how much of it is allowed, and how a list follows from those.

`AgainstNoContact` and `MessageAgainstMessage` are the two policies. Their callers need not know which they have.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from liftline.models.core.estimate import SegmentEvidence
from liftline.models.core.parts import Parts
from liftline.models.metrics.effects import uplift_of
from liftline.models.targeting.aiming import Aim
from liftline.models.targeting.apportioning import Units
from liftline.models.targeting.list_design import Design, Tests
from liftline.models.targeting.options import BUDGET, CAPS, NO_CONTACT, TARGETS, Options
from liftline.models.targeting.order_costs import OrderCosts, priced

# Redemptions and orders are a matter of chance, and their rate is an estimate, so some of the budget stays unspent.
RESERVE_DEVIATIONS, RESERVE_SHARE = 3, 0.05

UniformsFor = Callable[[str], Parts[np.ndarray]]
"""Gives each unit a repeatable number in [0, 1), independent for each purpose that is named."""


@dataclass(frozen=True)
class Policy(ABC):
    """A parameter `for_everyone` is the message that the gate chose for all, or None if the model chooses.

    A parameter `orders` is people by arms by the measures of `order_costs`, and may be left out if there are none.
    """

    value: float
    """Of one outcome. Negative where the goal is fewer."""
    contact_cost: np.ndarray
    redemption_cost: np.ndarray
    limits: np.ndarray
    """The budget, the most rows, and the most rows of each message. Infinite where there is none."""
    one_per_household: bool = False
    outcome_size: float = 1
    """The mean square of the outcome over its mean: 1 for yes or no."""
    order_costs: OrderCosts = field(default_factory=OrderCosts)
    uplift_error: float | None = None
    """The standard error of the predicted uplift of one row of a list. Without it, nothing random is aimed."""

    first_message: ClassVar[int]
    """Its position among the arms, of which control is the first."""
    cuts_by_rank: ClassVar[bool]
    """Whether a shorter list keeps those who gain most, and not a random share."""

    @classmethod
    def free(cls, messages: int) -> Self:
        """With no costs and no limits."""
        return cls(1, np.zeros(messages), np.zeros(messages), np.full(2 + messages, np.inf))

    @property
    def sign(self) -> int:
        return 1 if self.value > 0 else -1

    @property
    def gain_error(self) -> float | None:
        return self.uplift_error and self.uplift_error * abs(self.value)

    @property
    def in_use(self) -> np.ndarray:
        """Which messages have a cap above 0."""
        return self.limits[CAPS] > 0

    @property
    def plannable(self) -> np.ndarray:
        """The limits, less a reserve for more redemptions or larger orders than expected."""
        budget = self.limits[BUDGET]
        # What one buyer costs, with each weighted by their own cost. The spend's variance is this times the spend.
        per_buyer = np.max(self.redemption_cost * self.outcome_size + self.order_costs.rates @ self.order_costs.sizes)
        if np.isinf(budget) or not per_buyer:
            return self.limits
        deviation = np.sqrt(per_buyer * budget)
        reserve = min(RESERVE_DEVIATIONS * deviation + RESERVE_SHARE * budget, budget / 2)
        return np.r_[budget - reserve, self.limits[TARGETS:]]

    def of_messages(self, by_arm: np.ndarray) -> np.ndarray:
        return by_arm[:, self.first_message :]

    def with_control(self, against_control: np.ndarray) -> np.ndarray:
        """As a table by messages. Against itself, control gains 0."""
        return self.of_messages(np.pad(against_control, ((0, 0), (1, 0))))

    def row_share(self, unit: np.ndarray) -> np.ndarray:
        """Each person's share of a row of the list, which a household may have in common."""
        return 1 / np.bincount(unit)[unit] if self.one_per_household else np.ones(len(unit))

    def cost(self, outcomes: np.ndarray, unit: np.ndarray, orders: np.ndarray | None = None) -> np.ndarray:
        """People by messages. Everybody who has the outcome redeems, also those who would have had it anyway."""
        return self._cost(outcomes, unit, orders, self.order_costs.rates)

    def net(self, outcomes: np.ndarray, unit: np.ndarray, orders: np.ndarray | None = None) -> np.ndarray:
        """The gain over control. A cost that the outcome is already net of is not taken a second time."""
        cost = self._cost(outcomes, unit, orders, self.order_costs.charged(self.value))
        return self.value * self.with_control(uplift_of(outcomes)) - self._over_control(cost)

    def _cost(self, outcomes: np.ndarray, unit: np.ndarray, orders: np.ndarray | None, rates: np.ndarray) -> np.ndarray:
        cost = self.row_share(unit)[:, None] * self.contact_cost + self.redemption_cost * self.of_messages(outcomes)
        if not rates.size:
            return cost
        assert orders is not None, "These costs depend on people's orders."
        return cost + priced(self.of_messages(orders), rates)

    def options(self, predicted: np.ndarray, unit: np.ndarray, orders: np.ndarray | None = None) -> Options:
        """`unit` numbers the units from 0, with no gaps."""
        net, cost = (
            np.column_stack([np.bincount(unit, column) for column in table.T]).astype(float)
            for table in (self.net(predicted, unit, orders), self.cost(predicted.clip(0), unit, orders))
        )
        return Options(net, cost, np.bincount(unit, self.row_share(unit)).round().astype(float))

    def message_for(
        self, predicted: np.ndarray, for_everyone: int | None, orders: np.ndarray | None = None
    ) -> int | None:
        """For one person, whose outcome under each arm is the one row of `predicted`. None is no contact.

        The limits play no part, except that a message with a cap of 0 is never chosen.
        """
        net = self.options(predicted, np.zeros(1, int), orders).only(for_everyone).net
        (message,) = self._best_message(np.where(self.in_use, net, -np.inf))
        return None if message == NO_CONTACT else int(message)

    def aim(self, units: Parts[Units], limits: np.ndarray, explore: float, share: float = 1) -> Aim:
        """Of the exploration in a model's list. `units` are that `share` of the audience, and `limits` are theirs."""
        return Aim.even(limits)

    def _random_order(self, rows: int, random: np.random.Generator) -> np.ndarray:
        """Rows by messages: random priorities, which put those in use at least 1 above the others."""
        return random.random((rows, len(self.in_use))) + 2 * self.in_use

    # Costs and gains

    @abstractmethod
    def _over_control(self, cost: np.ndarray) -> np.ndarray:
        """People by messages: how much more each costs than control."""

    @abstractmethod
    def _best_message(self, net: np.ndarray) -> np.ndarray:
        """For each row, were there no limits."""

    # The list

    @abstractmethod
    def design(
        self,
        units: Parts[Units],
        for_everyone: int | None,
        holdout: float,
        explore: float,
        uniforms: UniformsFor,
        tests: Tests | None = None,
    ) -> tuple[Parts[np.ndarray], Design] | None:
        """Which units the list's experiment covers, and its design. None if the limits allow nobody."""

    @abstractmethod
    def takes_part(self, planned: np.ndarray) -> np.ndarray:
        """Which covered units get an assignment, by the message that was planned for each."""

    @abstractmethod
    def is_explored(self, drawn_at_random: np.ndarray, message: np.ndarray, planned: np.ndarray) -> np.ndarray:
        """Whose `reason` is to explore."""

    @abstractmethod
    def gain(self, net: np.ndarray, message: np.ndarray) -> np.ndarray:
        """What orders the list: each person's gain from their message, over what they would otherwise get."""

    @abstractmethod
    def segments(
        self,
        predicted: np.ndarray,
        arms: Sequence[str],
        mean_baseline: float,
        binary: bool,
        evidence: Mapping[str, SegmentEvidence],
    ) -> pd.Series:
        """Each person's `segment`."""

    # Trying a list on an experiment's rows, for the gate and the forecast

    @abstractmethod
    def choose(self, options: Options, limits: np.ndarray, ties: np.ndarray, for_everyone: int | None) -> np.ndarray:
        """Each unit's message, before any is held out or explored."""

    @abstractmethod
    def share_reached(self, options: Options, limits: np.ndarray, for_everyone: int | None) -> float:
        """The random share of the units to which the limits let `choose` be applied."""

    @abstractmethod
    def list_stretch(self, holdout: float, explore: float) -> float:
        """How many times the limits the model may plan for, given that some of its choices are not sent."""

    @abstractmethod
    def sole_message(self, for_everyone: int | None) -> int | None:
        """The message, if the list can hold no other but by exploring."""

    @abstractmethod
    def explore(self, planned: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The message that each row would get if it were explored."""

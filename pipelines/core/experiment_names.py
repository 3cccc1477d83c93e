"""Headers under which exports say which experiment a row is from."""

import re

from liftline.pipelines.core.personal import words

_LABEL = "( ?(id|key|name|code|slug))"
EXPERIMENT = re.compile(rf"(experiment|ab ?test|a b test|feature flag){_LABEL}?|(exp|test|study|trial|flag){_LABEL}")
# One test may run under several of these, as with a campaign for each language.
CAMPAIGN = re.compile(rf"(campaign|journey|flow|canvas|promotion|promo|exp|test|study){_LABEL}?")


def names_experiments(header: str) -> bool:
    return bool(EXPERIMENT.fullmatch(" ".join(words(header))))


def may_name_experiments(header: str) -> bool:
    return names_experiments(header) or bool(CAMPAIGN.fullmatch(" ".join(words(header))))

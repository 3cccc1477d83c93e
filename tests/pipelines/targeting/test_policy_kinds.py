"""What the two policies do differently for the same predictions."""

import numpy as np
import pytest

from liftline.models.targeting.no_contact import AgainstNoContact
from liftline.models.targeting.versus import MessageAgainstMessage

# The outcome under control, and under two other arms.
PUT_OFF, PERSUADED = np.array([[0.3, 0.2, 0.1]]), np.array([[0.3, 0.4, 0.5]])


@pytest.mark.parametrize(
    ("kind", "predicted", "for_everyone", "caps", "message"),
    [
        (AgainstNoContact, PUT_OFF, None, [9, 9], None),
        (AgainstNoContact, PUT_OFF, 1, [9, 9], 1),
        (AgainstNoContact, PERSUADED, None, [9, 9], 1),
        (AgainstNoContact, PERSUADED, None, [9, 0], 0),
        (MessageAgainstMessage, PUT_OFF, None, [9, 9, 9], 0),
        (MessageAgainstMessage, PUT_OFF, None, [0, 9, 9], 1),
        (MessageAgainstMessage, PERSUADED, 0, [9, 9, 9], 0),
    ],
)
def test_the_message_for_one_person(kind, predicted, for_everyone, caps, message):
    policy = kind(1, np.zeros(len(caps)), np.zeros(len(caps)), np.r_[np.inf, np.inf, caps])
    assert policy.message_for(predicted, for_everyone) == message

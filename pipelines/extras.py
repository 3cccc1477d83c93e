"""Refuses early when an optional extra is needed and missing."""

from liftline.pipelines.errors import InputError


def require_sequence_extra() -> None:
    from liftline.models.sequence.learner import is_installed

    if not is_installed():
        raise InputError('features.sequence needs an extra. Install it with: pip install ".[sequence]"')

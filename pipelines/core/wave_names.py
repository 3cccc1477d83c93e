"""Tells a wave's column by its name from a count, such as sum_game_rounds, that only shares a word with one."""

import re

from liftline.pipelines.core.personal import words

_WAVE = re.compile(
    r"((send|sent|mail|mailing|email|campaign|test|experiment|exposure|assignment) )?"
    r"(wave|batch|flight|mailing|send|drop|campaign|cohort|phase|period|date|day|week|month|year)"
    r"( (id|no|nr|num|number|name|code|index))?"
)


def plainly_names_a_wave(column: str) -> bool:
    return bool(_WAVE.fullmatch(" ".join(words(column))))

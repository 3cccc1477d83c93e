"""The dated files beside the sends: events, votes and surveys, and the outcome that they offer."""

import pandas as pd

from liftline.pipelines.tools.init import names
from liftline.pipelines.tools.init.columns import categories, is_id, named, time_of
from liftline.pipelines.tools.init.draft import Setting, Settings, fill_in, guess
from liftline.pipelines.tools.init.orders import with_orders_query
from liftline.pipelines.tools.init.samples import Sample

MAX_EVENT_TYPES = 5000
Log = tuple[Sample, Settings]


def describe_log(sample: Sample, person: Setting) -> tuple[str, Settings]:
    """Its role and its settings."""
    labelled = [column for column in categories(sample, MAX_EVENT_TYPES) if not is_id(sample, column)]
    labelled = [column for column in labelled if column != person.value]
    if names.ELECTION.among([sample.name, *sample.columns]):
        return "votes", {"id": person, "time": time_of(sample, names.ELECTION)} | _votes(sample, labelled)
    settings = {"id": person, "time": time_of(sample)}
    if names.SURVEY.among([sample.name, *sample.columns]):
        return "surveys", settings | _survey(sample, labelled, person)
    settings |= _event_type(sample, labelled) | _event_value(sample) | _event_id(sample, person)
    return "events", with_orders_query(sample, settings)


def _first(found: list[str], request: str, offer: list[str]) -> Setting:
    return guess(found[0], "by its name") if found else fill_in(f"{request}, among {{}}", offer)


def _votes(sample: Sample, labelled: list[str]) -> Settings:
    voted = [column for column in names.VOTED.among(sample.numbers) if column not in sample.times]
    kinds = [column for column in labelled if column not in voted]
    likely = names.KIND.among(names.ELECTION.among(kinds)) or names.ELECTION.among(kinds) or names.KIND.among(kinds)
    settings = {"type": _first(likely, "the column for general, primary and so on", kinds or sample.columns)}
    return settings | ({"voted": guess(voted[0], "holds yes and no")} if voted else {})


def _survey(sample: Sample, labelled: list[str], person: Setting) -> Settings:
    questions = [column for column in names.QUESTION.among(labelled) if column not in names.ANSWER]
    rest = [column for column in sample.columns if column not in (*questions, *sample.times, person.value)]
    answer = _first(names.ANSWER.among(rest) or (rest if len(rest) == 1 else []), "the column of answers", rest)
    return {"answer": answer} | ({"question": guess(questions[0], "by its name")} if questions else {})


def _event_type(sample: Sample, labelled: list[str]) -> Settings:
    worded = [column for column in labelled if column not in sample.numbers]
    by_value = [column for column in worded if len(names.EVENT_NAME.among(sample.labels(column)[:50])) > 1]
    likely = names.EVENT_TYPE.among(labelled) or by_value
    whole_file = names.EVENT_NAME.find(" ".join([sample.name, *names.ID.among(sample.columns)]))
    # In a file of orders, a column such as payment_type is no event type.
    if not likely and not whole_file:
        likely = names.KIND.among(worded) or [each for each in worded if names.EVENT_NAME.among(sample.labels(each))]
    if likely:
        best = (names.KIND.among(likely) or likely)[0]
        return {"type": guess(best, "holds {}", sample.labels(best))}
    name = whole_file or "_".join(word for word in names.words(sample.name) if not word.isdigit()) or "event"
    return {"event": guess(name, "a name for all its rows, as no column seems to give their type")}


def _event_value(sample: Sample) -> Settings:
    amounts = [column for column in sample.numbers if column not in sample.times and column not in names.ID]
    found = names.AMOUNT.among(amounts) or [each for each in amounts if (sample.numbers[each].dropna() % 1).any()]
    # The whole order's, rather than a line's, its tax or its refund.
    found.sort(key=lambda each: (each in names.REFUND, not names.TOTAL.is_all_of(each), each not in names.TOTAL))
    return {"value": guess(found[0], "holds amounts")} if found else {}


def _event_id(sample: Sample, person: Setting) -> Settings:
    for column in names.ID.among(sample.columns):
        # An order's number repeats on each of its lines, which are no duplicates.
        names_a_row = sample.is_unique(column) and sample.levels[column] == len(sample.text.drop_duplicates())
        if column != person.value and names_a_row and sample.text[column].notna().all():
            return {"event_id": guess(column, "rows that repeat it count once")}
    return {}


def survey_outcome(sample: Sample, settings: Settings) -> Settings:
    question, answer = named(settings.get("question")), named(settings["answer"])
    outcome, answers = {}, sample.labels(answer) if answer else []
    if question:
        asked = sample.labels(question)
        outcome["question"] = guess(asked[0], "the only one") if len(asked) == 1 else fill_in("one of {}", asked)
    silent = names.NO_ANSWER.among(answers)
    scale = [each for each in answers if each not in silent]
    if len(scale) > 1 and all(map(str.isdecimal, scale)):
        outcome["scale"] = guess(sorted(scale, key=int), "from farthest to nearest: reverse it if 1 is best")
    else:
        outcome["scale"] = fill_in("in brackets, from farthest from you to nearest: {}", sorted(scale))
    return outcome | ({"no_answer": guess(silent, "not on the scale")} if silent else {})


def election_outcome(sample: Sample, settings: Settings, first_send: pd.Timestamp | None) -> Setting | None:
    held = sample.times.get(str(settings["time"].value))
    if held is None or first_send is None or not (held >= first_send).any():
        return None
    return guess(str(held[held >= first_send].min().date()), "the first election after the send")


def event_types(logs: list[Log]) -> list[str]:
    kinds = []
    for sample, settings in logs:
        column = named(settings.get("type"))
        kinds += sample.labels(column) if column else [str(settings["event"].value)]
    return list(dict.fromkeys(kinds))


def events_outcome(logs: list[Log]) -> Setting:
    kinds, with_value = event_types(logs), []
    for sample, settings in logs:
        column, value = named(settings.get("type")), named(settings.get("value"))
        if column and value:
            valued = set(sample.text[column][sample.numbers[value] > 0])
            with_value += [label for label in sample.labels(column) if label.lower() in valued]
    goals = names.GOAL.among(kinds)
    # The whole name first: order_cancelled is no order.
    for likely in (list(filter(names.GOAL.is_all_of, goals)), goals, with_value, kinds):
        if len(likely) == 1:
            others = [kind for kind in kinds if kind not in likely]
            return guess(likely, "any of these counts; or {}", others) if others else guess(likely, "the only event")
    return fill_in("in brackets, the events that the campaign should cause, among {}", kinds)

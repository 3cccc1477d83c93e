"""Works out which file is which."""

from dataclasses import dataclass, field

from liftline.pipelines.core.wording import choices
from liftline.pipelines.errors import InputError
from liftline.pipelines.tools.init import names
from liftline.pipelines.tools.init.arms import find_arm_names
from liftline.pipelines.tools.init.columns import (
    count_among,
    is_code,
    matching_id,
    named,
    overlap,
    own_id,
    same_name,
    time_of,
)
from liftline.pipelines.tools.init.design import (
    ENOUGH_EVIDENCE,
    arm_evidence,
    find_arm,
    find_blank_arm,
    find_control,
    find_probability,
    find_wave,
    wave_columns,
)
from liftline.pipelines.tools.init.draft import Setting, Settings, fill_in, guess
from liftline.pipelines.tools.init.logs import Log, describe_log
from liftline.pipelines.tools.init.row_filter import columns_of_event_kinds, find_event_kinds, find_where
from liftline.pipelines.tools.init.samples import Sample

MAY_REPEAT = ("events", "lookups")


@dataclass
class Roles:
    sources: dict[str, list[Log]] = field(default_factory=dict)
    unused: list[Sample] = field(default_factory=list)

    def add(self, role: str, sample: Sample, settings: Settings) -> None:
        if role in self.sources and role not in MAY_REPEAT:
            self.unused.append(sample)
        else:
            self.sources.setdefault(role, []).append((sample, settings))

    def get(self, role: str) -> Log | None:
        return self.sources[role][0] if role in self.sources else None

    @property
    def assignments(self) -> Log:
        return self.get("table") or self.sources["exposures"][0]

    @property
    def ids(self) -> list[tuple[Sample, str]]:
        found = filter(None, map(self.get, ("table", "exposures", "people", "audience")))
        return [(sample, column) for sample, settings in found if (column := named(settings.get("id")))]


def find_roles(samples: list[Sample], arm: str | None = None) -> Roles:
    """`arm` is the name of the arm's column, if the user gave it."""
    main = max(_with_column(samples, arm) if arm else samples, key=_looks_like_assignments)
    arm = same_name(main, arm) if arm else None
    # People first, and the widest of them, since the rest are matched with their ids and columns.
    others = sorted(set(samples) - {main}, key=lambda each: (-len(each.columns), each.name))
    others.sort(key=lambda each: (not _valid_from(each), each.name not in names.PEOPLE_FILE))
    roles = Roles(unused=[each for each in others if _is_more_of(each, main)])
    others = [each for each in others if each not in roles.unused]
    audiences = [each for each in others if _shares_features(each, main)]
    person = own_id(main, others, main.columns)
    joined = [each for each in others if each not in audiences and person and matching_id(each, [(main, person)])]
    kinds = find_event_kinds(main, person) if person and main.times else None
    if kinds or any(main.times or each.times for each in joined if each.name not in names.OPT_OUT_FILE):
        _add_exposures(roles, main, str(person), arm)
    else:
        _add_table(roles, main, others, arm)
        for audience in audiences:
            found = matching_id(audience, roles.ids)
            roles.add("audience", audience, {"id": found} if found else {})
            others.remove(audience)
    for sample in others:
        _place(roles, sample)
    if exposures := roles.get("exposures"):
        _complete_logs(roles, *exposures)
    if kinds and roles.sources.keys().isdisjoint({"events", "votes", "surveys"}):
        _add_reactions(roles, main, kinds)
    return roles


def _with_column(samples: list[Sample], arm: str) -> list[Sample]:
    if found := [sample for sample in samples if same_name(sample, arm)]:
        return found
    known = dict.fromkeys(column for sample in samples for column in sample.columns)
    raise InputError(f"No file has a column '{arm}', which --arm names. {choices(arm, known)}")


def _add_reactions(roles: Roles, log: Sample, kinds: str) -> None:
    """With no other events, the outcome is among the log's own."""
    sends, settings = roles.assignments
    reactions = [label for label in log.labels(kinds) if label not in sends.kept[kinds]]
    where = Setting({kinds: guess(reactions, "what people did")})
    events = {"id": settings["id"], "time": settings["time"], "type": Setting(kinds), "where": where}
    roles.add("events", log.only(kinds, reactions), events)


def _complete_logs(roles: Roles, sends: Sample, settings: Settings) -> None:
    # One export may hold both the people and their arms.
    describes_people = sends.is_unique(str(settings["id"].value)) and len(sends.columns) > len(settings) + 1
    if describes_people and "people" not in roles.sources:
        roles.add("people", sends, {"id": settings["id"]})
    if "holdout" in roles.sources and not named(settings["arm"]):
        del settings["arm"]


def _looks_like_assignments(sample: Sample) -> tuple[float, int]:
    if sample.text.empty or sample.name in names.OPT_OUT_FILE or len(sample.columns) == 1:
        return -1, 0
    by_name = 2 * (sample.name in names.SENDS_FILE) + 2.5 * bool(names.SEND_TIME.among(sample.times))
    by_name += 4 * bool(columns_of_event_kinds(sample) and names.CAMPAIGN.among(sample.columns))
    by_name -= 3 * (sample.name in names.CONTROL)
    return max(arm_evidence(sample).values(), default=0) + by_name, len(sample.columns)


def _is_list(sample: Sample) -> bool:
    return sample.name in names.OPT_OUT_FILE or sample.name in names.CONTROL


def _is_more_of(sample: Sample, main: Sample) -> bool:
    """As June's sheet is of May's. One source cannot hold both, but it is no audience or log of events either."""
    if set(sample.columns) != set(main.columns) or _is_list(sample):
        return False
    return sample.name in names.SENDS_FILE or max(arm_evidence(sample).values(), default=0) >= ENOUGH_EVIDENCE


def _shares_features(sample: Sample, table: Sample) -> bool:
    shared = [column for column in sample.columns if same_name(table, column) and column not in sample.times]
    return not _is_list(sample) and len(shared) > max(1, len(sample.columns) / 2)


def _add_exposures(roles: Roles, log: Sample, person: str, arm: str | None) -> None:
    time = time_of(log, names.SEND_TIME)
    sample, where = find_where(log, person, named(time), arm)
    settings = where | {"id": guess(person, "names the person"), "time": time}
    roles.add(
        "exposures", sample, _with_design(sample, settings, arm, is_log=len(sample.columns) - len(sample.kept) <= 6)
    )


def _add_table(roles: Roles, table: Sample, others: list[Sample], arm: str | None) -> None:
    sample, where = find_where(table, None, None, arm)
    waves = wave_columns(sample, None)[:1] + list(sample.kept)
    rows = len(sample.text.drop_duplicates())
    unique = [
        column
        for column in sample.columns
        if sample.is_unique(column)
        or (column in names.PERSON and len(sample.text[list({column, *waves})].drop_duplicates()) > 0.98 * rows)
    ]
    person = own_id(sample, others, unique)
    settings = where | ({"id": guess(person, "differs in every row")} if person else {})
    roles.add("table", sample, _with_design(sample, settings, arm, is_log=False))


def _with_design(sample: Sample, settings: Settings, given_arm: str | None, is_log: bool) -> Settings:
    time = named(settings.get("time"))
    taken = [*wave_columns(sample, time)[:1], *sample.kept, named(settings.get("id"))]
    arm = Setting(given_arm) if given_arm else find_arm(sample, taken, is_log)
    design = find_wave(sample, time, named(arm)) | find_probability(sample, named(arm))
    arm_names = find_arm_names(sample, settings | {"arm": arm} | design)
    return settings | {"arm": arm} | arm_names | find_blank_arm(sample, named(arm)) | design


def _place(roles: Roles, sample: Sample) -> None:
    person, is_logs = matching_id(sample, roles.ids), "exposures" in roles.sources
    listed = {"id": person or fill_in("the column of ids, among {}", sample.columns)}
    if sample.name in names.OPT_OUT_FILE and roles.ids:
        roles.add("suppress", sample, listed)
    elif is_logs and _is_holdout(roles, sample, named(person)):
        wave = same_name(sample, named(roles.assignments[1].get("wave")) or "")
        roles.add("holdout", sample, listed | ({"wave": guess(wave, "as in the sends")} if wave else {}))
    elif not (person and named(person) in names.PERSON.among(sample.columns)) and (key := _lookup(roles, sample)):
        roles.add("lookups", sample, key)
    elif not person or len(sample.columns) == 1 or names.SCORE.among(sample.columns) or sample.text.empty:
        roles.unused.append(sample)
    elif is_logs and (since := _valid_from(sample)) and not sample.is_unique(str(person.value)):
        roles.add("people", sample, listed | {"time": guess(since, "each row holds from this time until the next")})
    elif is_logs and not _describes_people(roles, sample, str(person.value)):
        role, settings = describe_log(sample, person)
        roles.add(role, sample, settings)
    elif is_logs and "people" not in roles.sources:
        roles.add("people", sample, listed)
    elif sample.is_unique(str(person.value)) and _coverage(roles, sample, str(person.value)) > 0.5:
        roles.add("lookups", sample, {"key": person, "matches": guess(roles.ids[-1][1], "more about the same people")})
    else:
        roles.unused.append(sample)


def _is_holdout(roles: Roles, sample: Sample, person: str | None) -> bool:
    sends, settings = roles.assignments
    if sample.name in names.CONTROL:
        return True
    has_control = named(find_control(sends, named(settings["arm"])))
    if has_control or not person or len(sample.columns) > 1:
        return False
    return overlap(sample, person, sends, str(settings["id"].value)) < 0.01


def _valid_from(sample: Sample) -> str | None:
    """The column of times, if this looks like a history of people's columns."""
    if sample.name in names.EVENT_NAME or sample.name in names.ELECTION:
        return None
    is_history = sample.name in names.PEOPLE_FILE and sample.name in names.HISTORY_FILE
    found = names.VALID_FROM.among(sample.times) or (names.CHANGED.among(sample.times) if is_history else [])
    return found[0] if found else None


def _describes_people(roles: Roles, sample: Sample, person: str) -> bool:
    dated = [
        column for column in (*sample.times, *names.TIME.among(sample.columns)) if column not in names.UNRELATED_TIME
    ]
    if not sample.is_unique(person):
        return False
    # Even if each buyer bought once, most of the exposed are missing from the orders.
    has_everybody = _coverage(roles, sample, person) > 0.9
    is_log = any(sample.name in words for words in (names.EVENT_NAME, names.SURVEY, names.ELECTION, names.EVENT_TYPE))
    return not dated or (not is_log and (has_everybody or sample.name in names.PEOPLE_FILE))


def _coverage(roles: Roles, sample: Sample, person: str) -> float:
    """The estimated share of the experiment's people who are in this file."""
    assignments, theirs = roles.ids[0]
    return count_among(assignments.text[theirs], sample.text[person]) / sample.share / len(assignments.text)


def _lookup(roles: Roles, sample: Sample) -> Settings | None:
    described = roles.get("people") or roles.get("table")
    if not described or len(sample.columns) < 2:
        return None
    people, settings = described
    theirs = [column for column in people.columns if column != named(settings.get("id")) and is_code(people, column)]
    for key in filter(sample.is_unique, sample.columns):
        for column in sorted(theirs, key=lambda column: column != same_name(people, key)):
            namesake = column == same_name(people, key)
            # Small whole numbers are found in any column of them.
            comparable = namesake or key not in sample.numbers or _is_named_after(sample, column)
            if comparable and not people.is_unique(column) and overlap(sample, key, people, column) > 0.5:
                matches = {} if namesake else {"matches": guess(column, "has the same values")}
                return {"key": guess(key, "has one row for each value")} | matches
    return None


def _is_named_after(sample: Sample, column: str) -> bool:
    """As stores.csv is after store_id."""
    return any(word.removesuffix("s") in names.words(column) for word in names.words(sample.name))

"""Who was in the experiment and who may be listed, brought from either form to the same tables.

`records` has a row for each set of attributes: a person of `people` or `audience`, or a row of
`table`. `exposures` points at the record that described the person.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from liftline.pipelines.config import Audience, Exposures, People
from liftline.pipelines.database import Connection, connect, first_row, literal
from liftline.pipelines.errors import InputError
from liftline.pipelines.ledger import read_ledger
from liftline.pipelines.run import Run
from liftline.pipelines.sources import casts
from liftline.pipelines.sources.attributes import Attribute, choose_attributes, typed_value, with_kind
from liftline.pipelines.sources.history import events_have_dates_only, local_midnight, timestamp
from liftline.pipelines.sources.labels import resolve_policy, unify_arms
from liftline.pipelines.sources.loading import Field, OpenSource, explained, id_field
from liftline.pipelines.sources.sends import LEDGER_COLUMNS, add_ledger
from liftline.pipelines.wording import moment


def load_population(con: Connection, run: Run) -> list[OpenSource]:
    sources = run.campaign.sources
    assignments = _open_assignments(con, run)
    audience = sources.people or sources.audience
    listed = [_open_audience(con, run, audience)] if audience else []
    described = [assignments, *listed] if sources.table else listed
    attributes = choose_attributes(described, run.campaign.features, _contact_columns(run, described))

    for source in listed:
        load_with_ids(con, source)
    _load_assignments(con, assignments)
    if sources.exposures:
        _fill_control_times(con, run, assignments)
    add_ledger(con, run, f"given_{assignments.name}")
    later = _settle_exposures(con, run, assignments) if sources.exposures else 0
    columns = {column.name for source in described for file in source.files for column in file.columns.values()}
    run.write_details("ingest", {"later_exposures": later, "columns": sorted(columns)})
    run.record.control = unify_arms(
        con,
        f"given_{assignments.name}",
        sources.assignments.arm,
        run.campaign.experiment.control,
        "experiment.control",
    )
    resolve_policy(con, run, f"given_{assignments.name}", later > 0)
    for source in described:
        run.record.counts[f"repeated_rows_in_{source.name}"] = _drop_repeats(con, source)

    attributes = [
        with_kind(con, f"given_{described[0].name}", described[0], attribute, run.campaign.features)
        for attribute in attributes
    ]
    _create_records(con, described, attributes)
    _create_exposures(con, assignments)
    return [assignments, *listed]


@contextmanager
def current_sends(run: Run) -> Iterator[Connection]:
    """given_exposures as the log stands now, past as-of too. It decides only what may go out."""
    with connect(zone=run.campaign.timezone.key) as con:
        _load_assignments(con, _open_assignments(con, run))
        yield con


def _load_assignments(con: Connection, assignments: OpenSource) -> None:
    load_with_ids(con, assignments)
    # A CRM may log a cell with the quote that kept it text in the list.
    for column in ("person_id", "arm") if assignments.name == "exposures" else ():
        con.execute(f"update given_exposures set {column} = {column}[2:] where regexp_matches({column}, '^''[=@+-]')")


def load_suppressed(con: Connection, run: Run) -> list[OpenSource]:
    source = run.campaign.sources.suppress
    if not source:
        con.execute("create table suppressed (person_id text)")
        return []
    suppress = OpenSource(
        con, run.home, "suppress", source, {"person_id": Field(source.id, "sources.suppress.id", casts.text)}
    )
    suppress.load("suppressed", may_be_empty=True)
    return [suppress]


def _open_assignments(con: Connection, run: Run) -> OpenSource:
    campaign, source = run.campaign, run.campaign.sources.assignments
    timed = isinstance(source, Exposures)
    name = "exposures" if timed else "table"
    # A CRM's log of a list's sends may lack these two. The ledger has them.
    from_ledger = timed and bool(read_ledger(run.out))

    def unless_in_ledger(key: str, cast: casts.Cast, type: str) -> Field:
        checked = cast if from_ledger else casts.required(cast)
        return Field(getattr(source, key), f"sources.{name}.{key}", checked, type, may_be_absent=from_ledger)

    fields = {
        "person_id": id_field(name, source.id),
        "cluster_id": Field(None if timed else campaign.experiment.cluster, "experiment.cluster", casts.text),
        "wave": unless_in_ledger("wave", casts.label, "varchar"),
        "exposed_at": Field(getattr(source, "time", None), f"sources.{name}.time", casts.time, "timestamp"),
        "arm": Field(source.arm, f"sources.{name}.arm", casts.required(casts.label)),
        "probability": unless_in_ledger("probability", casts.probability, "double"),
        "outcome": Field(campaign.outcome.column, "outcome.column", casts.outcome, "double"),
    }
    return OpenSource(con, run.home, name, source, fields)


def _open_audience(con: Connection, run: Run, source: People | Audience) -> OpenSource:
    name = "people" if isinstance(source, People) else "audience"
    households_needed = name == "people" or run.campaign.policy.unit == "household"
    fields = {
        "person_id": id_field(name, source.id),
        "cluster_id": Field(
            run.campaign.experiment.cluster, "experiment.cluster", casts.text, may_be_absent=not households_needed
        ),
    }
    return OpenSource(con, run.home, name, source, fields)


def _contact_columns(run: Run, described: list[OpenSource]) -> list[str]:
    """Checked now, so that a misspelt one does not wait for the last step."""
    contacts = run.campaign.publish.contacts.columns
    for key, column in contacts.items():
        for file in described[-1].files:
            file.column(column, f"publish.contacts.{key}")
    return list(contacts.values())


def load_with_ids(con: Connection, source: OpenSource) -> None:
    source.load(f"given_{source.name}")
    if not source.fields["person_id"].column:
        con.execute(f"update given_{source.name} set person_id = rowid + 1")


def _fill_control_times(con: Connection, run: Run, exposures: OpenSource) -> None:
    # Nothing is sent to a holdout, so logs often leave its time blank. Each such row borrows the
    # time of a random send in its wave: one time for all would put the arms on different clocks.
    con.execute(f"""
        update given_exposures set exposed_at = times[1 + (md5_number_lower(person_id) % len(times))::bigint]
        from (
            select wave as sent_wave, list(exposed_at order by exposed_at) as times from given_exposures
            where exposed_at is not null and wave in (select wave from given_exposures where exposed_at is null)
            group by wave
        )
        where exposed_at is null and wave = sent_wave
            and lower(arm) = {casts.label_key(literal(run.campaign.experiment.control))}""")
    (blanks,) = first_row(con, "select count(*) from given_exposures where exposed_at is null")
    if blanks:
        raise InputError(
            f"{exposures.files[0].path}: column '{exposures.fields['exposed_at'].column}' is blank in {blanks:,} "
            "rows. Fill it in: only control rows of a named wave may have no time."
        )


def _settle_exposures(con: Connection, run: Run, exposures: OpenSource) -> int:
    """Returns the number of exposures at or after as-of, which are dropped."""
    assert run.record.as_of
    (later,) = first_row(con, f"delete from given_exposures where exposed_at >= {timestamp(run.record.as_of)}")
    own = "from given_exposures where sent_for is null"
    in_control = f"lower(arm) = {casts.label_key(literal(run.campaign.experiment.control))}"
    blanks = {
        "wave": f"{own} and wave is null and {in_control}",
        "probability": f"{own} and probability is null and coalesce(wave, date_trunc('day', exposed_at)::text) in "
        f"(select coalesce(wave, date_trunc('day', exposed_at)::text) {own} and {in_control})",
    }
    for key, rows in blanks.items():
        if (column := exposures.fields[key].column) and con.execute(f"{rows} limit 1").fetchall():
            raise InputError(
                f"sources.exposures: column '{column}' is blank or absent in an experiment of your own. Fill it in: "
                "only the sends of a published list may lack it."
            )
    if events_have_dates_only(con, run):
        # An event of the send's own day may have come after it, so it belongs to the label.
        con.execute(f"update given_exposures set exposed_at = {local_midnight('exposed_at')}")
    if not first_row(con, "select count(*) from given_exposures")[0]:
        raise InputError(
            f"sources.exposures has nothing before {moment(run.record.as_of)}. Give a later as-of, or an "
            "event log that runs past the sends."
        )
    return int(later)


def _drop_repeats(con: Connection, source: OpenSource) -> int:
    """Drop rows delivered twice, and refuse rows that disagree about one person."""
    table = f"given_{source.name}"
    # In a table, a person in two arms is for validation to judge.
    key = "person_id, wave, arm" if source.name == "table" else "person_id"
    (repeats,) = first_row(con, f"select count(*) - count(distinct ({key})) from {table}")
    if repeats:
        con.execute(f"create or replace table {table} as select distinct * from {table}")
        clashes = con.execute(f"select person_id from {table} group by {key} having count(*) > 1 order by 1").fetchall()
        if clashes:
            per_wave = ", or name the 'wave' column" if source.name == "table" else ""
            raise InputError(
                f"{source.files[0].path}: {len(clashes):,} ids, such as '{clashes[0][0]}', have several rows "
                f"that differ. Keep one row per person{per_wave}."
            )
    return int(repeats)


def _create_records(con: Connection, described: list[OpenSource], attributes: list[Attribute]) -> None:
    con.execute("create table attributes (attribute_id integer, name text, kind text)")
    for attribute in attributes:
        con.execute("insert into attributes values (?, ?, ?)", [attribute.id, attribute.name, attribute.kind])
    types = "".join(f", {a.column} {'text' if a.kind == 'category' else 'double'}" for a in attributes)
    con.execute(f"create table records (record_id bigint, person_id text, cluster_id text, in_audience bool {types})")
    if not described:
        con.execute(
            "insert into records select min(rowid), person_id, null, true from given_exposures group by person_id"
        )
    for position, source in enumerate(described):
        values = "".join(f", {typed_value(source, attribute)}" for attribute in attributes)
        record_id = "-1 - rowid" if position else "rowid"
        with explained(source.files[0].path):
            con.execute(f"""
                insert into records
                select {record_id}, person_id, cluster_id, {source is described[-1]} {values}
                from given_{source.name}""")

    con.execute("create table categories (record_id bigint, attribute_id integer, level text)")
    for attribute in attributes:
        if attribute.kind == "category":
            con.execute(f"""
                insert into categories select record_id, {attribute.id}, {attribute.column}
                from records where {attribute.column} is not null;
                alter table records drop column {attribute.column}""")


def _create_exposures(con: Connection, assignments: OpenSource) -> None:
    matched = "given.rowid = record_id" if assignments.name == "table" else "given.person_id = records.person_id"
    con.execute(f"""
        create table exposures as
        select given.person_id, record_id, wave, exposed_at, arm, probability, outcome, {", ".join(LEDGER_COLUMNS)},
            timezone('UTC', exposed_at)::date as local_date
        from given_{assignments.name} as given left join records on {matched}""")

"""Gives control the rows and times that a log of sends lacks."""

from liftline.pipelines.database import Connection, first_row, literal
from liftline.pipelines.errors import InputError, ValidationFailed
from liftline.pipelines.run import Run
from liftline.pipelines.sources import casts
from liftline.pipelines.sources.loading import Field, OpenSource, id_field

MAX_SHARE_SENT = 0.001
OWN_SENDS = "given_exposures where sent_for is null and list_number is null and arm is not null"


def fill_control_times(con: Connection, run: Run, exposures: OpenSource) -> None:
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
    (blanks,) = first_row(con, "select count(*) from given_exposures where exposed_at is null and arm is not null")
    if blanks:
        raise InputError(
            f"{exposures.files[0].path}: column '{exposures.fields['exposed_at'].column}' is blank in {blanks:,} "
            "rows. Fill it in: only control rows of a named wave may have no time."
        )


def add_holdout(con: Connection, run: Run, exposures: OpenSource) -> list[OpenSource]:
    """Call once later sends are dropped, and those of published lists are marked."""
    if not (source := run.campaign.sources.holdout):
        return []
    fields = {
        "person_id": id_field("holdout", source.id),
        "wave": Field(source.wave, "sources.holdout.wave", casts.required(casts.label)),
    }
    holdout, control = OpenSource(con, run.home, "holdout", source, fields), literal(run.campaign.experiment.control)
    holdout.load("held_out")
    if source.wave:
        con.execute(f"""
            insert into given_exposures (person_id, wave, arm)
            select distinct person_id, sent.wave, {control} from held_out
            join (select distinct wave from {OWN_SENDS}) as sent on lower(held_out.wave) = lower(sent.wave)""")
        fill_control_times(con, run, exposures)
        return [holdout]

    sent, held = first_row(
        con, f"select count(*) filter (person_id in (select person_id from {OWN_SENDS})), count(*) from held_out"
    )
    run.record.counts["held_out_but_sent"] = sent
    if sent > MAX_SHARE_SENT * held:
        raise ValidationFailed(
            f"{sent:,} of the {held:,} people in sources.holdout were sent something. Remove the wrong rows, or if "
            "the holdout changed from wave to wave, name its 'wave' column."
        )
    # Each takes the waves and times of a random contacted person, so that both arms arrive and return alike.
    con.execute(f"""
        delete from {OWN_SENDS} and person_id in (select person_id from held_out);
        insert into given_exposures (person_id, wave, exposed_at, listed_at, arm)
        with contacted as (
            select person_id as twin, row_number() over (order by person_id) - 1 as place
            from (select distinct person_id from {OWN_SENDS})
        )
        select distinct held_out.person_id, sends.wave, exposed_at, listed_at, {control} from held_out
        join contacted on place = md5_number_lower(person_id) % (select count(*) from contacted)
        join (from {OWN_SENDS}) as sends on twin = sends.person_id""")
    return [holdout]

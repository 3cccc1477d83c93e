"""`liftline assign`: draws and randomises a first experiment, and writes what to send and the log that `run` reads."""

from pathlib import Path
from typing import Literal, Self
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from liftline.models.core.ids import is_among
from liftline.models.core.sampling import blocked_arms, uniform_draw
from liftline.pipelines.config.campaign import check_split
from liftline.pipelines.config.section import Section, Share
from liftline.pipelines.config.sources import People
from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.cells import file_stems, write_cells
from liftline.pipelines.core.clock import parse_moment
from liftline.pipelines.core.database import Connection, connect
from liftline.pipelines.core.files import replacing
from liftline.pipelines.core.wording import choices
from liftline.pipelines.errors import InputError
from liftline.pipelines.ingest.opt_outs import read_ids, suppressed_among
from liftline.pipelines.readers import casts, loading
from liftline.pipelines.tools.reserved import drop_reserved


class Request(Section):
    people: People
    split: dict[str, Share]
    control: str
    control_is: Literal["nothing", "message"] = "nothing"
    send_at: str
    out: Path
    wave: str = "pilot"
    size: int | None = Field(default=None, ge=2)
    cluster: str | None = None
    strata: tuple[str, ...] = ()
    suppress: str | None = None
    campaign: list[Path] = Field(default=[])

    @model_validator(mode="after")
    def _split_is_whole(self) -> Self:
        check_split(self.split)
        if len(set(map(column_key, self.split))) < len(self.split):
            raise ValueError("two arms differ only in case, and would be read as one. Rename one.")
        if self.control not in self.split:
            raise ValueError(f"the control '{self.control}' has no share. {choices(self.control, self.split)}")
        return self


def assign(request: Request) -> tuple[dict[str, int], dict[str, int]]:
    """Returns each arm's size, and who was left out. The same people, wave and time always give the same draw."""
    send_at = parse_moment(request.send_at, ZoneInfo("UTC"), "--send-at")
    if request.out.exists():
        raise InputError(f"{request.out} exists, and may hold the only record of a draw. Give a new --out.")
    with connect() as con:
        columns = _load_people(con, request)
        left_out = drop_reserved(con, request.campaign, send_at)
        people = _one_row_each(con, request)
    if request.suppress:
        opt_outs = read_ids(Path(), "--suppress", request.people.model_copy(update={"path": request.suppress}))
        people = people[~is_among(people["person_id"], suppressed_among(people["person_id"], opt_outs))]
    drawn = _draw(request, people)

    with replacing(request.out) as folder:
        folder.mkdir()
        log = drawn[["person_id", "arm"]].assign(sent_at=request.send_at, wave=request.wave)
        write_cells(log, folder / "exposures.csv")
        for arm, stem in file_stems(
            [arm for arm in request.split if arm != request.control or request.control_is == "message"]
        ).items():
            write_cells(
                drawn.loc[drawn["arm"] == arm, list(columns)].rename(columns=columns), folder / f"send_{stem}.csv"
            )
    return {arm: int((drawn["arm"] == arm).sum()) for arm in request.split}, left_out


def _draw(request: Request, people: pd.DataFrame) -> pd.DataFrame:
    def hashed(keys: pd.Series, purpose: str) -> np.ndarray:
        return uniform_draw(keys, f"{request.wave}/{request.send_at}/{purpose}")

    people = people.assign(unit=("household " + people["cluster"]).fillna("person " + people["person_id"]))
    if len(people) < (needed := request.size or len(request.split)):
        raise InputError(
            f"{request.people.path} has only {len(people):,} people to draw from, and {needed:,} are needed."
        )
    # A household is in the stratum of its first member.
    units = people.assign(members=people.groupby("unit")["unit"].transform("size")).drop_duplicates("unit")
    units = units.iloc[np.argsort(hashed(units["unit"], "sample"))]
    units = units[units["members"].cumsum() - units["members"] < (request.size or len(people))]
    stratum = units.groupby(["members", *units.filter(like="stratum_")], dropna=False).ngroup().to_numpy()
    offset, shares = hashed(pd.Series(range(stratum.max() + 1)), "strata"), np.array(list(request.split.values()))
    arm = blocked_arms(stratum, hashed(units["unit"], "arm"), offset, shares / shares.sum())
    return people.merge(units[["unit"]].assign(arm=np.array(list(request.split))[arm]), on="unit")


def _load_people(con: Connection, request: Request) -> dict[str, str]:
    """The table `people`. Returns the user's name for each of their own columns."""
    fields = {
        "person_id": loading.Field(request.people.id, "--id", casts.required(casts.person_id)),
        "cluster": loading.Field(request.cluster, "--cluster", casts.text),
        **{
            f"stratum_{n}": loading.Field(name, "--strata", casts.folded_label) for n, name in enumerate(request.strata)
        },
    }
    source = loading.OpenSource(con, Path(), "the people", request.people, fields)
    columns = {f"given_{number}": column.name for number, column in enumerate(source.files[0].columns.values())}
    source.fields |= {key: loading.Field(name, "the first file", casts.text) for key, name in columns.items()}
    source.load("people")
    return columns


def _one_row_each(con: Connection, request: Request) -> pd.DataFrame:
    people = con.execute("select distinct * from people order by person_id").df().astype(str)
    if len(clashes := people["person_id"][people["person_id"].duplicated()]):
        raise InputError(
            f"{request.people.path}: '{clashes.iloc[0]}' has several rows that differ. Keep one per person."
        )
    return people

"""policy.audience: who is inside, what a mistake says, and whose evidence counts."""

import numpy as np
import pandas as pd
import pytest

from liftline.pipelines.core.condition import parse_condition
from liftline.pipelines.core.database import connect
from liftline.pipelines.errors import InputError
from liftline.pipelines.report.findings import findings
from liftline.pipelines.runner import run_campaign
from liftline.pipelines.store.folder import OUTSIDE, RunFolder
from liftline.pipelines.store.ledger import read_assignments
from liftline.pipelines.targeting.audience import AudienceRule
from liftline.pipelines.targeting.eligibility import screen_partition
from tests.campaigns import files_that_mention, make_table, table_campaign, targets

PEOPLE = {
    "age": ("number", [30, 50, None]),
    "country": ("category", ["GB", "gb", "{{ FR }}"]),
    "member": ("number", [1, 0, None]),
    # 23:30 UTC on 30 June 2026, which in London is 1 July.
    "joined at": ("date", [20634 + 23.5 / 24, 20000, None]),
}


def inside(folder, text):
    condition = parse_condition(text, "policy.audience")
    kinds, values = zip(*(PEOPLE[name.lower()] for name in condition.names), strict=True)
    columns = {f"value_{number}": each for number, each in enumerate(values)}
    pd.DataFrame({"person_id": list("abc"), **columns}).to_parquet(folder / "values.parquet")
    rule = AudienceRule(condition, list(kinds), "Europe/London", connect)
    rule.save_outside((folder / "values.parquet", folder / OUTSIDE))
    return "".join(sorted(set("abc") - set(pd.read_parquet(folder / OUTSIDE)["person_id"])))


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("age > 40", "b"),
        ("not age > 40", "a"),
        ("age > 40 or AGE is null", "bc"),
        ("country = 'GB' and age < 40 -- the young", "a"),
        ("country in ('{{ FR }}')", "c"),
        ("member = 'yes'", "a"),
        ("member", "a"),
        ("member = 0", "b"),
        (""""joined at" >= '2026-07-01'""", "a"),
    ],
)
def test_a_condition_reads_values_as_the_user_knows_them_and_null_is_outside(tmp_path, condition, expected):
    assert inside(tmp_path, condition) == expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("age >", "not valid SQL"),
        ("age > 1; select 1", "more than one expression"),
        ("age > 1 from people", "more than one expression"),
        ("age in (select 1)", "a subquery"),
        ("rank() over (order by age) < 3", "a window function"),
        ("random() < 0.5", "uses random"),
        ('"joined at" < current_date', "write as_of"),
        ("age > avg(age)", "cannot be worked out"),
        ("age + 1", "not true or false"),
        ("age = 'old'", "'age' is a number"),
        ("country > 3", "'country' is a category"),
    ],
)
def test_a_mistake_is_named(tmp_path, condition, message):
    with pytest.raises(InputError, match=message):
        inside(tmp_path, condition)


def test_a_household_keeps_its_members_inside_and_an_opt_out_from_outside_still_bars_it(tmp_path):
    folder = RunFolder(tmp_path, tmp_path)
    folder.work.mkdir()
    pd.DataFrame({"person_id": list("abcd"), "unit": list("xxyy")}).to_parquet(folder.work / "audience.parquet")
    pd.DataFrame({"person_id": ["a", "c"]}).to_parquet(folder.work / OUTSIDE)
    pd.DataFrame({"person_id": ["c"], "exclusion": ["suppressed"]}).to_parquet(tmp_path / "barred.parquet")
    people = screen_partition(True, (folder, tmp_path / "barred.parquet"))
    assert list(people["eligible"]) == [False, True, False, False]
    assert list(people["suppressed"]) == [False, False, True, True]
    assert list(people["through_housemate"]) == [False, False, False, True]


def two_countries(size=8000):
    """The message adds 15 points in Britain and 50 in France."""
    country = np.where(np.arange(size) % 2, "GB", "FR")
    return make_table(size, lambda table: np.where(country == "GB", 0.15, 0.5)).assign(country=country)


@pytest.mark.slow
def test_the_list_and_its_forecast_are_of_the_audience_also_by_columns_that_are_no_features(tmp_path):
    table = two_countries().assign(email=lambda table: (table["id"] + "@example.com").mask(table.index % 5 == 0))
    policy = {"audience": "country = 'gb' and city <> 'York' and email like '%@example.com'"}
    run = run_campaign(table_campaign(tmp_path, table, features={"exclude": ["country"]}, policy=policy))
    meets = (table["country"] == "GB") & (table["city"] != "York") & table["email"].notna()
    record = run.record
    assert set(read_assignments(run.dir)["person_id"]) == set(table["id"][meets])
    assert (record.counts["outside_the_audience"], record.counts["suppressed"]) == ((~meets).sum(), 0)
    assert record.expected_outcomes.low < 0.15 * record.targets < record.expected_outcomes.high < 0.25 * record.targets
    assert f"{(~meets).sum():,} people are outside" in " ".join(findings(record))
    assert "Outside policy.audience" in (run.dir / "report.html").read_text()
    assert not files_that_mention(run.out / "latest", "1@example.com")


@pytest.mark.slow
def test_a_running_total_chooses_the_people_but_not_the_evidence(tmp_path):
    table = make_table(effect=lambda table: 0.2)
    table["orders"] = table["bought"] + table.index % 2
    run = run_campaign(
        table_campaign(tmp_path, table, features={"exclude": ["orders"]}, policy={"audience": "orders = 0"})
    )
    assert set(targets(run.dir)["person_id"]) <= set(table["id"][table["orders"] == 0])
    assert run.record.expected_outcomes.low < 0.2 * run.record.targets < run.record.expected_outcomes.high
    assert "'orders' is not known as it was at the send" in " ".join(run.record.notes)


@pytest.mark.slow
def test_an_audience_that_the_experiment_lacks_is_held(tmp_path):
    table = two_countries(4000)
    table[table["country"] == "GB"][["id", "age", "city", "country"]].to_csv(tmp_path / "audience.csv", index=False)
    sources = {"audience": {"path": "audience.csv", "id": "id"}}
    campaign = table_campaign(
        tmp_path, table[table["country"] == "FR"], sources=sources, policy={"audience": "country = 'GB'"}
    )
    record = run_campaign(campaign).record
    assert record.status == "held" and "Only 0 rows of the experiment met policy.audience" in record.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("cty = 'York'", "Did you mean 'city'.*'age', 'arm'"),
        ("city = 'Hull' and age > 1", "Nobody meets.*'Derby', 'Leeds'"),
    ],
)
def test_an_unknown_name_and_an_audience_of_nobody_are_rejected(tmp_path, condition, message):
    with pytest.raises(InputError, match=message):
        run_campaign(table_campaign(tmp_path, make_table(500), policy={"audience": condition}))

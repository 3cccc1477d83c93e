import re
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import pytest

from liftline.pipelines.cli.main import main
from liftline.pipelines.config.campaign import load_campaign, read_yaml
from liftline.pipelines.tools.demo import write_demo
from liftline.pipelines.tools.init import samples
from tests.campaigns import PUBLIC_DATA, make_table, needs_public_data, run_to
from tests.pipelines.config.test_schema import complaints

pytestmark = pytest.mark.slow

SIZE = 2000
SHOPPERS = pd.Series([f"C{number:05}" for number in range(SIZE)])


@pytest.fixture
def init(tmp_path, monkeypatch):
    """Writes the tables, and returns the campaign file made from them."""
    monkeypatch.chdir(tmp_path)

    def run(tables, *options, **csv_options):
        for name, table in tables.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            table.to_csv(name, index=False, **csv_options)
        assert main(["init", *tables, *options]) == 0
        return tmp_path / "campaign.yml"

    return run


def edit(path, pattern, replacement):
    text, edits = re.subn(pattern, replacement, path.read_text())
    assert edits == 1
    path.write_text(text)


def accept_leaks(path):
    edit(path, r"(uncomment the next line.\n +)# ", r"\1")


def blanks(path):
    return re.findall(r"(\w+):  # FILL IN", path.read_text())


def shop():
    random = np.random.default_rng(0)
    people = pd.DataFrame(
        {
            "Customer No": SHOPPERS,
            "Surname": random.choice(["Ash", "Birch"], SIZE),
            "Reach": SHOPPERS + "@example.com",
            "Region": random.choice(["N", "S", "E"], SIZE),
            "Joined": "2020-01-05",
        }
    )
    sends = pd.DataFrame({"cust": SHOPPERS, "Delivered": "2026-03-02 09:00", "Leg": random.choice(["CTRL", "x"], SIZE)})
    days = pd.Timestamp("2026-02-01") + pd.to_timedelta(random.integers(0, 45 * 24, 2 * SIZE), "h")
    orders = pd.DataFrame({"Order ID": range(2 * SIZE), "Buyer": random.choice(SHOPPERS, 2 * SIZE), "Placed": days})
    return people, sends, orders.assign(Total=9.5, payment_type=random.choice(["card", "cash"], 2 * SIZE))


def test_ids_and_contacts_are_excluded_and_leaks_wait_for_the_user(init):
    table = make_table(SIZE).assign(
        reach=lambda rows: rows["id"] + "@example.com",
        order_ref=lambda rows: "R" + rows["id"],
        basket=lambda rows: rows["bought"] * (rows.index % 3 == 0) * 12.5,
        seen=lambda rows: (rows["arm"] == "mail") & (rows.index % 2 == 0),
    )
    path = init({"Spring sale.csv": table})
    campaign = load_campaign(path)
    assert (campaign.name, campaign.sources.table.id, campaign.sources.table.arm) == ("spring-sale", "id", "arm")
    assert (campaign.experiment.control, campaign.outcome.column) == ("control", "bought")
    assert campaign.features.exclude == ["reach", "order_ref"]
    assert complaints(path.read_text()) == [] and path.with_name("campaign.schema.json").exists()
    accept_leaks(path)
    assert load_campaign(path).features.exclude == ["reach", "order_ref", "basket", "seen"]


def test_a_second_survey_is_a_leak_and_the_first_is_not(init):
    random = np.random.default_rng(0)
    table = make_table(SIZE).drop(columns="bought")
    table["lean_pre"], table["lean_post"] = random.integers(1, 5, (2, SIZE))
    path = init({"t.csv": table.assign(persuaded=table["lean_post"] > table["lean_pre"])})
    accept_leaks(path)
    assert load_campaign(path).features.exclude == ["lean_post"]


def test_a_blank_may_be_the_control(init):
    table = make_table(SIZE).rename(columns={"arm": "treatment"}).replace({"control": None})
    campaign = load_campaign(init({"t.csv": table}))
    assert (campaign.sources.table.arm, campaign.sources.table.blank_arm) == ("treatment", "control")
    assert (campaign.experiment.control, campaign.outcome.column) == ("control", "bought")


def test_what_it_cannot_tell_is_left_blank(init, capsys):
    table = make_table(SIZE, effect=lambda table: 0).rename(columns={"arm": "k", "bought": "z"})
    path = init({"t.csv": table.replace({"control": "A", "mail": "B"})})
    assert blanks(path) == ["arm", "control", "column"]
    assert capsys.readouterr().out.count("needs you") == 3
    assert main(["check", str(path)]) == 2


def test_a_table_with_households_chances_and_an_audience(init, monkeypatch):
    monkeypatch.setattr(samples, "MAX_ROWS", 3000)
    table = make_table().assign(door=lambda rows: rows.index // 2, churn_probability=0.9, prob=0.5)
    table["is_holdout"] = (table.pop("arm").groupby(table["door"]).transform("first") == "control") * 1
    campaign = load_campaign(init({"may.csv": table, "june.csv": table[["id", "age", "city"]]}))
    source = campaign.sources.table
    assert (source.path, source.arm, source.probability) == ("may.csv", "is_holdout", "prob")
    assert (campaign.experiment.control, campaign.experiment.cluster) == ("1", "door")
    assert (campaign.sources.audience.path, campaign.sources.audience.id) == ("june.csv", "id")


@pytest.mark.parametrize("name", ['a: "b" #c', "{x}, [y]", "Größe 年齢", "no", "it's\\", "two\nlines\u2028\x85x"])
def test_names_stay_text(tmp_path, name):
    table = make_table(SIZE).replace({"mail": name}).rename(columns={"id": f"{name} id"})
    table.assign(**{name: table["bought"]}).to_parquet(tmp_path / "{t} [1].parquet")
    path = tmp_path / "new" / "c.yml"
    assert main(["init", str(tmp_path), "--out", str(path)]) == 0
    accept_leaks(path)
    campaign = load_campaign(path)
    assert (campaign.sources.table.path, campaign.sources.table.id) == ("../{t} [1].parquet", f"{name} id")
    assert campaign.features.exclude == [name]


def test_a_shop_s_exports_need_no_edit(init, tmp_path):
    people, sends, orders = shop()
    tables = {"a.csv": people, "b.csv": sends, "orders_01.csv": orders[:SIZE], "orders_02.csv": orders[SIZE:]}
    tables |= {"refunds.csv": orders[::9], "unsubscribes.csv": people[["Customer No"]][:50]}
    tables["areas.csv"] = pd.DataFrame({"code": ["N", "S", "E"], "stores": [4, 2, 9]})
    (tmp_path / "orders_old.csv").write_text("not given")
    path = init(tables)
    assert read_yaml(path)["sources"] == {
        "exposures": {"path": "b.csv", "id": "cust", "time": "Delivered", "arm": "Leg"},
        "people": {"path": "a.csv", "id": "Customer No"},
        "events": [
            {"path": files, "id": "Buyer", "time": "Placed", "event": event, "value": "Total", "event_id": "Order ID"}
            for files, event in (("orders_0*.csv", "order"), ("refunds.csv", "refund"))
        ],
        "lookups": {"path": "areas.csv", "key": "code", "matches": "Region"},
        "suppress": {"path": "unsubscribes.csv", "id": "Customer No"},
    }
    campaign = load_campaign(path)
    assert (campaign.outcome.events, campaign.features.exclude) == (["order"], ["Surname", "Reach"])
    assert run_to("build", path).record.control == "CTRL"


@pytest.mark.parametrize("name", ["holdout.csv", "list.csv"])
def test_sends_only_with_a_list_of_the_held_out(init, name):
    people, sends, orders = shop()
    held = sends.pop("Leg") == "CTRL"
    people["opened"] = ~held & (people.index % 2 == 0)
    tables = {"a.csv": people, "b.csv": sends[~held], name: sends[held][["cust"]], "c.csv": orders}
    path = init(tables | {"opt-outs.csv": sends[["cust"]][:9]})
    accept_leaks(path)
    campaign = load_campaign(path)
    sources = campaign.sources
    assert (sources.holdout.path, sources.suppress.path, sources.exposures.arm) == (name, "opt-outs.csv", None)
    assert (campaign.experiment.control, campaign.features.exclude[-1]) == ("holdout", "opened")


def test_one_export_may_hold_both_people_and_arms(init):
    people, sends, orders = shop()
    campaign = load_campaign(init({"a.csv": people.join(sends[["Delivered", "Leg"]]), "orders.csv": orders}))
    assert (campaign.sources.people.path, campaign.sources.exposures.time) == ("a.csv", "Delivered")
    assert campaign.features.exclude == ["Surname", "Reach", "Delivered", "Leg"]


def test_people_may_be_known_by_email_and_parts_by_their_folder(init):
    _, sends, orders = shop()
    sends["cust"], orders["Buyer"] = sends["cust"] + "@example.com", orders["Buyer"] + "@example.com"
    weeks = {f"sends/2026-03-0{day}.csv": sends.assign(Delivered=f"2026-03-0{day}") for day in (2, 9)}
    sources = load_campaign(init(weeks | {"orders.csv": orders})).sources
    assert (sources.exposures.path, sources.exposures.id, sources.events[0].id) == ("sends/*.csv", "cust", "Buyer")


def test_row_numbers_are_not_taken_for_people(init):
    _, sends, orders = shop()
    numbers = np.arange(SIZE)
    tables = {
        "users.csv": pd.DataFrame({"id": numbers, "store": numbers % 40}),
        "b.csv": sends.drop(columns="cust").assign(id=numbers, user_id=numbers[::-1]),
        "orders.csv": pd.DataFrame({"id": range(2 * SIZE), "user_id": [*numbers] * 2, "at": orders["Placed"]}),
        "stores.csv": pd.DataFrame({"id": range(40), "floors": 2}),
    }
    sources = load_campaign(init(tables)).sources
    assert (sources.people.id, sources.exposures.id, sources.events[0].id) == ("id", "user_id", "user_id")
    assert (sources.lookups[0].key, sources.lookups[0].matches) == ("id", "store")


def test_a_vote_after_the_send_is_the_outcome(init):
    _, sends, _ = shop()
    dates = np.repeat(["2024-11-05", "2026-05-05"], SIZE)
    history = pd.DataFrame({"VANID": [*SHOPPERS] * 2, "ElectionDate": dates, "ElectionType": "G", "Method": "mail"})
    campaign = load_campaign(init({"b.csv": sends, "h.csv": history}))
    votes = campaign.sources.votes
    assert (votes.id, votes.time, votes.type) == ("VANID", "ElectionDate", "ElectionType")
    assert campaign.outcome.election == "2026-05-05"


def test_spellings_are_settled_only_where_the_values_allow(init):
    _, sends, orders = shop()
    tables = {"b.csv": sends.assign(Delivered="02/03/2026", Leg=sends["Leg"].replace("x", "é")), "orders.csv": orders}
    path = init(tables, sep=";", decimal=",", encoding="latin-1", date_format="%d/%m/%Y %H:%M")
    sources = read_yaml(path)["sources"]
    assert (sources["exposures"]["encoding"], sources["exposures"]["time_format"]) == ("windows-1252", "")
    assert (sources["events"]["value"], sources["events"]["time"]) == ("Total", "Placed")
    assert blanks(path) == ["time_format"]


def test_nothing_is_overwritten(init, capsys):
    path = init({"t.csv": make_table(200)})
    path.write_text("mine")
    assert (main(["init", "t.csv"]), path.read_text()) == (2, "mine")
    assert "--out" in capsys.readouterr().err


def test_help_loads_no_data_library():
    code = "import sys, liftline.pipelines.cli.main; sys.exit(bool({'pandas', 'duckdb', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("scenario", ["coupon", "voter"])
def test_the_demo_s_files_are_recognised(tmp_path, scenario):
    written, path = load_campaign(write_demo(tmp_path, scenario)), tmp_path / "guessed.yml"
    assert main(["init", str(tmp_path), "--out", str(path)]) == 0
    if written.outcome.survey:
        edit(path, "scale: ", f"scale: {written.outcome.survey.scale}")
    guessed = load_campaign(path)
    assert guessed.sources == written.sources.model_copy(update={"truth": None, "votes": None})
    assert guessed.experiment == written.experiment.model_copy(update={"split": []})
    assert len(run_to("validate", path).record.arms) == 2


@needs_public_data
@pytest.mark.parametrize(
    ("name", "expected", "leaks"),
    [
        ("hillstrom.csv.gz", ("segment", "No E-Mail", "visit", None), {"conversion", "spend"}),
        ("social_pressure.csv.gz", ("treatment", "Control", "voted", "hh_id"), set()),
        (
            "voter_persuasion.csv.gz",
            ("MESSAGE_A", "0", "MOVED_AD", None),
            {"MESSAGE_A_REV", "MOVED_A", "opposite", "CAND2S", "CAND2_UND"},
        ),
        ("starbucks_offers", ("offer", "none", ["transaction"], None), set()),
    ],
)
def test_a_public_experiment_runs_after_one_edit_at_most(tmp_path, name, expected, leaks):
    path = tmp_path / "campaign.yml"
    assert main(["init", str(PUBLIC_DATA / name), "--out", str(path)]) == 0
    if leaks:
        accept_leaks(path)
    campaign = load_campaign(path)
    experiment, outcome = campaign.experiment, campaign.outcome.column or campaign.outcome.events
    assert (campaign.sources.assignments.arm, experiment.control, outcome, experiment.cluster) == expected
    assert set(campaign.features.exclude) == leaks
    assert run_to("validate", path).record.arms[0] == experiment.control


def test_each_sheet_of_a_workbook_counts_as_a_file(tmp_path):
    with pd.ExcelWriter(tmp_path / "crm.xlsx") as book:
        for name, table in zip(("Customers", "Sends", "Orders"), shop(), strict=True):
            table.to_excel(book, sheet_name=name, index=False)
        pd.DataFrame({"About": ["An export"]}).to_excel(book, sheet_name="Notes", index=False)
    assert main(["init", str(tmp_path), "--out", str(tmp_path / "c.yml")]) == 0
    sheets = {role: source["sheet"] for role, source in read_yaml(tmp_path / "c.yml")["sources"].items()}
    assert sheets == {"people": "Customers", "exposures": "Sends", "events": "Orders"}
    assert "crm.xlsx#Notes" in (tmp_path / "c.yml").read_text()


def test_each_table_of_a_database_counts_as_a_file(tmp_path):
    with duckdb.connect(tmp_path / "crm.duckdb") as con:
        con.from_df(make_table(200)).create("results")
    assert main(["init", str(tmp_path), "--out", str(tmp_path / "c.yml")]) == 0
    source = load_campaign(tmp_path / "c.yml").sources.table
    assert (source.path, source.table, source.arm) == ("crm.duckdb", "results", "arm")


def test_a_holdout_list_may_have_the_columns_of_the_sends(init):
    people, sends, orders = shop()
    held, sends = sends["Leg"] == "CTRL", sends.drop(columns="Leg")
    path = init({"customers.csv": people, "sends.csv": sends[~held], "holdout.csv": sends[held], "orders.csv": orders})
    sources = load_campaign(path).sources
    assert (sources.exposures.path, sources.holdout.path) == ("sends.csv", "holdout.csv")


@pytest.mark.parametrize("ids", ["C00001\nC00002\n", "ann@example.com\nbo@example.org\n"])
def test_a_list_with_no_header_is_refused(tmp_path, capsys, ids):
    make_table(200).to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "opt_outs.csv").write_text(ids)
    assert main(["init", str(tmp_path), "--out", str(tmp_path / "c.yml")]) == 2
    assert f"opt_outs.csv starts with '{ids.split()[0]}'" in capsys.readouterr().err


def test_a_second_sheet_of_results_is_no_audience(tmp_path, capsys):
    with pd.ExcelWriter(tmp_path / "crm.xlsx") as book:
        for seed, name in enumerate(("May", "June")):
            make_table(200, seed=seed).to_excel(book, sheet_name=name, index=False)
    assert main(["init", str(tmp_path), "--out", str(tmp_path / "c.yml")]) == 0
    assert list(read_yaml(tmp_path / "c.yml")["sources"]) == ["table"]
    assert "Not used" in capsys.readouterr().out


def test_an_address_is_refused_without_its_password(tmp_path, capsys):
    assert main(["init", "postgresql://reader:hunter2@127.0.0.1/crm", "--out", str(tmp_path / "c.yml")]) == 2
    message = capsys.readouterr().err
    assert "reads local files" in message and "hunter2" not in message

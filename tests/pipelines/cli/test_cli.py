import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from liftline.pipelines.cli.main import main
from tests.campaigns import make_table, table_campaign

COLUMNS = ["--score", "score", "--arm", "arm", "--control", "0", "--outcome", "bought"]
REFERENCE = pd.DataFrame(
    {
        "score": range(12, 0, -1),
        "bought": [1, 0, 1, 1, 0, 1, 0, 1, 0, 0, 1, 0],
        "arm": [1, 0, 1, 1, 0, 1, 1, 0, 1, 0, 1, 1],
    }
)


@pytest.fixture
def evaluate(tmp_path, capsys):
    def run(frame, *options):
        frame.to_csv(tmp_path / "scores.csv", index=False)
        status = main(["evaluate", str(tmp_path / "scores.csv"), *COLUMNS, *options, "--json"])
        printed = capsys.readouterr()
        return printed.err if status == 2 else json.loads(printed.out)

    return run


def test_evaluate_gives_the_reference_values_in_any_order(evaluate):
    metrics = evaluate(REFERENCE)
    assert (metrics["qini_normalised"], metrics["auuc_normalised"]) == pytest.approx((0.406433, 0.541126), abs=1e-6)
    assert metrics["effects"]["1"]["estimate"] == pytest.approx(5 / 8 - 1 / 4)
    assert evaluate(REFERENCE.sample(frac=1, random_state=0)) == metrics


def test_copies_within_a_cluster_add_no_certainty(evaluate):
    table = make_table().assign(score=lambda table: -table["age"], arm=lambda table: (table["arm"] == "mail") * 1)
    assert evaluate(pd.concat([table] * 3), "--cluster", "id")["qini"] == pytest.approx(
        evaluate(table)["qini"], rel=1e-3
    )


def test_evaluate_weights_by_probability(evaluate):
    rows = [(1, 1, 0.9)] * 90 + [(0, 1, 0.1)] * 10 + [(1, 0, 0.1)] * 10 + [(0, 0, 0.9)] * 90
    table = pd.DataFrame(rows, columns=["arm", "bought", "p"]).assign(score=0)
    assert evaluate(table, "--probability", "p")["effects"]["1"]["estimate"] == pytest.approx(0, abs=1e-12)


def test_check_stops_after_validation(tmp_path, capsys):
    assert main(["check", str(table_campaign(tmp_path, make_table())), "--json"]) == 0
    printed = capsys.readouterr()
    assert list(json.loads(printed.out)["seconds"]) == ["ingest", "build", "validate"]
    assert "[3/3] validate" in printed.err
    assert not (tmp_path / "out" / "test" / "latest").exists()


def test_the_demo_overwrites_nothing_of_the_users(tmp_path):
    (tmp_path / "people.csv").write_text("mine")
    assert main(["demo", str(tmp_path)]) == 2
    assert (tmp_path / "people.csv").read_text() == "mine"


def test_a_config_error_loads_no_heavy_library():
    code = "import sys; from liftline.pipelines.cli.main import main; print(main(['run', 'absent.yml']), *sys.modules)"
    status, *modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert status == "2"
    assert not {"airflow", "dbt", "duckdb", "numpy", "pandas", "xgboost"} & set(modules)


def test_evaluate_refuses_the_chance_of_treatment_on_control_rows(evaluate):
    table = pd.DataFrame({"arm": [1] * 900 + [0] * 100, "bought": [0, 1] * 500, "p": 0.9, "score": 0})
    assert "the chance of control" in evaluate(table, "--probability", "p")


def test_a_reader_that_has_left_is_no_error(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    program = "import sys; from liftline.pipelines.cli.main import console; sys.exit(console())"
    command = [sys.executable, "-c", program, "accounts", str(table_campaign(tmp_path))]
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (0, b"")

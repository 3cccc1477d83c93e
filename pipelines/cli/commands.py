"""What each command does. They import what they need late, so that --help and errors are quick."""

import argparse
import getpass
import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path

from liftline.pipelines import runner
from liftline.pipelines.cli import summary
from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.config.programme import campaign_files
from liftline.pipelines.config.reading import Source
from liftline.pipelines.config.section import from_options
from liftline.pipelines.config.sources import People
from liftline.pipelines.core.log import log
from liftline.pipelines.errors import EXIT_HELD, InputError
from liftline.pipelines.features.dbt import start_dbt
from liftline.pipelines.runner import STEPS, run_steps, start_run
from liftline.pipelines.store.folder import campaign_folder
from liftline.pipelines.store.history import campaign_folders, folders_beside, list_runs, live_record
from liftline.pipelines.store.places import home_of
from liftline.pipelines.store.run import Run


def run(arguments: argparse.Namespace) -> int:
    run = start_run(arguments.campaign, arguments.as_of, arguments.intent)
    try:
        # Stdout is for the result, whatever a library decides to print.
        with redirect_stdout(sys.stderr):
            run_steps(run, arguments.steps)
    finally:
        print(run.record.to_json() if arguments.json else summary.of_run(run), end="")
    return _exit_status(run)


def demo(arguments: argparse.Namespace) -> int:
    start_dbt()
    from liftline.pipelines.tools.demo import compare_with_truth, write_demo

    scenario = arguments.scenario
    folder = arguments.folder or Path("liftline-demo" if scenario == "coupon" else f"liftline-demo-{scenario}")
    log.info("Simulating a %s campaign in %s", scenario, folder)
    run = run_steps(start_run(write_demo(folder, scenario)), STEPS)
    print(summary.of_run(run), end="")
    if run.record.status == "held":
        return EXIT_HELD
    print(compare_with_truth(run, scenario))
    return 0


def init(arguments: argparse.Namespace) -> int:
    from liftline.pipelines.tools.init import init

    print(init(arguments.files, arguments.out, arguments.arm, arguments.outcome))
    return 0


def schema(arguments: argparse.Namespace) -> int:
    from liftline.pipelines.config.schema import campaign_schema

    print(campaign_schema(), end="")
    return 0


def evaluate(arguments: argparse.Namespace) -> int:
    from liftline.pipelines.tools.score_file import evaluate_file

    where: dict[str, list[str]] = {}
    for column, is_pair, value in (each.partition("=") for each in arguments.where):
        if not is_pair:
            raise InputError(f"--where takes COLUMN=VALUE, but it is '{column}'.")
        where.setdefault(column, []).append(value)
    metrics = evaluate_file(
        from_options(Source, vars(arguments) | {"path": arguments.file, "where": where}),
        arguments.score,
        arguments.arm,
        arguments.control,
        arguments.outcome,
        arguments.probability,
        arguments.cluster,
    )
    print(json.dumps(metrics, indent=2) if arguments.json else summary.of_metrics(metrics))
    return 0


def compare(arguments: argparse.Namespace) -> int:
    from liftline.pipelines.tools.compare import compare

    with redirect_stdout(sys.stderr):
        comparison = compare(arguments.campaign, arguments.as_of, arguments.learners)
    if arguments.json:
        print(json.dumps(comparison, indent=2))
    else:
        print(summary.of_comparison(comparison), f"Curves and notes: {comparison['dir']}/compare.html", sep="\n")
    return 0


def plan(arguments: argparse.Namespace) -> int:
    from liftline.pipelines.tools.plan import Question, answer, in_words

    question = from_options(Question, vars(arguments))
    found = answer(question)
    print(json.dumps(found, indent=2) if arguments.json else in_words(question, found))
    return 0


def assign(arguments: argparse.Namespace) -> int:
    from liftline.pipelines.tools.assign import Request, assign

    people = {"path": arguments.file, "id": arguments.id, "encoding": arguments.encoding}
    split = {arm.strip(): share for arm, _, share in (each.rpartition("=") for each in arguments.split)}
    if "" in split:
        raise InputError("Write --split as ARM=SHARE for each arm, such as holdout=0.5 mail=0.5.")
    sizes, left_out = assign(from_options(Request, vars(arguments) | {"people": people, "split": split}))
    log_source = {"path": str(arguments.out / "exposures.csv"), "id": "person_id", "time": "sent_at", "arm": "arm"}
    given = {key: value for key in ("control", "control_is", "cluster") if (value := getattr(arguments, key))}
    experiment = given | {"split": split}
    print(", ".join(f"{size:,} in '{arm}'" for arm, size in sizes.items()) + f". Send {arguments.out}/send_*.csv.")
    for reason, count in left_out.items():
        print(f"Left out {count:,} people who {reason}.")
    print(f"For the campaign file:\n\nsources:\n  exposures: {json.dumps(log_source | {'wave': 'wave'})}")
    print(f"experiment: {json.dumps(experiment)}")
    return 0


def runs(arguments: argparse.Namespace) -> int:
    out = campaign_folder(arguments.campaign, load_campaign(arguments.campaign))
    records = list_runs(out)
    if arguments.json:
        print(json.dumps([record.model_dump(mode="json") for record in records], indent=2))
    else:
        print(summary.of_history(records, live_record(out)) if records else "No runs yet.")
    return 0


def approve(arguments: argparse.Namespace) -> int:
    out = campaign_folder(arguments.campaign, load_campaign(arguments.campaign))
    if arguments.run not in {record.run_id for record in list_runs(out)}:
        raise InputError(f"There is no run '{arguments.run}'. See `liftline runs`.")
    waiting = Run.open(out / "runs" / arguments.run, home_of(arguments.campaign))
    runner.approve(waiting, getpass.getuser())
    print(summary.of_run(waiting), end="")
    return _exit_status(waiting)


def accounts(arguments: argparse.Namespace) -> int:
    from liftline.pipelines.tools.accounts import campaign_accounts

    found = campaign_accounts(arguments.campaign)
    print(found.model_dump_json(indent=2) if arguments.json else summary.of_accounts(found))
    return 0


def rollback(arguments: argparse.Namespace) -> int:
    from liftline.pipelines.tools.rollback import rollback

    print(summary.of_run(rollback(arguments.campaign, arguments.to, arguments.valid_until)), end="")
    return 0


def explain(arguments: argparse.Namespace) -> int:
    from liftline.pipelines.cli.explanation import in_words
    from liftline.pipelines.tools.explain import explain

    found = explain(arguments.campaign, arguments.id)
    print(json.dumps(asdict(found), indent=2) if arguments.json else in_words(found))
    return 0


def what_if(arguments: argparse.Namespace) -> int:
    from liftline.pipelines.cli.what_if import in_words
    from liftline.pipelines.tools.what_if import what_if

    found = what_if(arguments.campaign, arguments.budget, arguments.max_targets, arguments.value)
    print(json.dumps(asdict(found), indent=2) if arguments.json else in_words(found))
    return 0


def forget(arguments: argparse.Namespace) -> int:
    from liftline.pipelines.ingest.opt_outs import read_ids
    from liftline.pipelines.tools.forget import forget

    # Other commands take the campaign file first, and so may this.
    named = [each for each in arguments.ids[:1] if each.endswith((".yml", ".yaml"))]
    ids = [each for each in arguments.ids[len(named) :] if each.strip()]
    if arguments.file:
        source = from_options(People, {"path": arguments.file, "id": arguments.id})
        ids += read_ids(Path(), "--file", source).dropna().tolist()
    if not ids:
        raise InputError("Name the people to forget, as ids or with --file and --id.")
    files = [file for given in (*map(Path, named), *(arguments.campaign or [])) for file in campaign_files(given)]
    homes: dict[Path, Path] = {}
    for file, campaign in zip(files, map(load_campaign, files), strict=True):
        out, home = campaign_folder(file, campaign), home_of(file)
        # Their later lists could not take a forgotten person out of the CRM, so the neighbours must act now too.
        homes |= dict.fromkeys([folder for folder in folders_beside(out) if folder not in homes], home) | {out: home}
    errors, damage = [], []
    for out, home in (homes or dict.fromkeys(campaign_folders(Path()), Path.cwd())).items():
        print(summary.of_erasure(out.name, erasure := forget(out, ids, home)))
        errors += erasure.table_errors
        damage += erasure.damage
    if damage:
        raise InputError(
            " ".join(["They may still be in what is damaged.", *damage, *errors, "Then repeat this command."])
        )
    if errors:
        raise OSError(" ".join(["They may still be in a table, so repeat this command.", *errors]))
    return 0


def move(arguments: argparse.Namespace) -> int:
    from liftline.pipelines.tools.move import move

    print(*move(arguments.campaign, arguments.source, arguments.connection), sep="\n")
    return 0


def dbt_docs(arguments: argparse.Namespace) -> int:
    from liftline.pipelines.tools.dbt_docs import write_dbt_docs

    write_dbt_docs(arguments.file)
    print(f"Open {arguments.file} in a browser.")
    return 0


def airflow(arguments: argparse.Namespace) -> int:
    from liftline.pipelines.cli.local_airflow import serve

    serve(arguments.folder, arguments.port)
    return 0


def task(arguments: argparse.Namespace) -> int:
    from liftline.pipelines.cli.task.serving import serve

    return serve()


def _exit_status(run: Run) -> int:
    return EXIT_HELD if run.record.status in ("held", "awaiting_approval") else 0

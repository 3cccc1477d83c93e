"""The `liftline` command's arguments and exit statuses."""

import argparse
import errno
import gc
import logging
import os
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import get_args

from liftline.pipelines.cli import commands as do
from liftline.pipelines.cli.streams import until_closed
from liftline.pipelines.config.programme import is_programme
from liftline.pipelines.config.reading import Encoding
from liftline.pipelines.core.log import log
from liftline.pipelines.errors import LiftlineError
from liftline.pipelines.runner import CHECK_STEPS, STEPS
from liftline.pipelines.store.access import using_store

EXIT_STATUSES = """exit status:
  0  done
  2  bad input or config
  3  the experiment failed validation
  4  held: the evidence does not support sending anything, or the list awaits approval"""


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO)
    try:
        with using_store():
            return int(_command(arguments)(arguments))
    except LiftlineError as error:
        log.error("Error: %s", error)
        return error.exit_status
    except OSError as error:
        log.error("Error: %s", error)
        return 1
    except Exception as error:
        if "Out of Memory Error" in str(error):
            log.error("Error: The data does not fit in memory. Raise memory_limit in the campaign file.")
            return 1
        # DuckDB, dbt and XGBoost each report a full disk in a class of their own.
        if os.strerror(errno.ENOSPC) not in str(error):
            raise
        log.error("Error: %s. Free some space and run again.", os.strerror(errno.ENOSPC))
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        log.handlers = []


def _command(arguments: argparse.Namespace) -> Callable[[argparse.Namespace], int]:
    command: Callable[[argparse.Namespace], int] = arguments.command
    if command in (do.run, do.runs, do.accounts, do.explain) and is_programme(arguments.campaign):
        from liftline.pipelines.cli import programme

        return getattr(programme, command.__name__)
    return command


def console() -> int:
    """`main`, in a process of its own."""
    # Importing makes many objects that all stay, so looking for garbage among them is wasted time.
    gc.set_threshold(200_000, 20, 100)
    sys.stdout, sys.stderr = (stream and until_closed(stream) for stream in (sys.stdout, sys.stderr))
    status = main()
    gc.freeze()
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="liftline",
        description="From the logs of a randomised campaign to a validated target list.",
        epilog=EXIT_STATUSES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"liftline {version('liftline')}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="simulate a campaign with a known truth, and run it")
    demo.add_argument("folder", nargs="?", type=Path, help="default: liftline-demo, or liftline-demo-voter")
    demo.add_argument("--scenario", choices=["coupon", "voter"], default="coupon", help="default: %(default)s")
    demo.set_defaults(command=do.demo)

    init = commands.add_parser("init", help="write a campaign file from your own exports")
    init.add_argument("files", nargs="+", metavar="FILE", help="the exports, or a folder of them")
    init.add_argument("--out", type=Path, default=Path("campaign.yml"), help="a new file (default: %(default)s)")
    init.add_argument("--arm", metavar="COLUMN", help="the column that says who got which message")
    init.add_argument("--outcome", metavar="NAME", help="the column or event type that the campaign should change")
    init.set_defaults(command=do.init)
    commands.add_parser("schema", help="print the campaign file's JSON Schema").set_defaults(command=do.schema)

    for name, command, steps, purpose in (
        ("run", do.run, STEPS, "run a campaign from its logs to a published list"),
        ("check", do.run, CHECK_STEPS, "read and validate a campaign, and stop there"),
        ("compare", do.compare, (), "judge every learner on the same 10 folds"),
    ):
        run = commands.add_parser(name, help=purpose)
        run.add_argument("campaign", type=Path, help="the campaign or programme file" if steps else "the campaign file")
        run.add_argument("--as-of", metavar="DATE", help="read nothing from this time on (default: the log's end)")
        run.add_argument("--json", action="store_true", help="print the result as JSON, and nothing else")
        run.set_defaults(command=command, steps=steps, intent="publish")
    commands.choices["compare"].add_argument(
        "--learners", nargs="+", default=(), metavar="NAME", help="only these, beside one_model"
    )
    commands.choices["run"].add_argument(
        "--no-publish", dest="intent", action="store_const", const="draft", help="leave the latest list alone"
    )

    evaluate = commands.add_parser("evaluate", help="Qini, AUUC and effects for anyone's scores")
    evaluate.add_argument("file", help="CSV or Parquet, with rows that the scoring model never saw")
    evaluate.add_argument("--score", required=True, metavar="COLUMN", help="higher means more uplift")
    evaluate.add_argument("--arm", required=True, metavar="COLUMN")
    evaluate.add_argument("--control", required=True, metavar="VALUE", help="the arm to compare with")
    evaluate.add_argument("--outcome", required=True, metavar="COLUMN")
    evaluate.add_argument("--probability", metavar="COLUMN", help="each row's chance of the arm that it got")
    evaluate.add_argument("--cluster", metavar="COLUMN", help="the household, or a person who has several rows")
    evaluate.add_argument("--where", nargs="+", default=[], metavar="COLUMN=VALUE", help="keep only such rows")
    evaluate.add_argument("--query", metavar="SQL", help="a SELECT to read instead, in which the file is 'source'")
    evaluate.add_argument("--decimal", choices=[".", ","], help="the decimal mark, if the values leave it open")
    evaluate.add_argument("--encoding", choices=get_args(Encoding), default="utf-8")
    evaluate.add_argument("--json", action="store_true", help="print JSON, with curves and deciles")
    evaluate.set_defaults(command=do.evaluate)

    _add_plan(commands.add_parser("plan", help="size a first experiment"))
    _add_assign(commands.add_parser("assign", help="draw and randomise a first experiment"))

    runs = commands.add_parser("runs", help="list a campaign's runs, newest first")
    accounts = commands.add_parser("accounts", help="each wave's forecast and result, and what the lists have earned")
    accounts.add_argument("campaign", type=Path, help="the campaign or programme file")
    accounts.add_argument("--json", action="store_true", help="print JSON")
    accounts.set_defaults(command=do.accounts)
    approve = commands.add_parser("approve", help="publish a list that waits, or a held run's experiment")
    rollback = commands.add_parser("rollback", help="go back to an earlier list, less anyone suppressed since")
    for each, command in ((runs, do.runs), (approve, do.approve), (rollback, do.rollback)):
        each.add_argument("campaign", type=Path, help="the campaign file")
        each.set_defaults(command=command)
    runs.add_argument("--json", action="store_true", help="print each run's run.json")
    approve.add_argument("run", help="the run's id")
    rollback.add_argument("--to", metavar="RUN", help="a run's id (default: the list before the latest)")
    rollback.add_argument("--valid-until", metavar="DATE", help="a new expiry (default: the list's own)")

    _add_explain(commands.add_parser("explain", help="say why a person is on the live list, or is not"))
    _add_what_if(commands.add_parser("what-if", help="the last run's list under another budget, size or value"))

    forget = commands.add_parser("forget", help="erase people from all that was stored, and from later lists")
    forget.add_argument("ids", nargs="*", metavar="ID", help="people's ids; put -- before one that starts with -")
    forget.add_argument("--file", help="a CSV or Parquet file of ids")
    forget.add_argument("--id", metavar="COLUMN", help="the file's column of ids")
    forget.add_argument("--campaign", type=Path, action="append", help="a campaign file, for all that share its out")
    forget.set_defaults(command=do.forget)

    move = commands.add_parser("move", help="bring a campaign's history to where its `out` now says")
    move.add_argument("campaign", type=Path, help="the campaign or programme file")
    move.add_argument("--from", dest="source", metavar="OUT", help="the old `out` (default: where it last ran)")
    move.add_argument("--connection", metavar="ID", help="the Airflow connection for --from")
    move.set_defaults(command=do.move)

    dbt_docs = commands.add_parser("dbt-docs", help="write the dbt models' documentation and lineage as one page")
    dbt_docs.add_argument("file", type=Path, help="the HTML file to write")
    dbt_docs.set_defaults(command=do.dbt_docs)

    airflow = commands.add_parser("airflow", help="start a local Airflow with a DAG for each campaign file")
    airflow.add_argument("folder", type=Path, help="the folder of campaign files")
    airflow.add_argument("--port", type=int, default=8080, help="on 127.0.0.1 (default: %(default)s)")
    airflow.set_defaults(command=do.airflow)
    commands.add_parser("task", help="do the work of an Airflow task; the DAGs call this").set_defaults(command=do.task)
    return parser


def _add_explain(explain: argparse.ArgumentParser) -> None:
    explain.add_argument("campaign", type=Path, help="the campaign or programme file")
    explain.add_argument("id", metavar="ID", help="the person's id; put -- before one that starts with -")
    explain.add_argument("--json", action="store_true", help="print JSON")
    explain.set_defaults(command=do.explain)


def _add_what_if(what_if: argparse.ArgumentParser) -> None:
    what_if.add_argument("campaign", type=Path, help="the campaign file")
    what_if.add_argument("--budget", type=float, metavar="N", help="in place of policy.budget")
    what_if.add_argument("--max-targets", type=int, metavar="N", help="in place of policy.max_targets")
    what_if.add_argument("--value", type=float, metavar="N", help="in place of policy.value")
    what_if.add_argument("--json", action="store_true", help="print JSON")
    what_if.set_defaults(command=do.what_if)


def _add_plan(plan: argparse.ArgumentParser) -> None:
    plan.add_argument("--baseline", required=True, metavar="RATE", help="the outcome's rate in control, such as 0.3")
    asked = plan.add_mutually_exclusive_group(required=True)
    asked.add_argument("--effect", metavar="CHANGE", help="the change to show, such as 0.03: gives the size")
    asked.add_argument("--size", metavar="PEOPLE", help="in all arms together: gives the smallest rise that shows")
    plan.add_argument("--messages", metavar="N", help="arms besides control (default: 1)")
    plan.add_argument("--control-share", metavar="SHARE", help="default: as large as each message")
    plan.add_argument("--household-size", metavar="PEOPLE", help="if whole households are randomised")
    plan.add_argument("--correlation", metavar="ICC", help="of outcomes within a household")
    plan.add_argument("--response-rate", metavar="RATE", help="the share whose outcome will be known (default: 1)")
    plan.add_argument("--alpha", help="two-sided (default: 0.05)")
    plan.add_argument("--power", help="default: 0.8")
    plan.add_argument("--json", action="store_true", help="print JSON")
    plan.set_defaults(command=do.plan)


def _add_assign(assign: argparse.ArgumentParser) -> None:
    assign.add_argument("file", help="CSV or Parquet, with a row per person")
    assign.add_argument("--id", required=True, metavar="COLUMN")
    assign.add_argument("--split", required=True, nargs="+", metavar="ARM=SHARE", help="such as holdout=0.5 mail=0.5")
    assign.add_argument("--control", required=True, metavar="ARM", help="the arm to compare with")
    assign.add_argument("--control-is", choices=["nothing", "message"], help="what control is sent (default: nothing)")
    assign.add_argument("--send-at", required=True, metavar="TIME", help="when the messages will go out")
    assign.add_argument("--out", type=Path, default=Path("pilot"), metavar="DIR", help="a new folder (default: pilot)")
    assign.add_argument("--wave", help="the experiment's name in the log (default: pilot)")
    assign.add_argument("--size", metavar="PEOPLE", help="draw a sample of this many (default: everybody)")
    assign.add_argument("--cluster", metavar="COLUMN", help="keep each household in one arm")
    assign.add_argument("--strata", nargs="+", metavar="COLUMN", help="split each group of these evenly")
    assign.add_argument("--suppress", metavar="FILE", help="people to leave out, under the same id column")
    assign.add_argument("--campaign", type=Path, action="append", help="a campaign or programme in another folder")
    assign.add_argument("--encoding", choices=get_args(Encoding), default="utf-8")
    assign.set_defaults(command=do.assign)

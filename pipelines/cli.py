"""The `liftline` command. Commands import what they need late, so that --help and errors are quick."""

import argparse
import json
import logging
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.metadata import version
from pathlib import Path

from liftline.pipelines import summary
from liftline.pipelines.config import Source
from liftline.pipelines.errors import EXIT_HELD, LiftlineError
from liftline.pipelines.run import Run
from liftline.pipelines.runner import CHECK_STEPS, STEPS, log, run_steps

EXIT_STATUSES = """exit status:
  0  done
  2  bad input or config
  3  the experiment failed validation
  4  held: the evidence does not support sending anything"""


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO)
    try:
        return int(arguments.command(arguments))
    except LiftlineError as error:
        log.error("Error: %s", error)
        return error.exit_status
    except OSError as error:
        log.error("Error: %s", error)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        log.handlers = []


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
    demo.add_argument("folder", nargs="?", type=Path, default=Path("liftline-demo"), help="default: %(default)s")
    demo.set_defaults(command=_demo)

    for name, steps, purpose in (
        ("run", STEPS, "run a campaign from its logs to a published list"),
        ("check", CHECK_STEPS, "read and validate a campaign, and stop there"),
    ):
        run = commands.add_parser(name, help=purpose)
        run.add_argument("campaign", type=Path, help="the campaign file")
        run.add_argument("--as-of", metavar="DATE", help="read nothing from this time on (default: the log's end)")
        run.add_argument("--json", action="store_true", help="print run.json and nothing else")
        run.set_defaults(command=_run, steps=steps)

    evaluate = commands.add_parser("evaluate", help="Qini, AUUC and effects for anyone's scores")
    evaluate.add_argument("file", help="CSV or Parquet, with rows that the scoring model never saw")
    evaluate.add_argument("--score", required=True, metavar="COLUMN", help="higher means more uplift")
    evaluate.add_argument("--arm", required=True, metavar="COLUMN")
    evaluate.add_argument("--control", required=True, metavar="VALUE", help="the arm to compare with")
    evaluate.add_argument("--outcome", required=True, metavar="COLUMN")
    evaluate.add_argument("--probability", metavar="COLUMN", help="each row's chance of the arm that it got")
    evaluate.add_argument("--cluster", metavar="COLUMN", help="the household, or a person who has several rows")
    evaluate.add_argument("--decimal", choices=[".", ","], default=".", help="the decimal mark")
    evaluate.add_argument("--encoding", choices=["utf-8", "utf-16", "latin-1"], default="utf-8")
    evaluate.add_argument("--json", action="store_true", help="print JSON, with curves and deciles")
    evaluate.set_defaults(command=_evaluate)
    return parser


def _run(arguments: argparse.Namespace) -> int:
    run = Run.start(arguments.campaign, arguments.as_of)
    try:
        # Stdout is for the result, whatever a library decides to print.
        with redirect_stdout(sys.stderr):
            run_steps(run, arguments.steps)
    finally:
        print(run.record.to_json() if arguments.json else summary.of_run(run), end="")
    return EXIT_HELD if run.record.status == "held" else 0


def _demo(arguments: argparse.Namespace) -> int:
    from liftline.pipelines.demo import compare_with_truth, write_demo

    log.info("Simulating a coupon campaign in %s", arguments.folder)
    run = run_steps(Run.start(write_demo(arguments.folder)), STEPS)
    print(summary.of_run(run), end="")
    if run.record.status == "held":
        return EXIT_HELD
    print(compare_with_truth(run))
    return 0


def _evaluate(arguments: argparse.Namespace) -> int:
    from liftline.pipelines.score_file import evaluate_file

    metrics = evaluate_file(
        Source(path=arguments.file or ".", decimal=arguments.decimal, encoding=arguments.encoding),
        arguments.score,
        arguments.arm,
        arguments.control,
        arguments.outcome,
        arguments.probability,
        arguments.cluster,
    )
    print(json.dumps(metrics, indent=2) if arguments.json else summary.of_metrics(metrics))
    return 0

"""Answers one request of an Airflow task."""

from contextlib import ExitStack
from dataclasses import asdict, replace
from importlib.metadata import version

from liftline.dags.protocol import Request, Result, versions
from liftline.pipelines.cli.task.campaign import campaign_action
from liftline.pipelines.cli.task.channel import Channel
from liftline.pipelines.cli.task.programme import programme_action
from liftline.pipelines.cli.task.state import Task
from liftline.pipelines.core.credentials import use_lookup
from liftline.pipelines.core.log import log
from liftline.pipelines.errors import InputError, LiftlineError
from liftline.pipelines.store.access import using_store, with_addresses


def serve() -> int:
    """Exits with 0 whenever it gave a result, since that says how the step ended."""
    channel, ours = Channel(), versions(version("liftline"))
    message = channel.read_request()
    channel.send("hello", versions=ours)
    if message["versions"] != ours:
        return InputError.exit_status
    log.handlers = [channel]
    use_lookup(channel.credentials)
    with channel.while_the_task_lives():
        task = Task(Request(**message["request"]), lambda address: channel.send("run", address=address))
        channel.send("result", result=asdict(perform(task)))
    return 0


def perform(task: Task) -> Result:
    request = task.request
    action = programme_action if request.member or request.action in ("start", "allot") else campaign_action
    try:
        with using_store(), ExitStack() as stack:
            try:
                result = action(task, stack)
            finally:
                task.read_report()
            result = replace(result, note=list(map(with_addresses, result.note)))
    except LiftlineError as error:
        result = Result("refused", str(error))
    except OSError as error:
        result = Result("failed", str(error))
    except Exception as error:
        log.exception("The step broke off:")
        result = Result("failed", f"{type(error).__name__}: {error}")
    return replace(result, report=task.report)

"""Runs suites through Great Expectations, saves Data Docs, and says in a sentence what failed.

Great Expectations cannot read DuckDB tables, so each suite checks a small frame of aggregates.
"""

import html
import logging
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.expectations import (
    ExpectColumnValuesToBeBetween,
    ExpectColumnValuesToNotBeNull,
    ExpectTableRowCountToBeBetween,
)

# Data Docs pages fetch a logo with a time stamp in its address, which reports each viewing.
NO_BEACONS = """<head>
<meta http-equiv="Content-Security-Policy" content="img-src 'self' data:; connect-src 'none'">
<meta name="referrer" content="no-referrer">"""


@dataclass(frozen=True)
class Check:
    column: str
    description: str
    explain: Callable[[Any], str]
    """From a failing row of the frame, a sentence that says what to change."""
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Suite:
    name: str
    checks: Sequence[Check]


@dataclass(frozen=True)
class Failure:
    subject: str
    column: str
    sentence: str


class Validator:
    def __init__(self) -> None:
        logging.getLogger("great_expectations").setLevel(logging.ERROR)
        self._site = tempfile.TemporaryDirectory()
        site = {
            "class_name": "SiteBuilder",
            "show_how_to_buttons": False,
            "store_backend": {"class_name": "TupleFilesystemStoreBackend", "base_directory": self._site.name},
            "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
        }
        config = DataContextConfig(
            store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
            data_docs_sites={"run": site},
            analytics_enabled=False,
            progress_bars=ProgressBarsConfig(globally=False),
        )
        self._context = gx.get_context(project_config=config, mode="ephemeral")
        self._source = self._context.data_sources.add_pandas("liftline")

    def validate(self, suite: Suite, frame: pd.DataFrame) -> list[Failure]:
        """Check each row of `frame`, which its `subject` column names. Failures come in the suite's order."""
        # A range check passes on an empty frame and on nulls, so those are checked too.
        expectations: list[Any] = [ExpectTableRowCountToBeBetween(min_value=1)]
        for check in suite.checks:
            expectations += [
                ExpectColumnValuesToNotBeNull(column=check.column),
                ExpectColumnValuesToBeBetween(
                    column=check.column,
                    min_value=check.low,
                    max_value=check.high,
                    description=check.description,
                ),
            ]
        definition = gx.ValidationDefinition(
            name=suite.name,
            data=self._source.add_dataframe_asset(suite.name).add_batch_definition_whole_dataframe(suite.name),
            suite=self._context.suites.add(gx.ExpectationSuite(suite.name, expectations=expectations)),
        )
        # Data Docs put values into their pages unescaped.
        shown = frame[[check.column for check in suite.checks]].assign(subject=frame["subject"].map(html.escape))
        outcome = self._context.validation_definitions.add(definition).run(
            batch_parameters={"dataframe": shown},
            result_format={"result_format": "COMPLETE", "unexpected_index_column_names": ["subject"]},
        )

        failed: dict[str, set[str]] = {}
        for result in outcome.results:
            config: Any = result.expectation_config
            if not result.success:
                if config.type != "expect_column_values_to_be_between" or not result.result:
                    raise RuntimeError(f"The suite '{suite.name}' could not be judged: {result}")
                failed[config.kwargs["column"]] = {row["subject"] for row in result.result["unexpected_index_list"]}
        return [
            Failure(row.subject, check.column, check.explain(row))
            for check in suite.checks
            for row in frame[shown["subject"].isin(failed.get(check.column, ()))].itertuples()
        ]

    def save_data_docs(self, folder: Path) -> None:
        """Write the pages and their styles, without the 4 MB of fonts and pictures that come with them."""
        self._context.build_data_docs()
        with self._site as site:
            for page in [*Path(site).rglob("*.html"), *Path(site).rglob("*.css")]:
                target = folder / page.relative_to(site)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(page.read_bytes().replace(b"<head>", NO_BEACONS.encode(), 1))

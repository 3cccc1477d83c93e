"""A campaign that publishes to a table, and that table as a reader sees it."""

import json
from dataclasses import dataclass

from liftline.pipelines.config.campaign import load_campaign, read_yaml
from liftline.pipelines.config.publish import PublishTable
from liftline.pipelines.core.cells import from_text, read_cells
from liftline.pipelines.publishing.table.opening import open_table
from liftline.pipelines.runner import run_campaign, take_off_opt_outs
from liftline.pipelines.store.run import Run
from tests.campaigns import NO_DRAWS, make_table, publish_again, table_campaign, write_ids

ODD_IDS = ["=1+1", "it's \\ $x", 'a,"b"', "12345678901234567891", "Köln", "NULL"]
ARM = "10% 'off'"


def published_without_a_table(folder):
    """Everybody gains, so the odd ids are on the list."""
    table = make_table(1200, effect=lambda _: 0.4).replace({"mail": ARM})
    table.loc[: len(ODD_IDS) - 1, "id"] = ODD_IDS
    folder.mkdir(exist_ok=True)
    write_ids(folder / "opt_outs.csv", [])
    sources = {"suppress": {"path": "opt_outs.csv", "id": "id"}}
    return run_campaign(table_campaign(folder, table, sources=sources, policy=NO_DRAWS))


@dataclass
class Publisher:
    run: Run

    @property
    def file(self):
        return self.run.home / "campaign.yml"

    def configure(self, **publish):
        """In the file, and in the run that has already begun."""
        self.file.write_text(json.dumps(read_yaml(self.file) | {"publish": publish}))
        self.run.campaign = load_campaign(self.file)
        (self.run.dir / "campaign.json").write_text(self.run.campaign.model_dump_json())

    def opt_out(self, *ids):
        write_ids(self.run.home / "opt_outs.csv", ids)
        take_off_opt_outs(self.run)

    def publish_without(self, *ids):
        """A new list."""
        write_ids(self.run.home / "opt_outs.csv", ids)
        return publish_again(self.run)

    def latest(self):
        listed = read_cells(self.run.out / "latest" / "targets.csv")
        return list(zip(from_text(listed["person_id"]), listed["arm"], map(int, listed["rank"]), strict=True))

    def opened(self, settings):
        return open_table(PublishTable(**settings), self.run.home, "test")

    def rows(self, settings, columns="person_id, arm, rank", campaign="test"):
        """None if there is no such table."""
        with self.opened(settings) as table:
            select = f"select {columns} from {table.quoted} where campaign = '{campaign}' order by rank"
            return list(map(tuple, table.query(select))) if table.exists() else None

    def execute(self, settings, *statements):
        with self.opened(settings) as table, table.transaction():
            for statement in statements:
                table.execute(statement.format(table.quoted))

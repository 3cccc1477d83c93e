"""`python -m liftline.pipelines.cli` is the `liftline` command, for callers that know only their own Python."""

import sys

from liftline.pipelines.cli.main import console

sys.exit(console())

"""The pytest plugin. It is always active, so it loads the harness only when a fixture is used."""

from sagekeel_harness.plugin.aws import *  # noqa: F403
from sagekeel_harness.plugin.pods import *  # noqa: F403

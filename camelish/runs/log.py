"""The logger of runs and stores."""

import logging

logger = logging.getLogger("camelish.runs")
logger.addHandler(logging.NullHandler())

"""An evaluation's results for people to read, and the parts that a comparison's page shares with it."""

from mfseg.evaluating.report.page import write_report
from mfseg.evaluating.report.text import summary_text

__all__ = ["summary_text", "write_report"]

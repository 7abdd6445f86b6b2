"""Tells whether multi-GPU training saves, loads and resumes exactly, and names the fault if not.

Each function runs the `replicheck` program, which makes every comparison, and returns its report.

PYTEST_DONT_REWRITE: without this word, pytest warns if the package was imported before it started.
"""

from ._checkpoints import assert_same, diff, inspect
from ._program import Error
from ._ranks import assert_in_sync
from ._report import Evidence, Finding, FirstDifference, Report, Tensor
from ._scenarios import import_model, scenario
from ._scripts import check, compare

__all__ = [
    "Error",
    "Evidence",
    "Finding",
    "FirstDifference",
    "Report",
    "Tensor",
    "assert_in_sync",
    "assert_same",
    "check",
    "compare",
    "diff",
    "import_model",
    "inspect",
    "scenario",
]

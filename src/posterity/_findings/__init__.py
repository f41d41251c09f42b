"""Everything that can be found about a fit: a small class each, in the file for its topic.

To add one, write its class and raise it from a check. `base.Finding` lists what a class may
declare. Model files name findings by their codes, so a class stays once it has been released, and
any field added to it later needs a default.
"""

# A saved finding is looked up by its code, so every class must have been defined.
from posterity._findings import chains, effects, laplace, methods, rows, tables  # noqa: F401
from posterity._findings.advice import Interface, Reader
from posterity._findings.base import Finding, Severity, Use, Verdict, fault_if

__all__ = ["Finding", "Interface", "Reader", "Severity", "Use", "Verdict", "fault_if"]

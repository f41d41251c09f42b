"""Sentences as findings, for callers that have not switched yet."""

from posterity._checks.calibration import check
from posterity._checks.sentences import sentence
from posterity._findings import Severity, saved


class Findings(list):
    def __init__(self, faults=(), notes=()):
        super().__init__([*(saved(text, Severity.FAULT) for text in faults), *map(saved, notes)])
        self.faults = faults


def calibration(found, *, training):
    return Findings([sentence(one) for one in check(found, "held_out") if one.severity == "fault"])

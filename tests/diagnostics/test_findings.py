"""Every class of finding: its words, and its saved form."""

import inspect
import re
from dataclasses import fields
from pathlib import Path
from typing import get_args

import pytest

import posterity as po
from posterity._codec import OwnCode, Tagged, from_tree, to_tree
from posterity._findings import Interface, Reader
from posterity._findings.base import KINDS, readable
from posterity._findings.tables import Leak

RELEASED = Path(__file__).parents[1] / "release" / "findings.txt"
BY_TYPE = {int: 3, float: 0.25, bool: False, str: "a", list[int]: [1, 2], list[float]: [0.5]}
BY_NAME = {"on": "held_out", "name": "gamma"}


def example(code, names=None, **given):
    """As read from a file that holds these values, or else all that the class has."""
    types = {field.name.rstrip("_"): field.type for field in fields(KINDS[code])}
    del types["severity"]
    by_type = BY_TYPE | {list[str]: ["a", "b"]}
    values = {n: BY_NAME.get(n, by_type.get(types[n])) for n in (types if names is None else names)}
    return from_tree(
        Tagged("Finding", code=code, severity="warning", values=values | given), OwnCode()
    )


def everything(reader):
    findings = list(map(example, KINDS))
    findings += [example(one.code, on="training") for one in findings if "on" in one.values]
    return " ".join(finding.sentence(reader) for finding in findings)


def test_each_finding_is_read_back_as_it_was_saved():
    for finding in map(example, KINDS):
        assert from_tree(to_tree(finding), OwnCode()) == finding


def test_released_codes_keep_their_values_and_are_still_read():
    for code, *names in map(str.split, RELEASED.read_text().splitlines()):
        finding = example(code, names)
        assert set(names) <= set(finding.values), code
        assert finding.sentence(Reader()), code


@pytest.mark.parametrize("interface", get_args(Interface))
def test_no_sentence_has_a_gap_left_in_it(interface):
    assert not re.search(r"[{}]| %|  ", everything(Reader(interface)))


def test_remedies_name_only_what_their_reader_can_do():
    text = everything(Reader("estimator"))
    takers = po.BayesianRegressor, po.BayesianClassifier, po.interpret.contrast
    options = {name for taker in takers for name in inspect.signature(taker).parameters}
    assert set(re.findall(r"(\w+)=", text)) <= options
    assert not re.search(r"[Ss]tandardise|--\w", text)
    assert not re.search(r"[Ss]tandardise|\w=", everything(Reader("cli")))
    assert "mclmc" not in everything(Reader("network"))


def test_a_users_text_is_never_read_as_a_template():
    assert Leak(column="{code} %").sentence(Reader("cli")).count("'{code} %'") == 2


@pytest.mark.parametrize(
    ("number", "text"),
    [(2323381.2, "2,323,381"), (-99999, "-99,999"), (2024, "2024"), (0.12345678, "0.123457")],
)
def test_numbers_are_written_out(number, text):
    assert readable(number) == text

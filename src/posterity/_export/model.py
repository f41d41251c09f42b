"""The whole file: its inputs, its members' laws and its outputs."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
import pandas as pd
from scipy import special

from posterity import _version
from posterity._beliefs.draws import Draws
from posterity._codec import is_saved
from posterity._errors import PosterityError
from posterity._estimators.fitted import Fitted
from posterity._estimators.single import SingleFit
from posterity._estimators.stacked import StackFit
from posterity._export import columns, graph, laws, members
from posterity._export.graph import Tensor
from posterity._families import Family, Link
from posterity._families.ordinal import OrdinalFamily
from posterity._io import storage
from posterity._io.tables.names import match_columns, shown
from posterity._io.tables.text import levels_of
from posterity._model.table.network import TableNetwork
from posterity._predictive import Categorical, Component, checks

_OPSETS = {"": 18, "ai.onnx.ml": 3}
_IR_VERSION = 8  # The oldest that has those, so that older runtimes open the file.
_MOST_BYTES = 2**31 - 1
_HOW_TO_PASS = (
    "Each input has a value for each row. Numbers and booleans are doubles, with NaN for an empty "
    "cell. Dates are doubles too: days since 1970-01-01. Categories are text, with '' for empty."
)


def export(
    fitted: Fitted,
    path: str | os.PathLike[str],
    level: float | None,
    levels_from: pd.DataFrame | None = None,
) -> None:
    level = None if level is None else checks.probability(level, "level")
    if fitted.classes is None and level is not None and fitted.conformal_scores is not None:
        raise PosterityError(
            "Conformal intervals cannot be exported. Export the mean alone (level=None, or "
            "--mean-only), or fit without conformal."
        )
    if not fitted.encoder.columns:
        raise PosterityError("The model uses no column, so there is nothing to export.")
    kinds = {name: object if kind == "category" else float for name, kind in fitted.kinds.items()}
    inputs = {name: graph.column(name, kind) for name, kind in kinds.items()}
    spellings = {}
    if levels_from is not None:
        found = match_columns(list(map(str, levels_from.columns)), list(inputs))
        cells = levels_from.rename(columns=str)
        spellings = {name: levels_of(cells[own])[1] for name, own in found.items()}
    outputs = _outputs(fitted, list(_laws(fitted, inputs, spellings)), level)
    if taken := [name for name in inputs if name in outputs or name.startswith("/")]:
        raise PosterityError(
            f"An input cannot be called {shown(taken[0])}, which the file needs for a name of its "
            "own. Rename the column, and fit again."
        )
    model = onnx.helper.make_model(
        graph.written(outputs, list(inputs.values())),
        opset_imports=[onnx.helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="posterity",
        producer_version=_version.__version__,
        doc_string=_HOW_TO_PASS,
    )
    facts = {"kinds": fitted.kinds, "targets": fitted.target_names, "level": level}
    facts["classes"] = None if fitted.classes is None else fitted.classes.tolist()
    onnx.helper.set_model_props(model, {k: json.dumps(v, default=str) for k, v in facts.items()})
    if sum(array.ByteSize() for array in model.graph.initializer) > _MOST_BYTES:
        raise PosterityError("An ONNX file holds at most 2 GB. Pool the rarest levels, and refit.")
    with storage.atomic_output(path) as temporary:
        temporary.write_bytes(model.SerializeToString())


def _outputs(
    fitted: Fitted, parts: laws.Weighted, level: float | None
) -> dict[str, tuple[Tensor, list[Any]]]:
    mean = laws.average(parts, lambda part: part.expectation())
    if fitted.classes is not None:
        return {"probs": (mean.reshape(-1, len(fitted.classes)), ["rows", len(fitted.classes)])}
    found, others = {"mean": mean}, [fitted.targets] * (fitted.targets > 1)
    if level is not None:
        ends = laws.interval(parts, mean, _unit(fitted), level)
        found |= {"lower": ends.take(0, 0), "upper": ends.take(1, 0)}
    return {name: (one.reshape(-1, *others), ["rows", *others]) for name, one in found.items()}


def _unit(fitted: Fitted) -> np.ndarray:
    if isinstance(fitted, StackFit):
        return np.max([_unit(member) for member in fitted.members], axis=0)
    assert isinstance(fitted, SingleFit)
    return np.ones(1) if fitted.scaling is None else fitted.scaling.factor


def _laws(
    fitted: Fitted, inputs: Mapping[str, Tensor], spellings: Mapping[str, list[str]]
) -> Iterator[tuple[np.ndarray, Component]]:
    """In the target's units, each after the weights of its draws."""
    if isinstance(fitted, StackFit):
        for share, member in zip(fitted.weights, fitted.members, strict=True):
            yield from ((share * w, law) for w, law in _laws(member, inputs, spellings) if share)
        return
    network = _table_network(fitted)
    assert isinstance(fitted, SingleFit)
    features = columns.encoded(fitted.encoder, inputs, spellings)
    for member, share in fitted.members:
        if isinstance(member, Draws):
            outputs = members.network_outputs(network, member, features)
            law = _law(member.bound.family, outputs, member.quantities())
        else:
            law = member.law(members.process_sums(member, features))
        if fitted.roles.exposure is not None:
            size: Any = np.log(inputs[fitted.roles.exposure].reshape(1, -1, 1))
            law = law.exposed(size)
        if fitted.scaling is not None:
            [law] = fitted.scaling.back([law], slice(None))
        yield share * (member.weights if isinstance(member, Draws) else member.shares), law


def _law(family: Family, outputs: Any, quantities: Mapping[str, np.ndarray]) -> Component:
    if not family.classifies:
        return family.component(outputs, quantities)
    if isinstance(family, OrdinalFamily):
        cuts = np.pad(family.cuts(quantities), ((0, 0), (0, 0), (0, 1)), constant_values=np.inf)
        differences = np.eye(cuts.shape[2]) - np.eye(cuts.shape[2], k=1)
        return Categorical(np.log((special.expit(cuts - outputs) @ differences).clip(0)))
    logits = outputs if family.link is Link.SOFTMAX else outputs * np.array([0.0, 1.0])
    return Categorical(Tensor("LogSoftmax", logits, axis=-1))


def _table_network(fitted: Fitted) -> TableNetwork:
    belief = fitted.posterior._belief
    if not isinstance(belief, Draws):
        raise PosterityError(
            "A Laplace posterior cannot be exported, since it needs the network's derivatives. "
            "Fit with the default method."
        )
    network = belief.bound.model.network
    if fitted.settings.has_own_network or not is_saved(belief.bound.family.options):
        raise PosterityError(
            "Only the default network and the built-in likelihoods can be exported. Fit with those."
        )
    if type(fitted) is not SingleFit or not isinstance(network, TableNetwork):
        raise PosterityError("The first release's networks cannot be exported. Fit it again.")
    return network

"""From format 2, in which each class laid out a dict of its own, to format 3's tagged objects."""

from typing import Any

from posterity._codec import Tagged
from posterity._migrations import format_2_table
from posterity._migrations.format_1 import Tree, with_findings

_ROW_SETS = ("training", "training_inputs", "stacking")
_TUNED = ("precision", "noise", "noise_known", "temperature", "least_precision", "ignore_index")
# What a stack of estimators takes from its first member.
_SHARED = ("settings", "roles", "encoder", "support", "classes", "target_names", "notes")


def upgraded(tree: Tree) -> Tagged:
    if tree["object"] not in ("posterior", "regressor", "classifier"):
        raise ValueError(f"it holds a {tree['object']}")
    return _posterior(tree) if tree["object"] == "posterior" else _estimator(tree)


def _estimator(tree: Tree) -> Tagged:
    if "members" in tree:
        members = tuple(map(_estimator, tree["members"]))
        return Tagged(
            "table.StackFit",
            **{name: members[0].fields[name] for name in _SHARED},
            posterior=Tagged("table.StackPosterior", **_judgement(tree)),
            members=members,
            weights=tree["weights"],
        )
    roles = tree["roles"] | {"groups": tuple(tree["roles"]["groups"])}
    fields = {
        "settings": _settings(tree["settings"]),
        "roles": Tagged("table.Roles", **roles),
        "encoder": _encoder(tree["encoder"]),
        "support": Tagged("table.Extent", **tree["support"]),
        "posterior": _posterior(tree["posterior"]),
        "scaling": tree.get("scaling") and Tagged("table.Scaling", **tree["scaling"]),
        "findings": _findings(tree),
        "notes": tuple(tree["notes"]),
        "summary": tree["summary"] and with_findings(tree["summary"]),
        **{name: tree.get(name) for name in ("classes", "target_names", "conformal_scores")},
    }
    if tree["widening"]:
        return Tagged("table.WidenedFit", **fields, **tree["widening"])
    return Tagged("table.SingleFit", **fields)


def _settings(tree: Tree) -> Tagged:
    fields = {"seed" if name == "random_state" else name: value for name, value in tree.items()}
    if isinstance(tree["method"], dict):
        fields["method"] = Tagged("method", **tree["method"])
    for name in ("network", "likelihood"):
        given = tree.get(name, "auto")
        fields[name] = Tagged("Own", name=name) if given == "own" else _spec(given)
    return Tagged("table.Settings", **fields)


def _encoder(tree: Tree) -> Tagged:
    coders = {
        name: Tagged(f"coder.{coder['kind']}", **_without(coder, "kind"))
        for name, coder in tree["coders"].items()
    }
    return Tagged("table.Encoder", **tree | {"coders": coders, "grouping": tuple(tree["grouping"])})


def _posterior(tree: Tree) -> Tagged:
    return Tagged("Posterior", belief=_belief(tree["belief"]), **_judgement(tree))


def _judgement(tree: Tree) -> dict[str, Tagged]:
    run, diagnosis, seen = tree["run"], tree["diagnosis"], tree["diagnosis"]["_seen"]
    sets = {kind: tuple(Tagged("RowSet", **one) for one in seen[kind]) for kind in _ROW_SETS}
    changes = {
        "reasons": tuple(diagnosis["reasons"]),
        "findings": _findings(diagnosis),
        "_seen": Tagged("SeenRows", **seen | sets),
    }
    return {
        "run": Tagged("Run", **run | {"findings": _findings(run)}),
        "diagnosis": Tagged("Diagnosis", **diagnosis | changes),
    }


def _findings(tree: Tree) -> tuple[Tagged, ...]:
    return tuple(
        Tagged("Sentence", severity=one["severity"], stands_for=one["code"], **one["values"])
        if "saved_text" in one["values"]
        else Tagged("Finding", **one)
        for one in tree["findings"]
    )


def _belief(tree: Tree) -> Tagged:
    if tree["kind"] == "gaussian":
        return _laplace(tree)
    if tree["kind"] == "mixture":
        members = tuple(map(_belief, tree["members"]))
        return Tagged("belief.Stacked", members=members, weights=tree["weights"])
    if tree["kind"] != "draws":
        raise ValueError(f"it holds a belief of the kind {tree['kind']!r}")
    model = tree["model"]
    prior = None if model["prior"] is None else dict(_spec(model["prior"]))
    bound = Tagged(
        "BoundModel",
        model=Tagged("Model", network=_network(model), likelihood=_likelihood(model), prior=prior),
        input_shape=tuple(model["input_shape"]),
        targets=model["targets"],
    )
    return Tagged("belief.Draws", bound=bound, **_without(tree, "kind", "model"))


def _network(model: Tree) -> Tagged:
    if (own := model["own_network"]) is None:
        return _spec(model["network"])
    probe, answers = own["probe"]
    arrays = {name: dict(own[name]) for name in ("weights", "buffers")}
    return Tagged(
        "network.Own", probe=_tuples(probe), answers=answers, **arrays, template=own["template"]
    )


def _likelihood(model: Tree) -> Tagged:
    own = Tagged("likelihood.Own", heads=dict(model["heads"]), targets=model["targets"])
    found = _spec(model["likelihood"]) or own
    return Tagged(f"{found.tag}ByOdds", **found.fields) if found.tag.endswith(".Hurdle") else found


def _spec(tree: Any) -> Any:
    """A network, likelihood or prior: a dict of its fields, with its tag under "type"."""
    if not isinstance(tree, dict):
        return tuple(map(_spec, tree)) if isinstance(tree, list) else tree
    if tree["type"] == "network.Table":
        return format_2_table.network(tree)
    return Tagged(tree["type"], **{k: _spec(v) for k, v in _without(tree, "type").items()})


def _laplace(tree: Tree) -> Tagged:
    model, form, expansion = tree["model"], tree["form"], tree["expansion"]
    reading = {
        "form": Tagged("laplace.Form", example=_tuples(form["example"]), ragged=form["ragged"]),
        "subset": Tagged(
            "laplace.Subset",
            shapes={path: tuple(shape) for path, shape, _ in tree["subset"]},
            indices={path: chosen for path, _, chosen in tree["subset"] if chosen is not None},
        ),
        "layout": Tagged("laplace.Layout", axes=(1,) if tree["channels_first"] else ()),
    }
    if module := tree.get("module"):
        point = Tagged("torch.Point", **module | {"tensors": dict(module["tensors"])}, **reading)
    else:
        weights = dict(tree["weights"])
        point = Tagged("laplace.OnJax", network=_network(model), arrays=weights, **reading)
    expansion = expansion | {"structure": _structure(expansion["structure"])}
    return Tagged(
        "laplace.Belief",
        point=point,
        base=Tagged(
            "laplace.Observation",
            likelihood=_likelihood(model),
            params=tree["params"],
            targets=model["targets"],
            censored=tree["censored"],
        ),
        whitened=Tagged(
            "laplace.Whitened",
            expansion=Tagged("laplace.Expansion", **expansion),
            scale=tree["scale"],
        ),
        recipe=Tagged("laplace.Recipe", **tree["recipe"]),
        findings=_findings(tree),
        **{name: tree[name] for name in _TUNED if name in tree},
    )


def _structure(tree: Tree) -> Tagged:
    if tree["kind"] == "low_rank":
        return Tagged("laplace.LowRank", eigenvalues=tree["values"], rows=tree["rows"])
    if tree["kind"] == "diagonal":
        return Tagged("laplace.Diagonal", eigenvalues=tree["values"])
    parts = tuple(map(_structure, tree["parts"]))
    if tree["kind"] == "blocks":
        return Tagged("laplace.Blocks", parts=parts)
    outputs, inputs = parts
    return Tagged(
        "laplace.Kronecker", outputs=outputs, inputs=inputs, input_axis=tree["input_axis"]
    )


def _tuples(inputs: Any) -> Any:
    """A network's inputs, of whose tuples format 2 made lists."""
    if isinstance(inputs, dict):
        return {key: _tuples(item) for key, item in inputs.items()}
    return tuple(map(_tuples, inputs)) if isinstance(inputs, list) else inputs


def _without(tree: Tree, *keys: str) -> Tree:
    return {key: value for key, value in tree.items() if key not in keys}

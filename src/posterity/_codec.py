"""The library's objects to trees of plain values and back, without pickle.

To save a dataclass or a named tuple, put `@saved_as("a tag")` above it. Its fields may hold
numbers, text, arrays, lists, tuples, dicts and other saved objects. A field that is added later
needs only a default, which older files then get.

A class whose saved form is not simply its fields defines `_saved_form`, and `@loads` marks the
function that reverses it. A file can name nothing but these tags, so it cannot run other code.
"""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from posterity._errors import PosterityError

Class = TypeVar("Class", bound=type)
Loader = TypeVar("Loader", bound=Callable[..., Any])

_FORMS: dict[type, tuple[str, Collection[str]]] = {}
"""For each saved class, its tag and the fields that are left out."""
_LOADERS: dict[str, Callable[..., Any]] = {}


class Tagged:
    """An object as a model file holds it."""

    def __init__(self, tag: str, /, **fields: Any) -> None:
        self.tag, self.fields = tag, fields

    def __repr__(self) -> str:
        return f"Tagged({self.tag!r}, **{self.fields!r})"


@dataclass(frozen=True)
class OwnCode:
    """The user's code, which a model file never holds and `load` is given again."""

    network: Any = None
    likelihood: Any = None

    def need(self, what: str) -> Any:
        if (given := vars(self)[what]) is None:
            raise PosterityError(
                f"This model uses your own {what}, and a model file holds no code. "
                f"Pass it again: posterity.load(path, {what}=...)."
            )
        return given


def saved_as(tag: str, *, without: Collection[str] = ()) -> Callable[[Class], Class]:
    """Give a class the tag that model files know it by. The fields `without` are not saved."""

    def register(cls: Class) -> Class:
        _FORMS[cls], _LOADERS[tag] = (tag, without), lambda own, /, **fields: cls(**fields)
        return cls

    return register


def loads(tag: str) -> Callable[[Loader], Loader]:
    """Mark the function that builds what `tag` stands for, from an `OwnCode` and its fields."""

    def register(function: Loader) -> Loader:
        _LOADERS[tag] = function
        return function

    return register


def is_saved(value: object) -> bool:
    return type(value) in _FORMS


def fields_of(value: Any, /, **changes: Any) -> Tagged:
    """The saved form of a `saved_as` object, with other values for some of its fields."""
    tag, without = _FORMS[type(value)]
    is_tuple = isinstance(value, tuple)
    names = value._fields if is_tuple else [f.name for f in dataclasses.fields(value) if f.init]
    return Tagged(tag, **{n: getattr(value, n) for n in names if n not in without} | changes)


def to_tree(value: Any) -> Any:
    """With a `Tagged` in place of each object, as `storage.write` takes it."""
    if hasattr(type(value), "_saved_form"):
        value = value._saved_form()
    if is_saved(value):
        value = fields_of(value)
    if isinstance(value, Mapping) and not all(isinstance(key, str) for key in value):
        value = Tagged("dict", pairs=list(value.items()))
    if isinstance(value, Tagged):
        return Tagged(value.tag, **to_tree(value.fields))
    return _each(to_tree, value)


def from_tree(tree: Any, own: OwnCode) -> Any:
    if not isinstance(tree, Tagged):
        return _each(lambda item: from_tree(item, own), tree)
    if tree.tag not in _LOADERS:
        raise PosterityError(
            f"The model file uses {tree.tag!r}, which this version of posterity does not know. "
            "Upgrade posterity."
        )
    return _LOADERS[tree.tag](own, **from_tree(tree.fields, own))


def tags_in(tree: Any) -> Iterator[str]:
    if isinstance(tree, Tagged):
        yield tree.tag
        tree = tree.fields
    if isinstance(tree, Mapping | list | tuple):
        for item in tree.values() if isinstance(tree, Mapping) else tree:
            yield from tags_in(item)


def _each(convert: Callable[[Any], Any], value: Any) -> Any:
    """A container with its items converted. Anything else is returned as it is."""
    if isinstance(value, Mapping):
        return {key: convert(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(convert, value))
    return value


@loads("dict")
def _load_dict(own: OwnCode, pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """For keys that are not all text, which JSON cannot hold."""
    return dict(pairs)


@loads("Own")
def _load_own(own: OwnCode, name: str) -> Any:
    """For an argument of `load`."""
    return own.need(name)

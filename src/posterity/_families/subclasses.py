"""Users' subclasses of the public likelihoods, which name a family's members with an underscore.

That was the documented way to add a likelihood in the first releases, and it must keep working.
"""

from dataclasses import dataclass


def family_of_subclass(own: type, inherited: type) -> type:
    """The family `inherited`, in which each member `_x` of the class `own` replaces `x`."""
    plain = [name for name in dir(inherited) if not name.startswith("_")]
    # Under both names, so that the user's methods can call `super()._x` and `self._x`.
    aliases = {f"_{name}": getattr(inherited, name) for name in plain}
    both_names = type(inherited.__name__, (inherited,), aliases)
    overrides = {name: getattr(own, f"_{name}") for name in plain if hasattr(own, f"_{name}")}
    return dataclass(frozen=True)(type(own.__name__, (own, both_names), overrides))

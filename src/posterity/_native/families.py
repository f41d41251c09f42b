"""Which likelihoods the kernel has, and the arguments that `c/families.h` reads for each."""

from typing import NamedTuple

from posterity._families import LIKELIHOODS, Family
from posterity._families.blended import TIED
from posterity._families.lognormal import LogNormalByMean

# In the order of `Family` in `c/families.h`.
FAMILIES = (
    *("gaussian", "student_t", "lognormal", "mixture", "positive_mixture", "hurdle", "gamma"),
    *("beta", "poisson", "negative_binomial", "bernoulli", "categorical", "ordinal"),
    *("binomial", "zero_inflated"),
)


class Argument(NamedTuple):
    """A head; or, where the likelihood has no such head, one of its own quantities."""

    head: str = ""
    quantity: str = ""
    power: float | None = 1.0
    """The kernel takes the logarithm of this power of the quantity; with None, the quantity."""
    absent: tuple[float, ...] = ()
    """What stands for a quantity that the likelihood lacks."""


class Native(NamedTuple):
    family: str
    arguments: tuple[Argument, ...]
    censors: bool = False


_MEAN, _LOG_MEAN, _LOGITS = Argument("mean"), Argument("log_mean"), Argument("logits")
_STEP, _DF = Argument("", "resolution", None), Argument("", "df_minus_2")
_SCALE = (Argument("log_sd", "noise_sd"), _STEP)
_SHAPE = [Argument(f"{name}_{k}") for name in ("shift", "log_ratio", "log_odds") for k in (1, 2)]
_SHAPE += [Argument("", name, None) for name in ("tie", "most_shift", "knee")]
_SPREAD = (Argument("", "spread", None), Argument("", "spread"))
_POSITIVE = (_LOG_MEAN, *_SCALE, Argument("", "bend"), *_SHAPE, *_SPREAD)
_COUNTS = (_LOG_MEAN, Argument("", "baseline", absent=(1.0,)))
_FORMS = [
    Native("gaussian", (_MEAN, *_SCALE), censors=True),
    Native("student_t", (_MEAN, *_SCALE, _DF)),
    Native("mixture", (_MEAN, *_SCALE, _DF, *_SHAPE)),
    Native("positive_mixture", _POSITIVE, censors=True),
    Native("hurdle", (*_POSITIVE, Argument("zero_logit"), Argument("", "typical_exposure"))),
    Native("gamma", (_LOG_MEAN, Argument("log_cv", "cv"), _STEP)),
    Native("beta", (Argument("logit_mean"), Argument("log_spread", "concentration", -0.5), _STEP)),
    Native("poisson", _COUNTS),
    Native("negative_binomial", (*_COUNTS, Argument("", "concentration"))),
    Native("zero_inflated", (*_COUNTS, Argument("", "concentration"), Argument("zero_logit"))),
    Native("binomial", (_LOGITS,)),
    Native("bernoulli", (_LOGITS,)),
    Native("categorical", (_LOGITS,)),
    Native("ordinal", (Argument("score"), Argument("", "gaps"))),
]
_BY_TYPE = {LIKELIHOODS[native.family]: native for native in _FORMS}
_BY_TYPE |= {tied: _BY_TYPE[LIKELIHOODS[tied.name]] for tied in TIED.values()}
_BY_TYPE[LogNormalByMean] = Native("lognormal", (_LOG_MEAN, *_SCALE), censors=True)


def native_form(likelihood: Family) -> Native | None:
    """By exact type: a subclass may have another density."""
    return _BY_TYPE.get(type(likelihood))

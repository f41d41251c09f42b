"""`posterity report`"""

from typing import Annotated

from posterity._cli import flags
from posterity._cli.flags import option
from posterity._cli.terminal import announce


def report(
    model: flags.ModelFile,
    *,
    out: Annotated[
        str | None, option("--out", "PAGE", "The HTML file. By default, named after MODEL.")
    ] = None,
) -> None:
    """Write a saved model's report as one HTML page."""
    from posterity._cli import paths

    out = paths.named_after(model, ".html") if out is None else out
    paths.check_outputs([model], {"--out": out})

    from posterity import _report
    from posterity._estimators.fitted import Fitted
    from posterity._evaluation import summary
    from posterity._loading import load_record

    loaded = load_record(model)
    saved = loaded.summary if isinstance(loaded, Fitted) else None
    _report.write(out, _report.fit_page(saved or summary.described(loaded)))
    announce(f"Wrote the report to {out}")

"""A progress bar on standard error, or in a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def _in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


@contextmanager
def progress_bar(
    label: str, total: int, show: bool | None, initial: int = 0
) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the work done so far. `show=None`: only if someone watches."""
    if show is None:
        show = _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())
    if not show:
        yield lambda done: None
        return
    from tqdm import tqdm

    # Plain text redraws in place in terminals and notebooks alike, and needs no widgets.
    with tqdm(
        total=total,
        initial=initial,
        desc=label,
        file=sys.stdout if _in_notebook() else sys.stderr,
        bar_format="{desc} {percentage:3.0f}% |{bar:30}| {elapsed}<{remaining}",
    ) as bar:

        def report(done: int) -> None:
            bar.update(done - bar.n)

        yield report

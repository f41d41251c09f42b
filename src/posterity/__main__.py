"""The `posterity` command as a process of its own. `python -m posterity` is the same."""

import gc
import sys


def run() -> None:
    # Most of a short command is spent importing, and a fifth of that in the collector, which
    # finds nothing to free either then or at exit.
    gc.set_threshold(200_000)
    from posterity._cli import main

    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()

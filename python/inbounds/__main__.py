"""The `inbounds` command."""

import signal
import sys

from . import _native


def main() -> int:
    """Runs the command line, and gives its exit status."""
    # Python's own handler would wait for the command to return.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return 0 if _native.command(["inbounds", *sys.argv[1:]]) else 1


if __name__ == "__main__":
    sys.exit(main())

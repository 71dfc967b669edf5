"""The `tenon` command."""

import os
import signal
import sys

from . import get_prefix


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and programs inherit that.
    os.execv(get_prefix() / "bin/tenon", ["tenon", *sys.argv[1:]])


if __name__ == "__main__":
    main()

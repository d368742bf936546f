"""The `opdock` command, which is a C program in the package."""

import os
import signal
import sys

from . import _PREFIX


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    program = os.path.join(_PREFIX, "bin", "opdock")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()

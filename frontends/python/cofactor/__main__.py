"""Starts the `cofactor` command that a wheel holds."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    signal.signal(
        signal.SIGPIPE, signal.SIG_DFL
    )  # the command would inherit that Python ignores it
    os.execv(Path(__file__).parent / "lib/cofactor", ["cofactor", *sys.argv[1:]])


if __name__ == "__main__":
    main()

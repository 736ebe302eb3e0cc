"""Starts the `cofactor` command that a wheel holds."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    # The command would inherit that Python ignores it.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "lib/cofactor", ["cofactor", *sys.argv[1:]])


if __name__ == "__main__":
    main()

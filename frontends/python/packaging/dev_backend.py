"""The build backend that pip calls. It leaves the work to `./dev wheel`, which gets the compiler
and the libraries, and then calls scikit-build-core."""

import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

Settings = dict[str, str] | None


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    # pip isolates a build through PYTHONPATH, which would hide the packages of ./dev's own Python.
    environment = os.environ | {"PYTHON": sys.executable, "PYTHONPATH": ""}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["./dev", "wheel", folder], env=environment, check=True)
        (wheel,) = Path(folder).iterdir()
        shutil.copy(wheel, wheel_directory)
    return wheel.name


def get_requires_for_build_sdist(config_settings: Settings = None) -> list[str]:
    return ["scikit-build-core>=1,<2"]


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    backend = importlib.import_module("scikit_build_core.build")
    return str(backend.build_sdist(sdist_directory, config_settings))

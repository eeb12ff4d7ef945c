"""The package as users get it, outside the checkout, with the base dependencies alone."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.services import with_empty_disk
from support.web import program

ROOT = Path(__file__).parents[2]


def call(*command, folder):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    call(sys.executable, "-m", "venv", folder, folder=folder)
    call(folder / "bin/pip", "install", "--no-deps", "-r", ROOT / "requirements/base.txt", folder=folder)
    return folder / "bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_the_demo(programs, tmp_path, source):
    if source == "wheel":
        call(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, folder=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    call(programs / "pip", "uninstall", "--yes", "chla-cloud", folder=tmp_path)
    call(programs / "pip", "install", package, folder=tmp_path)
    call(programs / "chla", "demo", folder=tmp_path)
    assert (tmp_path / "chla-demo/out/report.html").exists()
    check = (
        "import chla_cloud as cc, pandas; from chla_cloud.sources.providers import shipped_providers;"
        "print(pandas.__version__[0], len(shipped_providers()), cc.load_model('general', sensor='landsat').kind)"
    )
    assert call(programs / "python", "-c", check, folder=tmp_path).split() == ["3", "5", "general"]


def test_the_lowest_versions_run_the_demo(tmp_path):
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path, folder=tmp_path)
    python = tmp_path / "bin/python"
    install = [program("uv"), "pip", "install", "--python", python]
    call(
        *install,
        "--resolution",
        "lowest-direct",
        "--only-binary",
        ":all:",
        "-r",
        ROOT / "pyproject.toml",
        folder=tmp_path,
    )
    call(*install, "--no-deps", ROOT, folder=tmp_path)
    call(tmp_path / "bin/chla", "demo", folder=tmp_path)
    assert (tmp_path / "chla-demo/out/report.html").exists()


def test_kernels_are_cached_where_the_install_is_read_only(tmp_path):
    shutil.copytree(
        ROOT / "chla_cloud", tmp_path / "site/chla_cloud", ignore=shutil.ignore_patterns("__pycache__")
    )
    with_empty_disk(tmp_path)  # skips where there are no mount namespaces
    read_only = ["unshare", "-rm", "sh", "-c", 'mount --bind -o ro site site && cd site && exec "$@"', "-"]
    code = (
        "import numpy; from chla_cloud.imagery.unpacking import undo_differencing as kernel;"
        "kernel(numpy.ones((2, 2), 'uint16')); print(len(kernel.stats.cache_hits), kernel.stats.cache_path)"
    )
    command = [
        "env",
        "-u",
        "NUMBA_CACHE_DIR",
        f"XDG_CACHE_HOME={tmp_path}/cache",
        *read_only,
        sys.executable,
        "-c",
        code,
    ]
    first, second = (call(*command, folder=tmp_path).split() for _ in range(2))
    assert (first[0], second[0]) == ("0", "1") and second[1].startswith(f"{tmp_path}/cache")

#!/usr/bin/env bash
# Run tests on Windows CPython under wine. Needs wine, micromamba and pip; arguments go to pytest.
# The first run installs into WINE_PYTHON. Delete that folder to install afresh.
set -euo pipefail
cd "$(dirname "$0")/.."
home=${WINE_PYTHON:-${XDG_CACHE_HOME:-$HOME/.cache}/caffeviz/wine}
version=3.11 # From 3.12 on, Python asks Windows for its version in a way that wine 8 lacks.
# numpy needs the C runtime that comes with this Python, not wine's. With no debugger, a crash ends the run.
export WINEPREFIX=$home/prefix WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;winedbg.exe=d"
unset PYTHONPATH CAFFE_ENV

if [ ! -e "$home/installed" ]; then
    micromamba create --yes --quiet --prefix "$home/python" --platform win-64 --channel conda-forge "python=$version"
    # pip takes markers from this machine, so colorama, which pytest needs only on Windows, is named here.
    python3 -m pip install --quiet --target "$home/python/Lib/site-packages" --no-compile \
        --platform win_amd64 --python-version "$version" --only-binary :all: \
        anywidget colorama hypothesis lmdb matplotlib numpy opencv-python-headless protobuf pytest scipy \
        threadpoolctl tqdm
    wineboot --init
    touch "$home/installed"
fi

[ $# -gt 0 ] || set -- tests/db tests/io tests/proto tests/trace
# Python under wine cannot start with a plain file as its output.
wine "$home/python/python.exe" -m pytest -p no:cacheprovider "$@" </dev/null 2>&1 | cat

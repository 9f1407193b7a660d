#!/usr/bin/env bash
# Builds the extension for Windows, and runs the tests of tests/windows.py on Windows' Python under
# Wine. Then this system opens what that one wrote. Arguments go to pytest in place of those tests.
# It needs an x86-64 Debian with the packages wine and wine64, and micromamba.
set -euo pipefail
cd "$(dirname "$0")/../.."
work=$PWD/build/windows
python=$work/python tools=$work/tools/bin site=$work/site
export WINEPREFIX=$work/prefix WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml='
export HF_HUB_ETAG_TIMEOUT=600 HF_HUB_DOWNLOAD_TIMEOUT=600  # Windows' sockets take no huge timeout.
export HF_HUB_DISABLE_SYMLINKS=1  # Wine 8 says that it has made a link, and makes none.

if [ ! -e "$work/ready" ]; then
  mkdir -p "$work"
  wine winecfg -v win10
  micromamba create --quiet --yes --prefix "$python" --platform win-64 -c conda-forge python=3.11
  .venv/bin/python -m venv "$work/tools"
  "$tools/pip" install --quiet cmake nanobind ninja uv ziglang
  # Unlike pip, uv chooses the packages' dependencies as Windows would.
  "$tools/uv" pip install --quiet --python "$tools/python" --target "$site" --only-binary :all: \
    --python-platform windows --python-version 3.11 --requirement pyproject.toml --extra test
  # Every extension that is written in Rust asks this library for random bytes. Wine 8 lacks it.
  echo 'char SystemFunction036(void*, unsigned);
    __declspec(dllexport) int ProcessPrng(void* to, unsigned size) { return SystemFunction036(to, size); }' |
    "$tools/python-zig" cc -target x86_64-windows-gnu -shared -x c - -ladvapi32 -o "$python/bcryptprimitives.dll"
  touch "$work/ready"
fi

# Zig itself does not run under Wine 8, so this system's Zig is given the settings of Windows' build.
"$tools/cmake" -S . -B "$work/cmake" -G Ninja --log-level WARNING --toolchain native/windows.cmake \
  -DCMAKE_BUILD_TYPE=Release -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_SYSTEM_PROCESSOR=AMD64 \
  -DCMAKE_MAKE_PROGRAM="$tools/ninja" -Dnanobind_DIR="$("$tools/python" -m nanobind --cmake_dir)" \
  -DZIG="$("$tools/python" -c 'import ziglang; print(ziglang.__path__[0])')/zig" \
  -DPython_EXECUTABLE="$tools/python" -DPython_INCLUDE_DIR="$python/include" \
  -DPython_LIBRARY="$python/libs/python311.lib"
"$tools/cmake" --build "$work/cmake"
rm -rf "$site/eigenpack"
cp -r src/eigenpack "$site"
cp "$work"/cmake/_native.*.so "$site/eigenpack/_kernels/_native.pyd"  # It is named as for this system.

windows() {
  # NumPy aborts with Wine's own ucrtbase, PyTorch does if it asks for the cores' affinity, and
  # Python cannot start unless its streams are pipes.
  true | WINEDLLOVERRIDES="$WINEDLLOVERRIDES;ucrtbase=n,b" WINEPATH="Z:$python;Z:$python/Library/bin" \
    PYTHONPATH=Z:$site OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 KMP_AFFINITY=disabled \
    wine "$python/python.exe" "$@" 2>&1 | cat
}
if [ $# -gt 0 ]; then
  windows -m pytest -p no:cacheprovider "$@"
  exit
fi
windows -m pytest -p no:cacheprovider $(.venv/bin/python tests/windows.py)
rm -rf "$work/stores"
windows tests/exchange.py write build/windows/stores/new
mv "$work/stores/new" "$work/stores/theirs"
.venv/bin/python tests/exchange.py check build/windows/stores/theirs
.venv/bin/python tests/exchange.py write build/windows/stores/new
mv "$work/stores/new" "$work/stores/ours"
windows tests/exchange.py check build/windows/stores/ours

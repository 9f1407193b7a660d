#!/usr/bin/env bash
# Runs the tests that reach the extension, and the mutation tests, under AddressSanitizer. Linux, GCC.
set -euo pipefail
cd "$(dirname "$0")/../.."
site=$PWD/build/asan/site
rm -rf "$site"
.venv/bin/pip install --quiet --no-deps --target "$site" . \
  -C cmake.define.EIGENPACK_SANITIZE=ON -C build-dir=build/asan/cmake -C install.strip=false

# -S keeps the editable install's import hook from finding the ordinary extension first.
packages=$(.venv/bin/python -c "import sysconfig; print(sysconfig.get_path('purelib'))")
LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)" \
  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONPATH=$site:$packages \
  .venv/bin/python -S -m pytest tests/test_{kernels,pack,speed,planner,hard_queries,changes,collection,files,formats,keywords,recommending,pca,glove}.py

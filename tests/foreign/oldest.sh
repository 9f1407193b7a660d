#!/usr/bin/env bash
# Runs pytest in an environment of its own, with each `name>=version` of pyproject.toml at that version.
# PyTorch stays at the version that the extra `test` names.
set -euo pipefail
cd "$(dirname "$0")/../.."
place=build/oldest
"${PYTHON:-python3}" -m venv --clear $place
sed -n '/^dependencies/,/^test = /p' pyproject.toml | grep -oE '[A-Za-z0-9_-]+(\[[a-z,]+\])?>=[0-9.]+' |
  sed -E 's/\[.*\]//; s/>=/==/' | grep -v '^torch' > $place/bounds.txt
$place/bin/pip install --quiet --constraint $place/bounds.txt -C build-dir=$place/cmake ".[test]"
OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $place/bin/pytest --numprocesses 2 --dist loadfile "$@"

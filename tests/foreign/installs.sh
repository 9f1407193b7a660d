#!/usr/bin/env bash
# Builds the last commit's source archive, and a repaired wheel from that. Then it installs the
# wheel, and the repository by its git URL, into fresh environments, and uses each as the README does.
set -euo pipefail
repository=$(cd "$(dirname "$0")/../.." && pwd) work=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$work"' EXIT
cd "$work"
git clone --quiet "$repository" clone
"${PYTHON:-python3}" -m venv tools
tools/bin/pip install --quiet auditwheel build patchelf
tools/bin/python -m build --outdir built clone >/dev/null
PATH=$work/tools/bin:$PATH auditwheel repair --wheel-dir repaired built/*.whl
mkdir -p "$repository/dist"
cp built/*.tar.gz repaired/*.whl "$repository/dist"

for source in "file://$(echo "$work"/repaired/*.whl)" "git+file://localhost$repository"; do
  cd "$(mktemp -d -p "$work")"
  "${PYTHON:-python3}" -m venv env
  env/bin/pip install --quiet "eigenpack @ $source"
  env/bin/python -c "import numpy as np; np.save('a.npy', np.random.default_rng(0).normal(size=(20_000, 32)))"
  env/bin/eigenpack pack a.npy -o a.epk
  env/bin/eigenpack search a.epk 7 -k 2

  env/bin/pip install --quiet "eigenpack[text,documents,server] @ $source"
  env/bin/python -c "from importlib.util import find_spec; assert not find_spec('torch')"
  mkdir notes
  echo "Tides rise because the Moon pulls on the oceans." >notes/sea.md
  echo "<p>Boil the water, and add salt." >notes/soup.html
  env/bin/eigenpack sync docs notes
  env/bin/eigenpack serve docs --port 0 2>log &
  until address=$(grep -oE 'http://[0-9.]+:[0-9]+' log); do kill -0 $!; sleep 0.2; done
  curl --silent --fail --noproxy '*' "$address/collections/docs/search" -H 'Content-Type: application/json' \
    -d '{"text": "how do tides work", "k": 1}' | grep sea.md
  kill $!
  wait $!
done
echo "Both installs work."

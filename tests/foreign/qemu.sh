#!/usr/bin/env bash
# Runs the kernel tests for the other processor family under qemu-user, on Debian.
# Needs qemu-user and that family's g++ (g++-aarch64-linux-gnu or g++-x86-64-linux-gnu).
set -euo pipefail
cd "$(dirname "$0")/../.."
if [ "$(uname -m)" = x86_64 ]; then cpu=aarch64 debian=arm64; else cpu=x86_64 debian=amd64; fi
work=$PWD/build/$cpu root=$PWD/build/$cpu/root

# That family's Python is unpacked into a folder of its own; the system is left as it is.
if [ ! -e "$work/ready" ]; then
  mkdir -p "$work"/{lists/partial,archives/partial,root}
  touch "$work/status"
  apt=(apt-get -qq -o "APT::Architecture=$debian" -o "APT::Architectures=$debian" -o Debug::NoLocking=1
       -o "Dir::State::lists=$work/lists" -o "Dir::State::status=$work/status" -o "Dir::Cache=$work"
       -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends python3 libpython3-dev libstdc++6
  for package in "$work"/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  version=$(basename "$(readlink "$root/usr/bin/python3")")
  .venv/bin/pip install --quiet --target "$work/site" --only-binary :all: --platform "manylinux_2_28_$cpu" \
    --platform "manylinux2014_$cpu" --python-version "${version#python}" \
    nanobind numpy pytest threadpoolctl xxhash
  touch "$work/ready"
fi

version=$(basename "$(readlink "$root/usr/bin/python3")")
nanobind=$work/site/nanobind
compile=("$cpu-linux-gnu-g++" -std=c++17 -O2 -fPIC -fno-math-errno -ffp-contract=fast -c)
table() { "${compile[@]}" native/kernels/table.cpp -o "$work/$1.o" -DTABLE="$1_kernels" \
  -DTABLE_NAME="\"$1\"" -DSIMD_HEADER="\"../simd/$2.h\"" "${@:3}"; }
table portable portable
if [ $cpu = aarch64 ]; then
  table neon neon
else
  table avx2 avx2 -mavx2 -mfma
  table avx512 avx512 -march=skylake-avx512
  table avx512vnni avx512 -march=cascadelake
fi
for source in native/*.cpp "$nanobind/src/nb_combined.cpp"; do
  "${compile[@]}" -fno-strict-aliasing "$source" -o "$work/$(basename "$source").o" -I"$nanobind/include" \
    -I"$nanobind/ext/robin_map/include" -I"$root/usr/include/$version" -idirafter "$root/usr/include"
done
rm -rf "$work/site/eigenpack"
cp -r src/eigenpack "$work/site"
"$cpu-linux-gnu-g++" -shared "$work"/*.o -o "$work/site/eigenpack/_kernels/_native.so"

# Under emulation, the kernels that OpenBLAS picks for the newest Arm processors give wrong products.
[ $cpu != aarch64 ] || export OPENBLAS_CORETYPE=ARMV8
PYTHONHOME=$root/usr PYTHONPATH=$work/site OPENBLAS_NUM_THREADS=1 \
  "qemu-$cpu" -L "$root" "$root/usr/bin/python3" -m pytest -v -p no:cacheprovider tests/test_kernels.py

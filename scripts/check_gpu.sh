#!/usr/bin/env bash
# Checks Plait on a GPU against the interpreter, and times it beside PyTorch.
#
#   check_gpu.sh pack                 Makes dist/plait-gpu.tar.xz, for a machine that cannot build.
#   check_gpu.sh [cuda|opencl] [check|time] [flags of bench/gpu.py]
#                                     Unpacks that if it is there, and otherwise builds.
#   check_gpu.sh cpu                  Likewise, and times the CPU on ever more threads.
#
# The timing needs a python3, or $PYTHON, that has PyTorch and NumPy; for cpu, ONNX Runtime too.
set -euo pipefail
cd "$(dirname "$0")/.."
bundle=dist/plait-gpu.tar.xz
python=${PYTHON:-python3}

build() {
  env -u PYTHON make --no-print-directory configure-all >&2
  cmake --build build --target plait_cli plait_tests plait_train_step >&2
}

pack() {
  build
  local folder=build/gpu_bundle
  rm -rf $folder
  mkdir -p $folder/{bin,bench,lib} dist
  for file in bin/plait bin/plait_tests bench/train_step lib/libplait.so.0; do
    strip -o $folder/$file build/$file
  done
  # All the libraries that those load, but for the C library.
  ldd build/bin/plait build/bin/plait_tests | awk '$3 ~ /^\// { print $3 }' | sort -u |
    grep -vE '/lib(c|m|plait)\.so' | xargs cp --dereference --target-directory=$folder/lib
  "$(cd bench && ../.venv/bin/python -c 'import prepare; print(prepare.torch_python())')" \
    -W ignore bench/gpu_networks.py $folder/gpu_graphs
  XZ_OPT='-T0 -3' tar --create --xz --file $bundle --directory $folder .
  du --apparent-size -h $bundle
}

# Its programs start through scripts, so that only they get its libraries.
unpack() {
  tar --extract --file $bundle --directory "$1"
  for program in "$1"/bin/* "$1"/bench/*; do
    mv "$program" "$program.bin"
    printf '#!/bin/sh\nLD_LIBRARY_PATH="%s/lib:$LD_LIBRARY_PATH" exec "$0.bin" "$@"\n' "$1" >"$program"
    chmod +x "$program"
  done
}

check() {
  # Each takes a context on the GPU, and so some of its memory.
  local shards=$(($(nproc) < 8 ? $(nproc) : 8))
  seq 0 $((shards - 1)) | PLAIT_TEST_GPU=$device GTEST_TOTAL_SHARDS=$shards xargs -P "$shards" -I {} \
    env GTEST_SHARD_INDEX={} "$root/bin/plait_tests" --gtest_brief=1 --gtest_filter='Gpu*'
}

if [[ ${1:-} == pack ]]; then
  pack
  exit
fi
device=${1:-cuda}
steps=${2:-check time}
if [[ ! $device =~ ^(cuda|opencl|cpu)$ || ! $steps =~ ^(check|time|check\ time)$ ]]; then
  sed -n '2,9s/^# \?//p' "$0" >&2
  exit 2
fi

if [[ -f $bundle ]]; then
  echo "Using $bundle; to build instead, remove it." >&2
  root=$(mktemp -d)
  trap 'rm -rf "$root"' EXIT
  unpack "$root"
else
  build
  root=$PWD/build
fi

if [[ $device == cpu ]]; then
  "$python" bench/threads.py "$root"
  exit
fi

# Without a toolkit, Plait finds the wheels of NVRTC and cuBLAS that came with PyTorch.
VIRTUAL_ENV=$("$python" -c 'import sys; print(sys.prefix)' 2>/dev/null || true)
export VIRTUAL_ENV
"$root/bin/plait" devices
"$root/bin/plait" devices | grep "^$device:" >/dev/null

if [[ $steps == check* ]]; then check; fi
if [[ $steps == *time ]]; then "$python" bench/gpu.py "$root" "$device" "${@:3}"; fi

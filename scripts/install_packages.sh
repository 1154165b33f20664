#!/usr/bin/env bash
# Installs the missing Debian packages of the groups named, after saying which they are.
set -euo pipefail

declare -A groups=(
  # libzip's CMake package fails without its three tools. Static LLVM needs zlib and zstd.
  [build]="g++ make cmake ninja-build ccache llvm-19-dev lld-19 zlib1g-dev libzstd-dev libfmt-dev
           libcli11-dev nlohmann-json3-dev libxxhash-dev libzip-dev zipcmp
           zipmerge ziptool"
  [dataset]="dataset-fashion-mnist"
  [python]="python3-dev python3-venv ca-certificates"
  [test]="libgtest-dev libgmock-dev graphviz pkgconf gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
          ocl-icd-libopencl1 pocl-opencl-icd openmpi-bin dpkg-dev file git"
  [package]="dpkg-dev file git"
  [aarch64]="g++-aarch64-linux-gnu qemu-user"
  [clang]="clang-19"
  [root]="debootstrap git"
  [sanitize]="clang-19 libclang-rt-19-dev llvm-19"
  [lint]="clang-format-19 clang-tidy-19"
)

wanted=()
for group in "$@"; do
  wanted+=(${groups[$group]:?is not a group of packages})
done

if ! command -v apt-get >/dev/null; then
  echo "This system has no apt-get. See docs/install.md for building with conda-forge's packages." >&2
  exit 1
fi

missing=()
for package in "${wanted[@]}"; do
  status=$(dpkg-query --show --showformat='${db:Status-Status} ' "$package" 2>/dev/null || true)
  [[ " $status" == *" installed "* ]] || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

echo "Installing the missing Debian packages: ${missing[*]}" >&2
as_root=(env DEBIAN_FRONTEND=noninteractive)
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "There is no sudo. As root, run: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  as_root=(sudo "${as_root[@]}")
fi

# One unreachable source need not stop the install, which fails by itself if it must.
"${as_root[@]}" apt-get update -qq >&2 || true
"${as_root[@]}" apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2

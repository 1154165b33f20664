#!/usr/bin/env bash
# Usage: unpack_aarch64_packages.sh SYSROOT
# Unpacks Debian's arm64 builds of Plait's dependencies into a folder, for cmake/aarch64.cmake.
# apt keeps its state in that folder too, so this needs no root and changes nothing on the system.
set -euo pipefail

# libzip's CMake package fails without its three tools.
packages=(libstdc++-12-dev llvm-19-dev zlib1g-dev libzstd-dev libfmt-dev libcli11-dev
  nlohmann-json3-dev libxxhash-dev libzip-dev zipcmp zipmerge ziptool
  libgtest-dev libgmock-dev)

sysroot=$(realpath --canonicalize-missing "$1")
[[ $(cat "$sysroot/unpacked" 2>/dev/null) != "${packages[*]}" ]] || exit 0

state=$sysroot/apt
mkdir -p "$state"/{lists,archives}/partial
touch "$state/status"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root
  -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state")
echo "Unpacking Debian's arm64 packages into $sysroot" >&2
# One unreachable source need not stop the download, which fails by itself if it must.
"${apt[@]}" update || true
"${apt[@]}" install --yes --download-only --no-install-recommends "${packages[@]}"
for package in "$state"/archives/*.deb; do
  dpkg-deb --extract "$package" "$sysroot"
done
rm -r "$state"

# An absolute link would lead to this machine's own files.
find "$sysroot" -type l -lname '/*' -print0 | while read -r -d '' link; do
  ln --symbolic --force --no-dereference --relative "$sysroot$(readlink "$link")" "$link"
done
# So would the path of Z3 in LLVM's CMake package.
sed -i 's|;/usr/lib/|;${CMAKE_SYSROOT}/usr/lib/|' "$sysroot"/usr/lib/llvm-19/lib/cmake/llvm/LLVMExports.cmake
echo "${packages[*]}" >"$sysroot/unpacked"

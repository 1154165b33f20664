#!/usr/bin/env bash
# Gets the groups named from conda-forge, as install_packages.sh gets them from Debian.
# conda.mk sets the variables.
set -euo pipefail
cd "$(dirname "$0")/../.."

manager() {
  # The shell's `micromamba` or `conda` is often a function, for a program that is not on the PATH.
  for program in micromamba "${MAMBA_EXE:-}" mamba "${CONDA_EXE:-}" conda; do
    if command -v "$program"; then return; fi
  done
  echo "Plait gets its compiler and libraries from conda-forge on this system, and needs micromamba," \
    "mamba or conda for that. Install one of them; docs/install.md says more." >&2
  return 1
}

# Makes $CONDA_FOLDER/$1 from the file $2, unless that is done. An environment cannot be moved, so
# its stamp has its path too.
create() {
  local folder=$CONDA_FOLDER/$1 stamp program
  stamp=$(echo "$folder" && cat "$2")
  [[ $(cat "$folder/.made-from" 2>/dev/null) != "$stamp" ]] || return 0
  program=$(manager)
  echo "Creating $folder from $2, with conda-forge's packages" >&2
  if [[ -d $folder/conda-meta ]]; then rm -rf "$folder"; fi
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$program" env create --quiet --prefix "$folder" --file "$2" >&2
  echo "$stamp" >"$folder/.made-from"
}

for group in "$@"; do
  case $group in
    build | python)
      if [[ $BUILD_ENVIRONMENT == "$CONDA_FOLDER/build" ]]; then create build environment.yml; fi
      ;;
    clang) create clang scripts/packages/clang.yml ;;
    test)
      create test scripts/packages/test.yml
      # The names that these programs have on other systems.
      ln -sf aarch64-conda-linux-gnu-gcc "$CONDA_FOLDER/test/bin/aarch64-linux-gnu-gcc"
      ln -sf qemu-execve-aarch64 "$CONDA_FOLDER/test/bin/qemu-aarch64"
      ln -sf pkgconf "$CONDA_FOLDER/test/bin/pkg-config"
      ;;
    dataset)
      "$BUILD_ENVIRONMENT/bin/python" scripts/packages/fetch_fashion_mnist.py "$FASHION_MNIST" ||
        echo "Going on without Fashion-MNIST. The tests that read it will fail." >&2
      ;;
    *)
      echo "This target needs Debian's packages (the group \"$group\" of scripts/install_packages.sh)." >&2
      exit 1
      ;;
  esac
done

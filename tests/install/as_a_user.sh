#!/usr/bin/env bash
# For `make test-fresh-root`: installs Plait in both ways with conda-forge's packages, and runs a
# model with nothing activated.
set -euxo pipefail
model=$PWD/examples/fashion_mnist/classifier.onnx
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

make install PREFIX="$folder/prefix"
env -i "$folder/prefix/bin/plait" bench "$model"

.conda/build/bin/python -m venv "$folder/venv"
# These settings only let ccache reuse the objects of the build above.
export CXX=g++ CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD
micromamba run --prefix "$PWD/.conda/build" "$folder/venv/bin/pip" install --quiet \
  --config-settings build-dir=build-wheel --config-settings cmake.define.PLAIT_WERROR=ON .
cd "$folder"
env -i venv/bin/plait show "$model"
env -i venv/bin/python - "$model" <<'PYTHON'
import sys, numpy, plait
session = plait.InferenceSession(sys.argv[1])
(logits,) = session.run(None, {session.get_inputs()[0].name: numpy.zeros((2, 1, 28, 28), "f4")})
assert logits.shape == (2, 10) and numpy.isfinite(logits).all()
PYTHON

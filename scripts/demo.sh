#!/usr/bin/env bash
# What `make demo` runs, given the build's folder.
set -euo pipefail
data=${FASHION_MNIST:-/usr/share/datasets/fashion-mnist}

if ls "$data"/{train,t10k}-{images-idx3,labels-idx1}-ubyte.gz &>/dev/null; then
  set -x
  "$1/examples/train_cnn" "$1/fashion_mnist.safetensors" 1
  "$1/examples/classify" examples/fashion_mnist/classifier.onnx
else
  echo "Fashion-MNIST is not in $data, so this trains a small GPT on Plait's licence instead."
  set -x
  "$1/examples/gpt" LICENSE 500
fi

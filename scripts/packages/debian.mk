# The Makefile's settings for Debian's packages.

NEED = scripts/install_packages.sh
# Debian's own Python, which is the one that python3-dev has headers for.
PYTHON ?= /usr/bin/python3

ifeq ($(COMPILER),clang)
  COMPILER_GROUP = clang
  TOOLCHAIN = -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19
endif

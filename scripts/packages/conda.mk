# The Makefile's settings for conda-forge's packages. Nothing needs to be activated.

NEED = scripts/packages/create_environments.sh
export CONDA_FOLDER ?= $(CURDIR)/.conda
export FASHION_MNIST ?= $(CONDA_FOLDER)/fashion-mnist

# An active environment that has these was made from environment.yml.
is_active = $(wildcard $(CONDA_PREFIX)/conda-meta/$(1)-[0-9]*.json)
ACTIVE := $(and $(call is_active,gxx),$(call is_active,llvmdev),$(call is_active,cli11),$(CONDA_PREFIX))
export BUILD_ENVIRONMENT := $(or $(ACTIVE),$(CONDA_FOLDER)/build)

export PATH := $(BUILD_ENVIRONMENT)/bin:$(PATH)
PYTHON ?= $(BUILD_ENVIRONMENT)/bin/python

ifeq ($(COMPILER),clang)
  COMPILER_GROUP = clang
  TOOLCHAIN = -DCMAKE_C_COMPILER="$(CONDA_FOLDER)/clang/bin/clang"
  TOOLCHAIN += -DCMAKE_CXX_COMPILER="$(CONDA_FOLDER)/clang/bin/clang++"
else
  TOOLCHAIN = -DCMAKE_C_COMPILER="$(BUILD_ENVIRONMENT)/bin/gcc"
  TOOLCHAIN += -DCMAKE_CXX_COMPILER="$(BUILD_ENVIRONMENT)/bin/g++"
endif
TOOLCHAIN += -DPLAIT_CONDA_PREFIX="$(BUILD_ENVIRONMENT)"

# Plait loads the libraries of OpenCL and MPI by name.
TESTING = PATH="$(BUILD_ENVIRONMENT)/bin:$(CONDA_FOLDER)/test/bin:$$PATH"
TESTING += LD_LIBRARY_PATH="$(CONDA_FOLDER)/test/lib" LIBRARY_PATH="$(CONDA_FOLDER)/test/lib"
TESTING += OCL_ICD_VENDORS="$(CONDA_FOLDER)/test/etc/OpenCL/vendors"
# The default method of PoCL 7 compiles some kernels that have barriers wrongly.
TESTING += POCL_WORK_GROUP_METHOD=cbs
PYTEST_SELECTION = -m 'not debian'

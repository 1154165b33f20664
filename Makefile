# Thin wrappers around CMake. Each target first installs the packages that it lacks: Debian's on
# Debian 12, and conda-forge's on any other system. docs/install.md describes the variables.

PREFIX ?= /usr/local
JOBS ?= $(shell nproc)

USUAL_PACKAGES := $(if $(shell grep -sx 'VERSION="12 (bookworm)"' /etc/os-release),debian,conda)
PACKAGES ?= $(USUAL_PACKAGES)
COMPILER ?= gcc
$(if $(filter debian conda,$(PACKAGES)),,$(error PACKAGES is "$(PACKAGES)", but must be debian or conda))
$(if $(filter gcc clang,$(COMPILER)),,$(error COMPILER is "$(COMPILER)", but must be gcc or clang))

# Another toolchain than the system's usual one gets folders of its own, such as build-conda-clang.
PACKAGES_SUFFIX = $(addprefix -,$(filter-out $(USUAL_PACKAGES),$(PACKAGES)))
BUILD = build$(PACKAGES_SUFFIX)$(addprefix -,$(filter clang,$(COMPILER)))
VENV_FOLDER = .venv$(PACKAGES_SUFFIX)
VENV = $(VENV_FOLDER)/bin
export PLAIT_BUILD = $(BUILD)

include scripts/packages/$(PACKAGES).mk

# With paths relative to the checkout, one compilation serves both the build and the wheel.
export CCACHE_BASEDIR = $(CURDIR)

CONFIGURE = cmake --preset release -B $(BUILD) --log-level=WARNING $(TOOLCHAIN)
COMPILE = cmake --build $(BUILD) --parallel $(JOBS)

.PHONY: build demo install deb wheel test test-models test-clients test-install sanitize fuzz lint
.PHONY: format docs generated pool bench check-training check-guides clean configure-all
.PHONY: test-clang test-conda test-conda-clang test-fresh-root test-aarch64
.NOTPARALLEL:

build:
	@$(NEED) build $(COMPILER_GROUP)
	$(CONFIGURE) -DPLAIT_TESTS=OFF -DPLAIT_PYTHON=OFF
	$(COMPILE)

demo:
	@$(NEED) build dataset
	@$(MAKE) --no-print-directory build
	@scripts/demo.sh $(BUILD)

install: build
	cmake --install $(BUILD) --prefix "$(PREFIX)"

deb: build
	@$(NEED) package
	cpack --config $(BUILD)/CPackConfig.cmake

# auditwheel copies the system's libraries that the module needs into the wheel.
wheel: $(VENV_FOLDER)/installed
	@$(NEED) build python
	$(VENV)/pip install --quiet auditwheel patchelf
	CXX="$${CXX:-c++}" CMAKE_CXX_COMPILER_LAUNCHER=ccache $(VENV)/pip wheel --quiet --no-deps \
	  --wheel-dir build-wheel --config-settings build-dir=build-wheel \
	  --config-settings cmake.define.PLAIT_WERROR=ON .
	PATH="$(CURDIR)/$(VENV):$$PATH" auditwheel repair --wheel-dir dist build-wheel/plait-*.whl

test: configure-all
	$(COMPILE)
	$(TESTING) ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error
	$(TESTING) $(VENV)/pytest -q --numprocesses $(JOBS) --dist worksteal $(PYTEST_SELECTION)
	$(if $(PYTEST_SELECTION),@echo "Left out: the tests marked \"debian\". They need dpkg or qemu-x86_64.")

test-clang:
	@$(MAKE) --no-print-directory test COMPILER=clang

test-conda:
	@$(MAKE) --no-print-directory test PACKAGES=conda

test-conda-clang:
	@$(MAKE) --no-print-directory test PACKAGES=conda COMPILER=clang

test-fresh-root:
	@$(NEED) root
	scripts/in_fresh_root.sh build-fresh-root '$(or $(ARGS),make demo test && tests/install/as_a_user.sh)'

test-aarch64: configure-all
	@$(NEED) aarch64
	$(COMPILE) --target plait_cli plait_python
	scripts/unpack_aarch64_packages.sh build-aarch64/sysroot
	cmake --preset release -B build-aarch64 --log-level=WARNING --toolchain cmake/aarch64.cmake \
	  -DCMAKE_SYSROOT="$(CURDIR)/build-aarch64/sysroot"
	cmake --build build-aarch64 --parallel $(JOBS) --target plait_cli plait_tests
	PYTHONPATH=$(BUILD)/python $(VENV)/python bench/check_aarch64.py --jobs $(JOBS) $(ARGS)

test-models: configure-all
	$(COMPILE) --target plait_cli plait_python
	PYTHONPATH=$(BUILD)/python $(VENV)/python bench/check_models.py $(ARGS)

test-clients: configure-all
	$(COMPILE) --target plait_python
	PYTHONPATH=$(BUILD)/python $(VENV)/python bench/check_clients.py $(ARGS)

test-install: configure-all wheel
	@$(NEED) $(if $(filter debian,$(PACKAGES)),root)
	$(COMPILE)
	$(VENV)/pytest -q tests/install $(PYTEST_SELECTION) $(ARGS)
	$(VENV)/python bench/check_neighbours.py

# The tests that start threads.
CONCURRENT = ThreadPool.*:Caller.*:Embedded.*:KeptState.*:*Thread*:*Concurrent*:*RandomGraph*/1?

sanitize: $(VENV_FOLDER)/installed
	@$(NEED) build test sanitize
	cmake --preset address --log-level=WARNING
	cmake --build build-address --parallel $(JOBS) --target plait_tests
	ctest --test-dir build-address --parallel $(JOBS) --output-on-failure --timeout 3600
	cmake --preset thread --log-level=WARNING
	cmake --build build-thread --parallel $(JOBS) --target plait_tests
	build-thread/bin/plait_tests --gtest_brief=1 --gtest_filter='$(CONCURRENT)'

fuzz: configure-all
	@$(NEED) sanitize
	$(COMPILE) --target plait_cli
	cmake --preset address --log-level=WARNING
	cmake --build build-address --parallel $(JOBS) --target plait_fuzz
	$(VENV)/python fuzz/run.py $(ARGS)

lint: configure-all
	@$(NEED) lint
	JOBS=$(JOBS) scripts/lint.sh

format: $(VENV_FOLDER)/installed
	@$(NEED) lint
	scripts/lint.sh --format

docs: $(VENV_FOLDER)/installed
	PATH="$(CURDIR)/$(VENV):$$PATH" NO_MKDOCS_2_WARNING=1 mkdocs build

generated: configure-all
	$(COMPILE) --target plait_tests plait_python
	PLAIT_WRITE_DOCS=1 $(BUILD)/bin/plait_tests --gtest_filter='OpPage.*'
	PYTHONPATH=$(BUILD)/python $(VENV)/python scripts/write_stubs.py
	$(VENV)/python bench/draw_headline.py

pool:
	@$(NEED) build python test sanitize
	$(PYTHON) scripts/translate_pool.py

bench: configure-all
	$(COMPILE) --target plait_cli plait_python plait_train_step plait_scalar_loop plait_rewrite_scaling \
	  plait_small_call plait_jit_arguments plait_interfaces
	$(VENV)/pip install --quiet --upgrade onnxruntime openvino
	$(VENV)/python bench/compare.py $(ARGS)
	$(if $(ARGS),,$(BUILD)/bench/scalar_loop && $(BUILD)/bench/rewrite_scaling && $(BUILD)/bench/jit_arguments)

check-training: configure-all
	$(COMPILE) --target plait_cli
	$(VENV)/python bench/check_training.py $(ARGS)

check-guides: configure-all
	$(COMPILE) --target plait_cli plait_python
	$(VENV)/python bench/check_guides.py $(ARGS)

# .conda stays, as installed programs load libraries from it.
clean:
	rm -rf build build-* dist site .venv .venv-*

configure-all: $(VENV_FOLDER)/installed
	@$(NEED) build $(COMPILER_GROUP) dataset python test
	$(CONFIGURE) -DPLAIT_TESTS=ON -DPLAIT_PYTHON=ON -DPLAIT_VENV="$(CURDIR)/$(VENV_FOLDER)" \
	  -DPython_EXECUTABLE="$(CURDIR)/$(VENV)/python"

$(VENV_FOLDER)/installed: scripts/requirements.txt
	@$(NEED) python
	$(PYTHON) -m venv $(VENV_FOLDER)
	$(VENV)/pip install --quiet --requirement $<
	touch $@

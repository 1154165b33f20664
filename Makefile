# Thin wrappers around CMake. Each target first installs the Debian packages that it lacks.

PREFIX ?= /usr/local
# Debian's own Python, which is the one that python3-dev has headers for.
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)

CONFIGURE = cmake --preset release --log-level=WARNING
COMPILE = cmake --build build --parallel $(JOBS)
VENV = .venv/bin

.PHONY: build demo install deb wheel test test-models test-clients test-install sanitize fuzz lint
.PHONY: format docs pool bench check-training check-guides clean configure-all
.NOTPARALLEL:

build:
	@scripts/install_packages.sh build
	$(CONFIGURE) -DPLAIT_TESTS=OFF -DPLAIT_PYTHON=OFF
	$(COMPILE)

demo:
	@scripts/install_packages.sh build dataset
	@$(MAKE) --no-print-directory build
	build/examples/train_cnn build/fashion_mnist.safetensors 1
	build/examples/classify examples/fashion_mnist/classifier.onnx

install: build
	cmake --install build --prefix "$(PREFIX)"

deb: build
	@scripts/install_packages.sh package
	cpack --config build/CPackConfig.cmake

# auditwheel copies the system's libraries that the module needs into the wheel.
wheel: .venv/installed
	@scripts/install_packages.sh build python
	$(VENV)/pip install --quiet auditwheel patchelf
	CMAKE_CXX_COMPILER_LAUNCHER=ccache $(VENV)/pip wheel --quiet --no-deps --wheel-dir build-wheel \
	  --config-settings build-dir=build-wheel .
	PATH="$(CURDIR)/$(VENV):$$PATH" auditwheel repair --wheel-dir dist build-wheel/plait-*.whl

test: configure-all
	$(COMPILE)
	ctest --test-dir build --parallel $(JOBS) --output-on-failure --no-tests=error
	$(VENV)/pytest -q --numprocesses $(JOBS) --dist worksteal

test-models: configure-all
	$(COMPILE) --target plait_cli plait_python
	PYTHONPATH=build/python $(VENV)/python bench/check_models.py $(ARGS)

test-clients: configure-all
	$(COMPILE) --target plait_python
	PYTHONPATH=build/python $(VENV)/python bench/check_clients.py $(ARGS)

test-install: configure-all wheel
	$(COMPILE)
	$(VENV)/pytest -q tests/install $(ARGS)
	$(VENV)/python bench/check_neighbours.py

# The tests that start threads.
CONCURRENT = ThreadPool.*:Caller.*:Embedded.*:KeptState.*:*Thread*:*Concurrent*:*RandomGraph*/1?

sanitize: .venv/installed
	@scripts/install_packages.sh build test sanitize
	cmake --preset address --log-level=WARNING
	cmake --build build-address --parallel $(JOBS) --target plait_tests
	ctest --test-dir build-address --parallel $(JOBS) --output-on-failure --timeout 3600
	cmake --preset thread --log-level=WARNING
	cmake --build build-thread --parallel $(JOBS) --target plait_tests
	build-thread/bin/plait_tests --gtest_brief=1 --gtest_filter='$(CONCURRENT)'

fuzz: configure-all
	@scripts/install_packages.sh sanitize
	$(COMPILE) --target plait_cli
	cmake --preset address --log-level=WARNING
	cmake --build build-address --parallel $(JOBS) --target plait_fuzz
	$(VENV)/python fuzz/run.py $(ARGS)

lint: configure-all
	@scripts/install_packages.sh lint
	JOBS=$(JOBS) scripts/lint.sh

format: .venv/installed
	@scripts/install_packages.sh lint
	scripts/lint.sh --format

docs: configure-all
	$(COMPILE) --target plait_tests plait_python
	PLAIT_WRITE_DOCS=1 build/bin/plait_tests --gtest_filter='OpPage.*'
	PYTHONPATH=build/python .venv/bin/python scripts/write_stubs.py

pool:
	@scripts/install_packages.sh build python test sanitize
	$(PYTHON) scripts/translate_pool.py

bench: configure-all
	$(COMPILE) --target plait_cli plait_python plait_train_step plait_scalar_loop plait_rewrite_scaling \
	  plait_small_call plait_jit_arguments plait_interfaces
	$(VENV)/pip install --quiet --upgrade onnxruntime openvino
	$(VENV)/python bench/compare.py $(ARGS)
	$(if $(ARGS),,build/bench/scalar_loop && build/bench/rewrite_scaling && build/bench/jit_arguments)

check-training: configure-all
	$(COMPILE) --target plait_cli
	$(VENV)/python bench/check_training.py $(ARGS)

check-guides: configure-all
	$(COMPILE) --target plait_cli plait_python
	$(VENV)/python bench/check_guides.py $(ARGS)

clean:
	rm -rf build build-address build-thread build-wheel dist .venv

configure-all: .venv/installed
	@scripts/install_packages.sh build dataset python test package
	$(CONFIGURE) -DPLAIT_TESTS=ON -DPLAIT_PYTHON=ON -DPython_EXECUTABLE="$(CURDIR)/$(VENV)/python"

.venv/installed: scripts/requirements.txt
	@scripts/install_packages.sh python
	$(PYTHON) -m venv .venv
	$(VENV)/pip install --quiet --requirement $<
	touch $@

# A thin front for CMake. Each target installs the packages that it is missing.
BUILD ?= build
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
FUZZ_SECONDS ?= 2
COVERAGE_SEEDS ?= 2000
JOBS ?= $(shell nproc)

configure = @cmake -S . -B $(1) -G Ninja --log-level=WARNING $(CMAKE_FLAGS) $(2) >/dev/null
# Tests spend most of their time waiting, so two share each core.
PARALLEL = $$((2 * $(JOBS)))
CTEST = ctest --output-on-failure --no-tests=error -j $(PARALLEL) --test-dir
PYTEST = scripts/pytest -q -n $(PARALLEL)
# With the data frame libraries that read from the Python package.
DATA_PYTEST = scripts/venv $(BUILD)/data-tools tests/python/requirements.txt python -m pytest -q -n $(JOBS)
MEMORY_SANITIZERS = address,undefined
# These have one thread, so ThreadSanitizer can find nothing in them.
ONE_THREAD = ^(sim_|unit_store_(clock|damage|loss|repair|seek)$$)
CHECKED = -DLONGERON_TESTS=ON -DLONGERON_ASSERTS=ON
FOR_FUZZING = -DCMAKE_C_COMPILER=clang -DLONGERON_SANITIZE=fuzzer-no-link,$(MEMORY_SANITIZERS)

.PHONY: all demo install package test pip-install interop sanitize fuzz aarch64 soak coverage lint \
	format bench clean with-tests with-asserts with-sanitizers for-fuzzing for-aarch64
.NOTPARALLEL:

all:
	@scripts/install-packages build
	$(call configure,$(BUILD))
	@ninja -C $(BUILD) -j $(JOBS) installable

demo: all
	$(BUILD)/longeron demo

install: all
	cmake --install $(BUILD) --prefix "$(abspath $(PREFIX))"

package: all
	@scripts/install-packages package
	cpack --config $(BUILD)/CPackConfig.cmake -B $(BUILD)/packages

with-tests:
	@scripts/install-packages build test package python
	$(call configure,$(BUILD),-DLONGERON_TESTS=ON)
	@ninja -C $(BUILD) -j $(JOBS)

# Assertions cost speed, so they stay out of the build that is installed and measured.
with-asserts:
	@scripts/install-packages build test package python
	$(call configure,$(BUILD)/test,$(CHECKED))
	@ninja -C $(BUILD)/test -j $(JOBS)

test: with-asserts
	$(CTEST) $(BUILD)/test
	LONGERON_BUILD_DIR=$(BUILD)/test $(PYTEST) tests --ignore tests/interop --ignore tests/python
	LONGERON_BUILD_DIR=$(BUILD)/test $(DATA_PYTEST) tests/python

# Installs the Python package from this repository's last commit, as a user would.
pip-install: with-asserts
	LONGERON_BUILD_DIR=$(BUILD)/test $(DATA_PYTEST) tests/python/pip_install.py

interop: with-tests
	@scripts/install-packages java etcd venv
	LONGERON_BUILD_DIR=$(BUILD) $(PYTEST) tests/interop --ignore tests/interop/sbe
	LONGERON_BUILD_DIR=$(BUILD) $(DATA_PYTEST) tests/interop/sbe -n 0

with-sanitizers:
	@scripts/install-packages build test
	$(call configure,$(BUILD)/asan,$(CHECKED) -DLONGERON_SANITIZE=$(MEMORY_SANITIZERS))
	@ninja -C $(BUILD)/asan -j $(JOBS)
	$(call configure,$(BUILD)/tsan,$(CHECKED) -DLONGERON_SANITIZE=thread)
	@ninja -C $(BUILD)/tsan -j $(JOBS)

# Failing each call in turn is for leaks and clean-up, and is slow under ThreadSanitizer.
sanitize: with-sanitizers
	$(CTEST) $(BUILD)/asan
	LONGERON_BUILD_DIR=$(BUILD)/asan $(PYTEST) tests/system
	$(CTEST) $(BUILD)/tsan --exclude-regex '$(ONE_THREAD)|^system_faults_each_call$$'

for-fuzzing:
	@scripts/install-packages build test fuzz
	$(call configure,$(BUILD)/fuzz,$(CHECKED) $(FOR_FUZZING))
	@ninja -C $(BUILD)/fuzz -j $(JOBS) fuzzers

fuzz: for-fuzzing
	scripts/fuzz $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

for-aarch64:
	@scripts/install-packages build aarch64
	scripts/aarch64-libraries $(BUILD)/aarch64/libraries
	$(call configure,$(BUILD)/aarch64,$(CHECKED) -DCMAKE_TOOLCHAIN_FILE=$(CURDIR)/tests/aarch64.cmake \
		-DLIBRARIES=$(abspath $(BUILD)/aarch64/libraries))
	@ninja -C $(BUILD)/aarch64 -j $(JOBS)

# An emulator keeps the host's memory ordering, so this does not test that. It also lacks the socket
# options that the two tests of real sockets need, and is too slow for the longest simulations.
aarch64: for-aarch64
	$(CTEST) $(BUILD)/aarch64 -R '^(unit|sim)_' -E '^unit_driver_net_(kernel|lossy)|^sim_(network_resume|disk_crash)'

soak: with-asserts
	@scripts/install-packages etcd
	LONGERON_SIM_SYSTEM_SEEDS=100000 LONGERON_SIM_JOBS=$(JOBS) $(BUILD)/test/tests/sim_system_promises
	LONGERON_SIM_CRASHES=1000000 $(BUILD)/test/tests/sim_disk_crash
	LONGERON_SOAK_FAULTS=200 LONGERON_BUILD_DIR=$(BUILD)/test scripts/pytest -s tests/system/hosts/test_capture.py
	LONGERON_SOAK_FAILOVERS=100 LONGERON_BUILD_DIR=$(BUILD)/test scripts/pytest -s tests/interop/failover/test_faults.py
	LONGERON_SOAK_ROUNDS=500 $(BUILD)/test/tests/system_archive_faults_crash
	LONGERON_SOAK_CYCLES=100000 $(BUILD)/test/tests/system_driver_scale
	LONGERON_SIM_SEEDS=100 ctest --output-on-failure -j $(JOBS) --test-dir $(BUILD)/test -R '^sim_network'
	LONGERON_SIM_PAIR_SEEDS=20000 LONGERON_SIM_JOBS=$(JOBS) $(BUILD)/test/tests/sim_system_promises

coverage:
	@scripts/install-packages build test
	$(call configure,$(BUILD)/coverage,-DLONGERON_TESTS=ON -DCMAKE_C_FLAGS=--coverage \
		-DCMAKE_BUILD_TYPE=Debug -DCMAKE_EXE_LINKER_FLAGS=-u__gcov_dump)
	@ninja -C $(BUILD)/coverage -j $(JOBS) sim_system_promises
	@find $(BUILD)/coverage -name '*.gcda' -delete
	LONGERON_SIM_SYSTEM_SEEDS=$(COVERAGE_SEEDS) LONGERON_SIM_PAIR_SEEDS=$(COVERAGE_SEEDS) \
		LONGERON_SIM_JOBS=$(JOBS) $(BUILD)/coverage/tests/sim_system_promises
	@scripts/coverage $(BUILD)/coverage archive store

lint: with-asserts
	@scripts/install-packages venv lint
	scripts/lint $(BUILD)/test

format:
	@scripts/install-packages venv lint
	scripts/lint --fix $(BUILD)/test

bench: with-tests
	@scripts/install-packages java etcd bench
	LONGERON_BUILD_DIR=$(BUILD) PYTHONPATH=tests python3 -m bench $(BENCH_FLAGS)

clean:
	rm -rf $(BUILD)

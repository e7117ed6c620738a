# A thin front for CMake. Each target installs the packages that it is missing.
BUILD ?= build
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
FUZZ_SECONDS ?= 3
JOBS ?= $(shell nproc)

configure = @cmake -S . -B $(1) -G Ninja --log-level=WARNING $(CMAKE_FLAGS) $(2) >/dev/null
# Tests spend most of their time waiting, so two share each core.
PARALLEL = $$((2 * $(JOBS)))
CTEST = ctest --output-on-failure --no-tests=error -j $(PARALLEL) --test-dir
PYTEST = scripts/pytest -q -n $(PARALLEL)
MEMORY_SANITIZERS = address,undefined
FOR_FUZZING = -DCMAKE_C_COMPILER=clang -DLONGERON_SANITIZE=fuzzer-no-link,$(MEMORY_SANITIZERS)

.PHONY: all demo install package test interop sanitize fuzz soak lint format bench clean with-tests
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
	@scripts/install-packages build test package
	$(call configure,$(BUILD),-DLONGERON_TESTS=ON)
	@ninja -C $(BUILD) -j $(JOBS)

test: with-tests
	$(CTEST) $(BUILD)
	LONGERON_BUILD_DIR=$(BUILD) $(PYTEST) tests --ignore tests/interop

interop: with-tests
	@scripts/install-packages java venv
	LONGERON_BUILD_DIR=$(BUILD) $(PYTEST) tests/interop

sanitize:
	@scripts/install-packages build test
	$(call configure,$(BUILD)/asan,-DLONGERON_TESTS=ON -DLONGERON_SANITIZE=$(MEMORY_SANITIZERS))
	@ninja -C $(BUILD)/asan -j $(JOBS)
	$(CTEST) $(BUILD)/asan
	LONGERON_BUILD_DIR=$(BUILD)/asan $(PYTEST) tests/system
	$(call configure,$(BUILD)/tsan,-DLONGERON_TESTS=ON -DLONGERON_SANITIZE=thread)
	@ninja -C $(BUILD)/tsan -j $(JOBS)
	$(CTEST) $(BUILD)/tsan --exclude-regex '^sim_'

fuzz:
	@scripts/install-packages build test fuzz
	$(call configure,$(BUILD)/fuzz,-DLONGERON_TESTS=ON $(FOR_FUZZING))
	@ninja -C $(BUILD)/fuzz -j $(JOBS) fuzzers
	scripts/fuzz $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

soak: with-tests
	LONGERON_SIM_CRASHES=1000000 $(BUILD)/tests/sim_disk_crash
	LONGERON_SOAK_ROUNDS=500 $(BUILD)/tests/system_archive_faults_crash
	LONGERON_SOAK_CYCLES=100000 $(BUILD)/tests/system_driver_scale
	LONGERON_SIM_SEEDS=100 ctest --output-on-failure -j $(JOBS) --test-dir $(BUILD) -R '^sim_network'

lint: with-tests
	@scripts/install-packages venv lint
	scripts/lint $(BUILD)

format:
	@scripts/install-packages venv lint
	scripts/lint --fix $(BUILD)

bench: with-tests
	@scripts/install-packages java
	LONGERON_BUILD_DIR=$(BUILD) PYTHONPATH=tests python3 -m bench $(BENCH_FLAGS)

clean:
	rm -rf $(BUILD)

# Short names for CMake and CTest. PACKAGES=skip leaves the system's packages alone.
PRESET ?= default
PREFIX ?= /usr/local
# A compiler takes up to 1.5 GB here.
JOBS ?= $(shell awk -v cpus="$$(nproc)" '/MemTotal/ { n = int($$2 / 1500000); print (n < 1 ? 1 : n < cpus ? n : cpus) }' /proc/meminfo)

.PHONY: program libraries everything configure demo test test-slow test-sanitized fuzz compare roofline install package gpu-kit clean
.NOTPARALLEL:

program: configure
	cmake --build build --parallel $(JOBS) --target milgrad

libraries: configure
	cmake --build build --parallel $(JOBS) --target milgrad milgrad_c

everything: configure
	cmake --build build --parallel $(JOBS)

configure:
ifneq ($(PACKAGES),skip)
	@sh cmake/install-packages.sh
endif
	@cmake --preset $(PRESET) --log-level=WARNING

demo: program
	build/bin/milgrad demo --out build/demo

test: everything
	ctest --test-dir build --output-on-failure --no-tests=error --parallel $(JOBS) --label-exclude slow

test-slow: everything test-sanitized
	ctest --test-dir build --output-on-failure --no-tests=error --label-regex slow

test-sanitized: configure
	cmake --preset sanitize --log-level=WARNING
	cmake --build build/sanitize --parallel $(JOBS)
	ctest --test-dir build/sanitize --output-on-failure --no-tests=error --parallel $(JOBS) --label-exclude slow

fuzz:
ifneq ($(PACKAGES),skip)
	@sh cmake/install-packages.sh && sh cmake/install-packages.sh clang-19 libclang-rt-19-dev
endif
	$(MAKE) --file tests/fuzz/Makefile --jobs $(JOBS) --output-sync

compare: everything
	bash bench/peers/compare.sh $(ARGS)

roofline: configure
	cmake --build build --parallel $(JOBS) --target bench_roofline
	build/bin/bench_roofline --out build/roofline.svg $(ARGS)

install: libraries
	cmake --install build --prefix "$(PREFIX)"

package: libraries
	sh cmake/package.sh build

gpu-kit: everything
	bash tests/gpu_kit/pack.sh $(ARGS)

clean:
	rm -rf build

# The parsers alone, under AddressSanitizer and UBSan: their tests, and libFuzzer. Run `make fuzz` from the top.
# libFuzzer needs clang, and one CMake build has one compiler.
CLANG ?= clang++-19
RUNS ?= 10000
SEED ?= 1
OUT := build/fuzz
TARGETS := safetensors pickle xlsx csv annotations
LIBRARIES := fmt libzip pugixml geos libutf8proc

PARSERS := $(basename $(wildcard weights/*.cpp weights/files/*.cpp tools/table/*.cpp)) tools/job/inputs \
           $(addprefix tools/slide/,annotation_formats annotations folder_walk geos mask outline_clusters overlay region) \
           $(addprefix tools/cohort/,classes cohort columns events label_rows numbers sites)
TESTS := tests/weights/containers_test tests/slide/annotations_test tests/slide/overlay_test \
         tests/cohort/labels_test
FLAGS := -std=c++20 -gline-tables-only -MMD -MP -I$(OUT)/include -D_GLIBCXX_ASSERTIONS -fno-sanitize-recover=all \
         -fsanitize=address,undefined
LINK := $(shell pkg-config --libs $(LIBRARIES) libcurl)

.PHONY: all tests $(TARGETS)
.SECONDARY:
all: tests $(TARGETS)

tests: $(OUT)/tests
	RC_PARAMS=seed=1 $< --gtest_brief=1

$(TARGETS): $(OUT)/fuzz
	@rm -rf $(OUT)/corpus/$@ && mkdir -p $(OUT)/corpus/$@
	TMPDIR=/dev/shm MILGRAD_FUZZ=$@ $< -seed=$(SEED) -runs=$(RUNS) -max_len=4096 -timeout=20 -malloc_limit_mb=512 \
	  -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix=$(OUT)/$@- $(OUT)/corpus/$@

$(OUT)/include/milgrad:
	mkdir -p $@ && ln -s $(abspath kernels engine weights tools tests) $@

# One translation unit each, which compiles several times faster.
$(OUT)/parsers.cpp: SOURCES := $(PARSERS)
$(OUT)/tests.cpp: SOURCES := $(TESTS)
$(OUT)/fuzz.cpp: SOURCES := tests/fuzz/fuzz
$(OUT)/parsers.cpp $(OUT)/tests.cpp $(OUT)/fuzz.cpp: tests/fuzz/Makefile | $(OUT)/include/milgrad
	printf '#include "milgrad/%s.cpp"\n' $(SOURCES) >$@

$(OUT)/parsers.o: FLAGS += -fsanitize=fuzzer-no-link
$(OUT)/%.o: $(OUT)/%.cpp
	$(CLANG) $(FLAGS) -c $< -o $@

$(OUT)/fuzz: $(OUT)/fuzz.o $(OUT)/parsers.o
	$(CLANG) -fsanitize=address,undefined,fuzzer $^ $(LINK) -o $@

$(OUT)/tests: $(OUT)/tests.o $(OUT)/parsers.o
	$(CLANG) -fsanitize=address,undefined $^ $(LINK) -lrapidcheck -lgmock -lgtest_main -lgtest -o $@

-include $(OUT)/*.d

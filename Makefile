# `make` builds build/isrfs, after installing what the build lacks. V=1 shows the commands.
# docs/operations/install.md and docs/internals/testing.md describe the other targets.

BUILD ?= build
# Unless you give CFLAGS, gcc optimises the program as a whole. LTO= turns that off, for quick links.
ifeq ($(CFLAGS)$(findstring clang,$(CC)),)
LTO ?= -flto=auto
endif
CFLAGS ?= -O2 -g -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
PREFIX ?= /usr/local
# Where tools/setup.sh unpacks C-Raft if the system's is too old. It is searched first.
RAFT ?= build/raft
# Where it puts NATS, Valkey and Kafka, for `make bench`.
PEERS ?= build/peers
# Where it unpacks the distribution's kernel, for `make test-kernel`.
KERNEL ?= build/kernel

SEEDS ?= 1000
FIRST_SEED ?= 1
DURATION ?= 120
SECONDS ?= 60
VARIANTS ?= plain asan tsan

ifeq ($(MAKELEVEL)$(filter clean,$(MAKECMDGOALS)),0)
MAKEFLAGS += -j$(shell nproc)
endif
MAKEFLAGS += --no-print-directory --no-builtin-rules

### Flags

PACKAGES := fuse3 libevent_core openssl libisal jansson
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection
SANITIZED := -O1 -g1 -fno-omit-frame-pointer -fno-sanitize-recover=all

# pkg-config is asked as each recipe runs, which is after the set-up.
ALL_CPPFLAGS = -I. -D_GNU_SOURCE -isystem $(RAFT)/include \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES))) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu17 -pthread $(WARNINGS) $(WERROR) $(HARDENING) $(CFLAGS)
LIBS = -L$(RAFT) -lraft $(shell pkg-config --libs $(PACKAGES))

show = $(if $(V),,@printf '  %-5s %s\n' $(1) $(2);)
COMPILE = $(call show,CC,$<) $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<
LINK = $(call show,LINK,$@) $(CC) $(ALL_CFLAGS) -pie -Wl,-z,relro,-z,now $(LDFLAGS) -o $@ $^

### Files

SOURCES := $(wildcard replication/*/*.c replication/*/*/*.c fs/*.c fs/*/*.c tools/*.c \
	tools/*/*.c tests/*/*.c tests/*/*/*.c)
HEADERS := $(wildcard replication/*/*.h replication/*/*/*.h fs/*.h fs/*/*.h tools/*.h \
	tools/*/*.h tests/*/*.h tests/*/*/*.h .ci/*/*.h)
SCRIPTS = $(shell grep -rlE '^.(!/.*[/ ](ba)?sh$$| shellcheck shell=)' .ci tests tools)

objects = $(patsubst %.c,$(BUILD)/%.o,$(1))
programs = $(patsubst %.c,$(BUILD)/%,$(1))
PRODUCT := $(filter-out tools/main.c tests/%,$(SOURCES))
SUPPORT := $(filter-out %_test.c %/main.c,$(wildcard tests/unit/*.c tests/sim/*.c))
TESTS := $(call programs,$(wildcard tests/*/*_test.c))
HELPERS := $(call programs,$(wildcard tests/cluster/helpers/*.c))
FUZZERS := $(call programs,$(filter-out %_test.c,$(wildcard tests/fuzz/*.c)))
ARCHIVES := $(BUILD)/libsupport.a $(BUILD)/libisrfs.a

### Building

.PHONY: all clean helpers objects setup unit
.DELETE_ON_ERROR:

all: $(BUILD)/isrfs
unit: $(TESTS)
helpers: $(HELPERS) $(BUILD)/tests/cluster/helpers/slow_sync.so
objects: $(call objects,$(SOURCES))

# One run serves every goal, since apt allows no two at once.
needs = $(if $(filter $(2),$(MAKECMDGOALS)),$(1))
setup:
	@RAFT='$(RAFT)' PEERS='$(PEERS)' KERNEL='$(KERNEL)' CC='$(CC)' tools/setup.sh build \
		$(call needs,mount,demo quick test test-kernel test-systemd chaos bench bench-scale) \
		$(call needs,unit,quick test unit objects sim %/sim mutants fuzz lint %.tidy %_test) \
		$(call needs,cluster,quick test test-kernel test-systemd chaos bench bench-scale) $(call needs,fuzz,fuzz) \
		$(call needs,lint,lint format %.tidy) $(call needs,peer_clients,lint %.tidy objects) \
		$(call needs,deb,deb test test-systemd) $(call needs,programs,test test-kernel) \
		$(call needs,kernel,test-kernel test-systemd) $(call needs,$(CHOSEN_PEERS),bench)

$(BUILD)/%.o: %.c | setup
	@mkdir -p $(@D)
	$(COMPILE)

$(BUILD)/libisrfs.a: $(call objects,$(PRODUCT))
$(BUILD)/libsupport.a: $(call objects,$(SUPPORT))
$(ARCHIVES):
	$(call show,AR,$@) $(RM) $@ && $(AR) rcs $@ $^

# With LTO the program has objects of its own, or each test would compile it again. The warnings
# that only its link gives are false ones, about results that an error leaves unset.
PROGRAM_OBJECTS := $(patsubst %.c,$(BUILD)/$(if $(LTO),lto/)%.o,tools/main.c $(PRODUCT))
$(BUILD)/lto/%.o: %.c | setup
	@mkdir -p $(@D)
	$(COMPILE) $(LTO)
-include $(wildcard $(PROGRAM_OBJECTS:.o=.d))

$(BUILD)/isrfs: $(PROGRAM_OBJECTS)
	$(LINK) $(if $(LTO),$(LTO) -w) $(LIBS)

$(BUILD)/sim: $(BUILD)/tests/sim/main.o $(ARCHIVES)
	$(LINK) $(LIBS) -lcmocka

COST_TEST := $(BUILD)/tests/sim/cost_test
$(filter-out $(COST_TEST),$(TESTS)): %: %.o $(ARCHIVES)
	$(LINK) $(LIBS) -lcmocka

# That test counts the product's basic blocks. Every variant uses the same copy.
COUNTED := $(patsubst %.c,build/counted/%.o,$(filter-out replication/host/% replication/net/%, \
	$(filter replication/%,$(SOURCES))))
build/counted/%.o: %.c | setup
	@mkdir -p $(@D)
	$(call show,CC,$<) $(CC) $(ALL_CPPFLAGS) -std=gnu17 -fPIE -g -fsanitize-coverage=trace-pc \
		-MMD -MP -c -o $@ $<
-include $(wildcard $(COUNTED:.o=.d))

$(COST_TEST): %: %.o $(COUNTED) $(ARCHIVES)
	$(LINK) $(LIBS) -lcmocka -Wl,--wrap=oracle_metadata_apply,--wrap=oracle_metadata_compare

# The simulator watches the logs through the linker: see tests/sim/taps.c.
$(BUILD)/sim $(addprefix $(BUILD)/tests/fuzz/,client scrub) $(filter $(BUILD)/tests/sim/%,$(TESTS)): \
	LIBS += -Wl,@tests/sim/taps.flags

$(FUZZERS): %: %.o $(ARCHIVES)
	$(LINK) $(LIBS) -lcmocka -fsanitize=fuzzer

$(HELPERS): %: %.o
	$(LINK)

# Without CFLAGS: the programs that a node starts inherit it, and have no sanitizer.
$(BUILD)/tests/cluster/helpers/%.so: tests/cluster/preload/%.c | setup
	@mkdir -p $(@D)
	$(call show,CC,$<) $(CC) -D_GNU_SOURCE -O2 $(WARNINGS) $(WERROR) -shared -fPIC -o $@ $<

# For editors and clangd.
compile_commands.json: Makefile $(SOURCES) | setup
	$(call show,GEN,$@) for file in $(SOURCES); do \
		printf '{"directory": "%s", "file": "%s", "command": "%s -c %s"},\n' "$$PWD" $$file \
			'$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS)' $$file; \
	done | sed '1s/^/[/; $$s/,$$/]/' >$@

clean:
	$(RM) -r $(BUILD)

-include $(wildcard $(patsubst %.c,$(BUILD)/%.d,$(SOURCES)))

### Installing

.PHONY: install uninstall deb

install: all
install uninstall:
	@PREFIX='$(PREFIX)' DESTDIR='$(DESTDIR)' tools/packaging/install.sh $@ $(BUILD)/isrfs

deb: all
	@RAFT='$(RAFT)' tools/packaging/deb.sh $(BUILD)/isrfs $(BUILD)

### The demo

.PHONY: demo demo-stop

demo: all
	@tools/demo.sh start $(BUILD)/isrfs

demo-stop:
	@tools/demo.sh stop

### Tests

.PHONY: quick test test-kernel test-systemd variant-plain variant-asan variant-tsan sim mutants chaos fuzz run-fuzzers

quick: variant-plain
	@BUILD='$(BUILD)' VARIANTS=plain RAFT='$(RAFT)' tests/run --quick

test: $(addprefix variant-,$(VARIANTS))
	@BUILD='$(BUILD)' VARIANTS='$(VARIANTS)' RAFT='$(RAFT)' tests/run $(ONLY)

# These depend most on the kernel's side of FUSE.
KERNEL_TESTS := append files descriptors streams copies waiting cursors signals inotify flock fcntl \
	keeper survive kills

test-kernel: all helpers
	@BUILD='$(BUILD)' KERNEL='$(KERNEL)' VARIANTS=plain JOBS=1 LIMIT=1200 \
		tests/kernel/run $(or $(RUN),tests/run $(or $(ONLY),$(KERNEL_TESTS)))

test-systemd: all helpers
	@DEBFULLNAME=Tester DEBEMAIL=tester@example.org RAFT='$(RAFT)' \
		tools/packaging/deb.sh $(BUILD)/isrfs $(BUILD)/tests
	@BUILD='$(BUILD)' KERNEL='$(KERNEL)' LIMIT=1200 \
		tests/kernel/run tests/systemd/run $(BUILD)/tests/isrfs_*.deb

variant-plain: all helpers unit $(BUILD)/sim

variant-asan: setup
	@$(MAKE) BUILD=$(BUILD)/asan CFLAGS='$(SANITIZED) -fsanitize=address,undefined' variant-plain

variant-tsan: setup
	@$(MAKE) BUILD=$(BUILD)/tsan CFLAGS='$(SANITIZED) -fsanitize=thread' all helpers

sim: $(BUILD)/sim
	@$< --seeds $(SEEDS) --first-seed $(FIRST_SEED)

mutants: setup
	+@tests/sim/mutants

chaos: all helpers
	@BUILD='$(BUILD)' tests/cluster/chaos $(DURATION) $(SEED)

fuzz: setup
	@$(MAKE) BUILD=$(BUILD)/fuzz CC=clang \
		CFLAGS='$(SANITIZED) -fsanitize=address,undefined,fuzzer-no-link' run-fuzzers

run-fuzzers: $(if $(ONLY),$(addprefix $(BUILD)/tests/fuzz/,$(ONLY)),$(FUZZERS))
	@tests/fuzz/run $(SECONDS) $^

### Benchmarks

.PHONY: bench bench-scale

BENCH := $(BUILD)/tests/bench
ALL_PEERS := valkey nats kafka gluster
CHOSEN_PEERS = $(filter $(ALL_PEERS),$(or $(SYSTEMS),$(ALL_PEERS)))
BENCH_PROGRAMS := $(addprefix $(BENCH)/,file_load floor_load null_fs no_ledger relay crowd)
PROGRAMS_nats := $(BENCH)/nats_load $(BENCH)/nats_request
PROGRAMS_valkey := $(BENCH)/valkey_load

bench: all helpers $(BENCH_PROGRAMS) $(foreach peer,$(CHOSEN_PEERS),$(PROGRAMS_$(peer)))
	@BUILD='$(BUILD)' PEERS='$(PEERS)' tests/bench/run peers

bench-scale: all helpers $(BENCH_PROGRAMS) $(BENCH)/sessions
	@BUILD='$(BUILD)' tests/bench/run scale

$(addprefix $(BENCH)/,file_load floor_load nats_load valkey_load): $(BUILD)/replication/base/memory.o \
	$(addprefix $(BENCH)/,load.o workloads.o workloads_quorum.o figures.o lines.o)
$(BENCH)/file_load: $(BENCH)/client_files.o
$(addprefix $(BENCH)/,floor_load nats_load valkey_load): $(BENCH)/%_load: $(BENCH)/client_%.o
$(addprefix $(BENCH)/,nats_request null_fs no_ledger relay crowd): %: %.o
$(BENCH)/no_ledger: $(BUILD)/tools/main.o $(BUILD)/libisrfs.a
$(BENCH)/no_ledger: LIBS += -Wl,--wrap=ledger_open
$(BENCH)/crowd: $(BUILD)/replication/base/memory.o
$(BENCH)/sessions: %: %.o $(BENCH)/figures.o $(ARCHIVES)
	$(LINK) $(LIBS) -lcmocka -Wl,@tests/sim/taps.flags
$(PROGRAMS_nats): $(BENCH)/nats_connection.o
$(PROGRAMS_nats): LIBS += -lnats
$(PROGRAMS_valkey): LIBS += -lhiredis
$(BENCH_PROGRAMS) $(PROGRAMS_nats) $(PROGRAMS_valkey):
	$(LINK) $(LIBS)

### Lint

.PHONY: lint layers format

lint: layers $(addsuffix .tidy,$(SOURCES)) | setup
	$(call show,LINT,layout) clang-format --dry-run --Werror $(SOURCES) $(HEADERS)
	$(call show,LINT,scripts) shellcheck --external-sources --source-path=SCRIPTDIR $(SCRIPTS)
	$(call show,LINT,mutants) tests/sim/mutants --check

layers: $(call objects,$(PRODUCT))
	$(call show,LINT,layers) .ci/layers $^

# `make tools/main.c.tidy` checks one file. Without carets, clang keeps quiet about system headers.
%.tidy: % | setup
	$(call show,TIDY,$<) clang-tidy --quiet $< -- -std=gnu17 -fno-caret-diagnostics $(ALL_CPPFLAGS)

format: setup
	clang-format -i $(SOURCES) $(HEADERS)

# `make` builds build/isrfs. The README lists the other targets.

BUILD ?= build
CFLAGS ?= -O2 -g
RAFT ?= build/raft

PACKAGES := fuse3 libevent_core openssl libisal inih jansson
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
ALL_CPPFLAGS = -I. -D_GNU_SOURCE -isystem $(RAFT)/include \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES))) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu17 -pthread $(WARNINGS) $(CFLAGS)
LIBS = $(RAFT)/libraft.a $(shell pkg-config --libs $(PACKAGES))

objects = $(patsubst %.c,$(BUILD)/%.o,$(1))
PRODUCT := $(filter-out tools/main.c,$(wildcard replication/*/*.c fs/*.c tools/*.c))
SUPPORT := $(filter-out %_test.c %/main.c,$(wildcard tests/unit/*.c tests/sim/*.c))
TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/*/*_test.c))
HELPERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/cluster/helpers/*.c))

.PHONY: all clean helpers unit
.SECONDARY:

all: $(BUILD)/isrfs
unit: $(TESTS)
helpers: $(HELPERS)

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/libisrfs.a: $(call objects,$(PRODUCT))
$(BUILD)/libsupport.a: $(call objects,$(SUPPORT))
$(BUILD)/%.a:
	$(RM) $@ && $(AR) rcs $@ $^

$(BUILD)/isrfs: $(BUILD)/tools/main.o $(BUILD)/libisrfs.a
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/%_test: $(BUILD)/%_test.o $(BUILD)/libsupport.a $(BUILD)/libisrfs.a
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

$(HELPERS): %: %.o
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^

clean:
	$(RM) -r $(BUILD)

-include $(wildcard $(BUILD)/*/*.d $(BUILD)/*/*/*.d)

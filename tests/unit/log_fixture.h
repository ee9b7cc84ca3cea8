/* One log on the simulator's disk, for the tests of replication/log. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "replication/log/log.h"
#include "tests/sim/disk.h"
#include "tests/sim/workers.h"

#include <cmocka.h>

enum { FIXTURE_ID = 71 };

#define FIXTURE_LOG_DIR "/partitions/p.1z"
#define FIXTURE_PART(name) FIXTURE_LOG_DIR "/" name
#define FIRST_SEGMENT FIXTURE_PART("00000000000000000000.journal")

#define FIXTURE_RING "/ring"

struct fixture_options {
    uint64_t seed;
    uint32_t segment_entries;
    uint32_t descriptors_max;
    uint32_t ring_bytes; /* 0 for a store without a ring. */
    uint32_t flush_jobs;
};

struct fixture {
    struct fixture_options options;
    bool ring_unopened; /* The next fixture_try_open() replays it. */
    bool expects_ring;
    uint64_t storage_id;
    struct sim_disk *disk;
    struct sim_workers workers;
    struct log_store *store;
    struct log *log; /* NULL while it is closed. */
    const struct log_state *state;
    struct log_observer observer;
    uint32_t change_count;
    uint32_t problem_count;
    struct problem problem; /* The latest. */
    uint64_t sequence;
};

/* With its log open and appendable, in epoch 0. */
struct fixture *fixture_new(uint64_t seed, uint32_t segment_entries, uint32_t descriptors_max);
struct fixture *fixture_new_with(const struct fixture_options *options);
void fixture_free(struct fixture *fixture);

/* For cmocka: a fixture with the default segments. */
int fixture_setup(void **state);
int fixture_teardown(void **state);

#define FIXTURE_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

/* Runs no job. */
int fixture_try_open(struct fixture *fixture);

/* Opens the log and runs its jobs. */
void fixture_open(struct fixture *fixture);

/* Ends the process: jobs under way reach the disk no more. A store with a ring is made anew. */
void fixture_kill(struct fixture *fixture);

void fixture_restart(struct fixture *fixture);
void fixture_power_cut(struct fixture *fixture, enum power_cut cut);
void fixture_drain(struct fixture *fixture);

/* Commits everything, and checkpoints. */
void fixture_checkpoint(struct fixture *fixture);
void fixture_begin_epoch(struct fixture *fixture, int32_t epoch);

/* The next batch for these lines, from producer 1. */
struct batch fixture_place(struct fixture *fixture, uint64_t file, const char *text);
struct batch fixture_append(struct fixture *fixture, uint64_t file, const char *text);

/* Asserts what a reader of the file sees. */
void fixture_expect(struct fixture *fixture, uint64_t file, const char *text);

/* These go behind the log's back. */
bool fixture_exists(struct fixture *fixture, const char *path);
void fixture_overwrite(struct fixture *fixture, const char *path, struct slice content);
void fixture_delete(struct fixture *fixture, const char *path);
void fixture_expect_stored(struct fixture *fixture, const char *path, const char *text);

static inline struct slice slice_of(const char *text)
{
    return (struct slice){(const uint8_t *)text, strlen(text)};
}

#include "tests/unit/log_fixture.h"

#include "replication/base/checksum.h"

static void on_change(void *context)
{
    struct fixture *fixture = context;
    fixture->change_count++;
}

static void on_problem(void *context, const struct problem *problem)
{
    struct fixture *fixture = context;
    fixture->problem_count++;
    fixture->problem = *problem;
}

static const char *file_name(void *context, uint64_t file)
{
    (void)context;
    return file == 1 ? "app log/\n" : NULL;
}

static void new_store(struct fixture *fixture)
{
    fixture->store = log_store_new(&(struct log_store_options){
        .disk = &fixture->disk->disk,
        .workers = &fixture->workers.workers,
        .directory = "/partitions",
        .lost_directory = "/lost+found",
        .descriptors_max = fixture->options.descriptors_max,
        .segment_entries = fixture->options.segment_entries,
        .flush_jobs = fixture->options.flush_jobs,
    });
    fixture->ring_unopened = fixture->options.ring_bytes > 0;
}

struct fixture *fixture_new(uint64_t seed, uint32_t segment_entries, uint32_t descriptors_max)
{
    return fixture_new_with(
        &(struct fixture_options){seed, segment_entries, descriptors_max, 0, 0});
}

struct fixture *fixture_new_with(const struct fixture_options *options)
{
    struct fixture *fixture = memory_zeroed(sizeof *fixture);
    fixture->options = *options;
    fixture->disk = sim_disk_new(options->seed);
    sim_workers_init(&fixture->workers);
    assert_int_equal(disk_ensure_directory(&fixture->disk->disk, "/partitions"), 0);
    new_store(fixture);
    fixture->observer = (struct log_observer){fixture, on_change, on_problem, file_name, false};
    fixture_open(fixture);
    assert_true(fixture->state->created);
    fixture_begin_epoch(fixture, 0);
    return fixture;
}

void fixture_free(struct fixture *fixture)
{
    log_close(fixture->log);
    log_store_free(fixture->store);
    sim_workers_drain(&fixture->workers);
    assert_int_equal(fixture->disk->open_count, 0);
    sim_disk_free(fixture->disk);
    free(fixture);
}

int fixture_setup(void **state)
{
    *state = fixture_new(1, 0, 16);
    return 0;
}

int fixture_teardown(void **state)
{
    fixture_free(*state);
    return 0;
}

static int open_ring(struct fixture *fixture)
{
    struct log_ring_options options = {"", fixture->options.ring_bytes, fixture->expects_ring,
                                       fixture->storage_id};
    struct problem problem;
    int rc = log_store_open_ring(fixture->store, &options, &problem);
    fixture->ring_unopened = false;
    if (problem.code)
        on_problem(fixture, &problem);
    return rc;
}

int fixture_try_open(struct fixture *fixture)
{
    int rc = fixture->ring_unopened ? open_ring(fixture) : 0;
    if (rc == 0)
        rc = log_open(fixture->store, "p", FIXTURE_ID, &fixture->observer, &fixture->log,
                      &fixture->problem);
    if (rc == 0)
        fixture->state = log_state(fixture->log);
    return rc;
}

void fixture_open(struct fixture *fixture)
{
    assert_int_equal(fixture_try_open(fixture), 0);
    fixture_drain(fixture);
    assert_true(fixture->state->appendable);
}

void fixture_kill(struct fixture *fixture)
{
    sim_disk_crash_after(fixture->disk, 0);
    log_close(fixture->log);
    fixture->log = NULL;
    fixture_drain(fixture);
    if (fixture->options.ring_bytes) {
        log_store_free(fixture->store);
        new_store(fixture);
    }
    assert_int_equal(fixture->disk->open_count, 0);
    sim_disk_revive(fixture->disk);
}

void fixture_restart(struct fixture *fixture)
{
    fixture_kill(fixture);
    fixture_open(fixture);
}

void fixture_power_cut(struct fixture *fixture, enum power_cut cut)
{
    fixture_kill(fixture);
    sim_disk_power_cut(fixture->disk, cut);
    fixture_open(fixture);
}

void fixture_drain(struct fixture *fixture)
{
    do
        log_store_step(fixture->store);
    while (sim_workers_drain(&fixture->workers));
}

void fixture_checkpoint(struct fixture *fixture)
{
    log_commit(fixture->log, fixture->state->leo);
    log_checkpoint(fixture->log);
    fixture_drain(fixture);
    assert_true(fixture->state->checkpointed);
}

void fixture_begin_epoch(struct fixture *fixture, int32_t epoch)
{
    log_begin_epoch(fixture->log, epoch);
    assert_false(fixture->state->appendable);
    fixture_drain(fixture);
    assert_true(fixture->state->appendable);
}

struct batch fixture_place(struct fixture *fixture, uint64_t file, const char *text)
{
    struct batch batch = {
        .epoch = epoch_cache_latest(log_epochs(fixture->log)),
        .time_ms = (int64_t)++fixture->sequence,
        .file = file,
        .length = (uint32_t)strlen(text),
        .checksum = checksum(0, text, strlen(text)),
        .origin = 1,
        .producer = 1,
    };
    batch.sequence = fixture->sequence;
    for (size_t i = 0; i < batch.length; i++)
        batch.record_count += text[i] == '\n' || i + 1 == batch.length;
    log_place(fixture->log, &batch);
    return batch;
}

struct batch fixture_append(struct fixture *fixture, uint64_t file, const char *text)
{
    struct batch batch = fixture_place(fixture, file, text);
    assert_int_equal(log_append(fixture->log, &batch, (const uint8_t *)text), 0);
    return batch;
}

void fixture_expect(struct fixture *fixture, uint64_t file, const char *text)
{
    size_t size = strlen(text);
    assert_int_equal(log_file_state(fixture->log, file).size, size);
    for (size_t at = 0; at < size; at += READ_BYTES_MAX) {
        struct slice bytes;
        struct damage damage;
        assert_int_equal(log_read(fixture->log, file, at, SIZE_MAX, true, &bytes, &damage), 0);
        assert_int_equal(bytes.size, MIN(size - at, READ_BYTES_MAX));
        assert_memory_equal(bytes.data, text + at, bytes.size);
    }
}

bool fixture_exists(struct fixture *fixture, const char *path)
{
    struct disk *disk = &fixture->disk->disk;
    int fd = disk->open(disk, path, DISK_READ);
    if (fd >= 0)
        disk->close(disk, fd);
    return fd >= 0;
}

void fixture_overwrite(struct fixture *fixture, const char *path, struct slice content)
{
    struct disk *disk = &fixture->disk->disk;
    void *copy = memory_copy(content.data, content.size); /* It may be a peek at that file. */
    int fd = disk->open(disk, path, DISK_CREATE);
    assert_true(fd >= 0);
    assert_int_equal(disk->truncate(disk, fd, 0), 0);
    assert_int_equal(disk->write(disk, fd, copy, content.size, 0), 0);
    disk->close(disk, fd);
    free(copy);
}

void fixture_delete(struct fixture *fixture, const char *path)
{
    assert_int_equal(fixture->disk->disk.remove(&fixture->disk->disk, path), 0);
}

void fixture_expect_stored(struct fixture *fixture, const char *path, const char *text)
{
    struct slice stored = sim_disk_peek(fixture->disk, path);
    assert_int_equal(stored.size, strlen(text));
    if (stored.size)
        assert_memory_equal(stored.data, text, stored.size);
}

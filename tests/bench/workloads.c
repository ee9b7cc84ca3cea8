#include "tests/bench/workloads.h"

#include <err.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "replication/base/memory.h"
#include "tests/bench/client.h"

enum {
    SAMPLES_MAX = 1 << 25, /* Only the pages that are used take memory. */
    PACE_US = 1000,
    FOLLOWERS = 100,
    LINES_BEFORE_SIGNAL = 200,
    PREPARED_LINES_MAX = 512 * MIB / LINE_BYTES,
};

static float latencies[SAMPLES_MAX];
static atomic_size_t latency_count;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void report(struct job *job, const char *name, double value)
{
    json_object_set_new(job->figures, name, json_real(value));
}

static void report_rate(struct job *job, double lines, double seconds)
{
    report(job, "seconds", seconds);
    report(job, "lines_s", lines / seconds);
    report(job, "mb_s", lines * LINE_BYTES / seconds / 1e6);
}

static void sample_since(double start)
{
    size_t index = latency_count++;
    if (index >= SAMPLES_MAX)
        errx(1, "too many samples: use a shorter run");
    latencies[index] = (float)(now() - start);
}

static int compare_latencies(const void *left, const void *right)
{
    float a = *(const float *)left;
    float b = *(const float *)right;
    return (a > b) - (a < b);
}

/* Returns the median, in microseconds. */
static double report_latencies(struct job *job)
{
    size_t count = latency_count;
    assert(count > 0);
    qsort(latencies, count, sizeof *latencies, compare_latencies);
    report(job, "samples", (double)count);
    report(job, "p50_us", latencies[count / 2] * 1e6);
    report(job, "p99_us", latencies[count * 99 / 100] * 1e6);
    report(job, "max_ms", latencies[count - 1] * 1e3);
    return latencies[count / 2] * 1e6;
}

static bool goes_on(const struct job *job, double start)
{
    return !job->interrupted && now() - start < job->seconds;
}

static pthread_t start_thread(void *(*run)(void *), void *context)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, context) != 0)
        errx(1, "cannot start a thread");
    return thread;
}

static struct reader *open_reader(const struct job *job, bool follows)
{
    return reader_open(job->places[job->place_count - 1], follows);
}

/* One writer of lines. */
struct lane {
    struct job *job;
    size_t number;
    const char *place;
    struct writer *writer; /* NULL if each line opens the log. */
    bool syncs;
    uint64_t sent;
};

static void append_line(struct lane *lane)
{
    char line[LINE_BYTES];
    line_make(line, lane->number, lane->sent++);
    struct writer *writer = lane->writer ? lane->writer : writer_open(lane->place, WRITER_WAITS);
    writer_append(writer, line, sizeof line);
    if (lane->syncs)
        writer_sync(writer);
    if (!lane->writer)
        writer_close(writer);
}

static void time_line(struct lane *lane)
{
    double start = now();
    append_line(lane);
    sample_since(start);
}

static void finish_lane(struct lane *lane)
{
    if (lane->writer)
        writer_close(lane->writer);
    lane->job->sent[lane->number] = lane->sent;
}

static void *run_lane(void *context)
{
    struct lane *lane = context;
    double start = now();
    do
        time_line(lane);
    while (goes_on(lane->job, start));
    finish_lane(lane);
    return NULL;
}

static void run_lanes(struct job *job, bool reopens, bool syncs)
{
    size_t count = job->writers;
    struct lane lanes[WRITERS_MAX];
    for (size_t i = 0; i < count; i++) {
        const char *place = job->places[i % job->place_count];
        lanes[i] = (struct lane){.job = job, .number = i, .place = place, .syncs = syncs};
        lanes[i].writer = reopens ? NULL : writer_open(place, WRITER_WAITS);
    }

    pthread_t threads[WRITERS_MAX];
    double start = now();
    for (size_t i = 0; i < count; i++)
        threads[i] = start_thread(run_lane, &lanes[i]);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    report_rate(job, (double)latency_count, now() - start);
    report_latencies(job);
}

void workload_line(struct job *job)
{
    run_lanes(job, false, false);
}

void workload_echo(struct job *job)
{
    run_lanes(job, true, false);
}

void workload_sync(struct job *job)
{
    run_lanes(job, false, true);
}

void workload_stall(struct job *job)
{
    if (job->victim <= 1)
        errx(2, "a stall needs -p, the process to signal");
    struct lane lane = {.job = job, .writer = writer_open(job->places[0], WRITER_PERSISTS)};
    for (int i = 0; i < LINES_BEFORE_SIGNAL; i++)
        append_line(&lane);

    if (kill(job->victim, job->signal) < 0)
        err(1, "process %d", job->victim);
    double start = now();
    do {
        time_line(&lane);
        usleep(PACE_US);
    } while (goes_on(job, start));
    finish_lane(&lane);
    report_latencies(job);

    /* The check must not wait for a frozen node. */
    if (job->signal == SIGSTOP)
        kill(job->victim, SIGKILL);
}

/* Returns the seconds that it took. Without a checker, the bytes are not looked at. */
static double read_all(const struct job *job, struct checker *checker, uint64_t *bytes)
{
    struct reader *reader = open_reader(job, false);
    double start = now();
    for (struct slice next = reader_next(reader); next.size > 0; next = reader_next(reader)) {
        *bytes += next.size;
        if (checker)
            checker_feed(checker, next);
    }
    double seconds = now() - start;
    reader_close(reader);
    return seconds;
}

/* Makes the lines that come next, as many as fit. Returns their size. */
static size_t prepare_lines(struct job *job, char *lines)
{
    size_t count = MIN(job->lines - job->sent[0], PREPARED_LINES_MAX);
    for (size_t i = 0; i < count; i++)
        line_make(lines + i * LINE_BYTES, 0, job->sent[0]++);
    return count * LINE_BYTES;
}

void workload_bulk(struct job *job)
{
    char *lines = memory_zeroed(MIN(job->lines, PREPARED_LINES_MAX) * LINE_BYTES);
    size_t size = prepare_lines(job, lines);
    struct writer *writer = writer_open(job->places[0], WRITER_PIPELINES);
    double start = now();
    for (; size > 0; size = prepare_lines(job, lines)) {
        for (size_t done = 0; done < size; done += job->write_bytes)
            writer_append(writer, lines + done, MIN(job->write_bytes, size - done));
    }
    writer_close(writer);
    report_rate(job, (double)job->lines, now() - start);
    free(lines);

    uint64_t bytes = 0;
    double seconds = read_all(job, NULL, &bytes);
    if (bytes != job->lines * LINE_BYTES)
        errx(1, "the first read gave %ju bytes of %ju lines", bytes, job->lines);
    report(job, "read_mb_s", (double)bytes / seconds / 1e6);
}

/* Readers that await one line at a time. */
struct watch {
    _Atomic double written_at;
    atomic_size_t lacking; /* Readers that have yet to get that line. */
    atomic_bool is_last; /* Set before that line is written. */
    sem_t seen;
};

struct watcher {
    struct watch *watch;
    struct reader *reader;
    pthread_t thread;
};

static void *run_watcher(void *context)
{
    struct watcher *watcher = context;
    struct watch *watch = watcher->watch;
    for (bool is_last = false; !is_last;) {
        if (reader_next(watcher->reader).size != LINE_BYTES)
            errx(1, "a reader got something other than one line");
        is_last = watch->is_last;
        if (--watch->lacking == 0) {
            sample_since(watch->written_at);
            sem_post(&watch->seen);
        }
    }
    return NULL;
}

/* Samples the time until the last of the readers has each line. */
static void watch_lane(struct lane *lane, size_t reader_count)
{
    struct watch watch = {0};
    struct watcher watchers[FOLLOWERS];
    sem_init(&watch.seen, 0, 0);
    for (size_t i = 0; i < reader_count; i++) {
        watchers[i] = (struct watcher){.watch = &watch, .reader = open_reader(lane->job, true)};
        for (uint64_t size = 0; size < lane->sent * LINE_BYTES;)
            size += reader_next(watchers[i].reader).size;
        watchers[i].thread = start_thread(run_watcher, &watchers[i]);
    }

    for (double start = now(); !watch.is_last;) {
        usleep(PACE_US);
        watch.is_last = !goes_on(lane->job, start);
        watch.lacking = reader_count;
        watch.written_at = now();
        append_line(lane);
        while (sem_wait(&watch.seen) < 0)
            assert(errno == EINTR);
    }
    for (size_t i = 0; i < reader_count; i++) {
        pthread_join(watchers[i].thread, NULL);
        reader_close(watchers[i].reader);
    }
    sem_destroy(&watch.seen);
}

void workload_visible(struct job *job)
{
    struct lane lane = {.job = job, .writer = writer_open(job->places[0], WRITER_WAITS)};
    watch_lane(&lane, 1);
    finish_lane(&lane);
    report_latencies(job);
}

void workload_followers(struct job *job)
{
    struct lane lane = {.job = job, .writer = writer_open(job->places[0], WRITER_WAITS)};
    watch_lane(&lane, 1);
    double alone_us = report_latencies(job);
    latency_count = 0;
    watch_lane(&lane, FOLLOWERS);
    finish_lane(&lane);
    report(job, "alone_p50_us", alone_us);
    report(job, "ratio", report_latencies(job) / alone_us);
}

bool workload_check(const struct job *job)
{
    struct checker checker = {0};
    uint64_t bytes = 0;
    read_all(job, &checker, &bytes);
    return checker_passes(&checker, job->sent);
}

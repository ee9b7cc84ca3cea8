#include "tests/bench/workloads.h"

#include <err.h>
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "replication/base/memory.h"
#include "tests/bench/client.h"
#include "tests/bench/figures.h"

enum {
    PACE_US = 1000,
    FOLLOWERS = 100,
    LINES_BEFORE_SIGNAL = 200,
    PREPARED_LINES_MAX = 512 * MIB / LINE_BYTES,
};

bool job_goes_on(const struct job *job, double start)
{
    return !job->interrupted && seconds_now() - start < job->seconds;
}

static pthread_t start_thread(void *(*run)(void *), void *context)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, context) != 0)
        errx(1, "cannot start a thread");
    return thread;
}

static const char *reading_place(const struct job *job)
{
    return job->places[job->place_count - 1];
}

/* One writer of lines. */
struct lane {
    struct job *job;
    size_t number;
    const char *place;
    struct writer *writer; /* NULL if each line opens the log. */
    bool syncs;
    uint64_t sent;
    double seconds; /* Until its last line was acknowledged. */
};

static void append_line(struct lane *lane)
{
    char lines[lane->job->lines_at_once * LINE_BYTES];
    for (size_t at = 0; at < sizeof lines; at += LINE_BYTES)
        line_make(lines + at, lane->number, lane->sent++);
    struct writer *writer = lane->writer ? lane->writer : writer_open(lane->place, WRITER_WAITS);
    writer_append(writer, lines, sizeof lines);
    if (lane->syncs)
        writer_sync(writer);
    if (!lane->writer)
        writer_close(writer);
}

static void time_line(struct lane *lane)
{
    double start = seconds_now();
    append_line(lane);
    figures_sample_since(start);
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
    double start = seconds_now();
    do
        time_line(lane);
    while (job_goes_on(lane->job, start));
    lane->seconds = seconds_now() - start;
    finish_lane(lane);
    return NULL;
}

/* The rate of the slowest over that of the fastest. */
static double evenness(const struct lane *lanes, size_t count)
{
    double least = INFINITY;
    double most = 0;
    for (size_t i = 0; i < count; i++) {
        double rate = (double)lanes[i].sent / lanes[i].seconds;
        least = MIN(least, rate);
        most = MAX(most, rate);
    }
    return least / most;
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
    double start = seconds_now();
    for (size_t i = 0; i < count; i++)
        threads[i] = start_thread(run_lane, &lanes[i]);
    uint64_t sent = 0;
    for (size_t i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        sent += lanes[i].sent;
    }
    figures_add_rate((double)sent, seconds_now() - start);
    figures_add("evenness", evenness(lanes, count));
    figures_add_latencies();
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
    double start = seconds_now();
    do {
        time_line(&lane);
        usleep(PACE_US);
    } while (job_goes_on(job, start));
    finish_lane(&lane);
    figures_add_latencies();

    /* The check must not wait for a frozen node. */
    if (job->signal == SIGSTOP)
        kill(job->victim, SIGKILL);
}

/* Returns the seconds that it took. Without a checker, the bytes are not looked at. */
static double read_all(const char *place, struct checker *checker, uint64_t *bytes)
{
    struct reader *reader = reader_open(place, false);
    double start = seconds_now();
    for (struct slice next = reader_next(reader); next.size > 0; next = reader_next(reader)) {
        *bytes += next.size;
        if (checker)
            checker_feed(checker, next);
    }
    double seconds = seconds_now() - start;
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
    double start = seconds_now();
    for (; size > 0; size = prepare_lines(job, lines)) {
        for (size_t done = 0; done < size; done += job->write_bytes)
            writer_append(writer, lines + done, MIN(job->write_bytes, size - done));
    }
    writer_close(writer);
    figures_add_rate((double)job->lines, seconds_now() - start);
    free(lines);
    if (!job->discarded)
        workload_read(job);
}

void workload_read(struct job *job)
{
    job->sent[0] = job->lines;
    uint64_t bytes = 0;
    double seconds = read_all(reading_place(job), NULL, &bytes);
    if (bytes != job->lines * LINE_BYTES)
        errx(1, "the first read gave %ju bytes of %ju lines", bytes, job->lines);
    figures_add("read_mb_s", (double)bytes / seconds / 1e6);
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
            figures_sample_since(watch->written_at);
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
    const char *place = reading_place(lane->job);
    sem_init(&watch.seen, 0, 0);
    for (size_t i = 0; i < reader_count; i++) {
        watchers[i] = (struct watcher){.watch = &watch, .reader = reader_open(place, true)};
        for (uint64_t size = 0; size < lane->sent * LINE_BYTES;)
            size += reader_next(watchers[i].reader).size;
        watchers[i].thread = start_thread(run_watcher, &watchers[i]);
    }

    for (double start = seconds_now(); !watch.is_last;) {
        usleep(PACE_US);
        watch.is_last = !job_goes_on(lane->job, start);
        watch.lacking = reader_count;
        watch.written_at = seconds_now();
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
    figures_add_latencies();
}

void workload_followers(struct job *job)
{
    struct lane lane = {.job = job, .writer = writer_open(job->places[0], WRITER_WAITS)};
    watch_lane(&lane, 1);
    double alone_us = figures_add_latencies();
    watch_lane(&lane, FOLLOWERS);
    finish_lane(&lane);
    figures_add("alone_p50_us", alone_us);
    figures_add("ratio", figures_add_latencies() / alone_us);
}

static bool log_holds(const char *place, const uint64_t sent[WRITERS_MAX])
{
    struct checker checker = {0};
    uint64_t bytes = 0;
    read_all(place, &checker, &bytes);
    return checker_passes(&checker, sent);
}

bool workload_check(const struct job *job)
{
    if (!job->separate_logs)
        return log_holds(reading_place(job), job->sent);
    for (size_t i = 0; i < job->writers; i++) {
        uint64_t sent[WRITERS_MAX] = {0};
        sent[i] = job->sent[i];
        if (!log_holds(job->places[i], sent))
            return false;
    }
    return true;
}

/* The workloads in which each operation is a command to the quorum. */
#include <err.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "replication/base/memory.h"
#include "tests/bench/client.h"
#include "tests/bench/figures.h"
#include "tests/bench/workloads.h"

static int open_numbered(const char *place, uint64_t number, int flags)
{
    char *path = memory_format("%s-%ju", place, number);
    int fd = open(path, flags | O_CLOEXEC, 0644);
    if (fd < 0)
        err(1, "%s", path);
    free(path);
    return fd;
}

static void create_file(const char *place, uint64_t number)
{
    char line[LINE_BYTES];
    line_make(line, 0, number);
    int fd = open_numbered(place, number, O_WRONLY | O_APPEND | O_CREAT | O_EXCL);
    if (write(fd, line, sizeof line) != sizeof line || close(fd) < 0)
        err(1, "file %ju", number);
}

static void check_file(const char *place, uint64_t number)
{
    char line[LINE_BYTES];
    char found[LINE_BYTES + 1];
    line_make(line, 0, number);
    int fd = open_numbered(place, number, O_RDONLY);
    if (read(fd, found, sizeof found) != sizeof line || memcmp(found, line, sizeof line) != 0)
        errx(1, "file %ju does not hold its line", number);
    close(fd);
}

void workload_create(struct job *job)
{
    uint64_t count = 0;
    double start = seconds_now();
    do {
        double began = seconds_now();
        create_file(job->places[0], count++);
        figures_sample_since(began);
    } while (job_goes_on(job, start));
    figures_add_rate((double)count, seconds_now() - start);
    figures_add_latencies();
    for (uint64_t i = 0; i < count; i++)
        check_file(job->places[0], i);
}

void workload_lock(struct job *job)
{
    int fd = open(job->places[0], O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        err(1, "%s", job->places[0]);
    double count = 0;
    double start = seconds_now();
    do {
        double began = seconds_now();
        if (flock(fd, LOCK_EX) < 0 || flock(fd, LOCK_UN) < 0)
            err(1, "flock");
        figures_sample_since(began);
        count++;
    } while (job_goes_on(job, start));
    figures_add_rate(count, seconds_now() - start);
    figures_add_latencies();
    close(fd);
}

/* Returns its output. */
static FILE *start_consumer(char *place, pid_t *consumer)
{
    char *words[] = {"isrfs", "consume", place, "--cursor", "bench", "--batch", "1", NULL};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        err(1, "pipe");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    if (posix_spawnp(consumer, words[0], &actions, NULL, words, environ) != 0)
        errx(1, "cannot run isrfs");
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    FILE *output = fdopen(ends[0], "r");
    if (!output)
        err(1, "fdopen");
    return output;
}

static void write_lines(struct job *job)
{
    struct writer *writer = writer_open(job->places[0], WRITER_PIPELINES);
    char *lines = memory_zeroed(job->lines * LINE_BYTES);
    for (; job->sent[0] < job->lines; job->sent[0]++)
        line_make(lines + job->sent[0] * LINE_BYTES, 0, job->sent[0]);
    writer_append(writer, lines, job->lines * LINE_BYTES);
    writer_close(writer);
    free(lines);
}

/* One move lies between any two lines. The consumer's start is not timed. */
void workload_consume(struct job *job)
{
    if (job->lines < 2)
        errx(2, "consume needs -n, of 2 or more");
    write_lines(job);
    pid_t consumer;
    FILE *output = start_consumer(job->places[0], &consumer);

    struct checker checker = {0};
    double first = 0;
    double last = 0;
    for (uint8_t line[LINE_BYTES]; fread(line, sizeof line, 1, output) == 1;) {
        if (first > 0)
            figures_sample_since(last);
        last = seconds_now();
        first = first > 0 ? first : last;
        checker_feed(&checker, (struct slice){line, sizeof line});
    }
    fclose(output);
    int status;
    if (waitpid(consumer, &status, 0) < 0 || status != 0 || !checker_passes(&checker, job->sent))
        errx(1, "the consumer failed, or did not deliver each line once");
    figures_add_rate((double)job->lines - 1, last - first);
    figures_add_latencies();
}

#include "tools/lib/logger.h"

#include <fuse_log.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

#include "replication/base/memory.h"
#include "replication/base/text.h"
#include "replication/base/thread.h"
#include "replication/host/process.h"
#include "replication/net/events.h"

enum {
    LINE_BYTES_MAX = 4000, /* With its prefix it fits in one atomic write to a pipe. */
    CLOSE_TIMEOUT_MS = 2000,
};

struct line {
    struct line *prev, *next;
    int64_t time_ms;
    int priority;
    char text[];
};

static struct {
    enum logger_target target;
    bool journal; /* Standard error leads to systemd's journal. */
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct line *queue; /* The first stays here while it is being written. */
    size_t queue_bytes;
    uint64_t dropped; /* Since the last line that was queued. */
    bool closing;
} logger = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The queue. The caller holds the lock. */

static size_t queued_size(const char *text)
{
    return sizeof(struct line) + strlen(text) + 1;
}

static void enqueue(int priority, const char *text)
{
    struct line *line = memory_zeroed(queued_size(text));
    line->time_ms = process_clock()->wall_ns(process_clock()) / NS_PER_MS;
    line->priority = priority;
    memcpy(line->text, text, strlen(text));
    DL_APPEND(logger.queue, line);
    logger.queue_bytes += queued_size(text);
    pthread_cond_broadcast(&logger.changed);
}

static void enqueue_drop_count(void)
{
    if (logger.dropped == 0)
        return;
    char text[96];
    snprintf(text, sizeof text, "lines dropped because this log was not being read: %" PRIu64,
             logger.dropped);
    logger.dropped = 0;
    enqueue(LOG_WARNING, text);
}

static void dequeue(struct line *line)
{
    DL_DELETE(logger.queue, line);
    logger.queue_bytes -= queued_size(line->text);
    free(line);
    if (logger.queue_bytes <= LOGGER_QUEUE_BYTES_MAX / 2)
        enqueue_drop_count();
    pthread_cond_broadcast(&logger.changed);
}

/* The thread */

/* Not through stdio, whose lock the exit would wait for. */
static void write_stderr(const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        ssize_t size = write(STDERR_FILENO, text, left);
        if (size > 0) {
            text += size;
            left -= (size_t)size;
        } else if (size < 0 && errno == EAGAIN) { /* Another process made it non-blocking. */
            poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        } else if (size == 0 || errno != EINTR) {
            return;
        }
    }
}

static void deliver(const struct line *line)
{
    if (logger.target == LOGGER_SYSLOG) {
        syslog(line->priority, "%s", line->text);
        return;
    }
    char text[PIPE_BUF];
    if (logger.journal) /* It adds the time, and takes the prefix for the priority. */
        snprintf(text, sizeof text, "<%d>%s\n", line->priority, line->text);
    else if (line->priority == LOG_ERR) /* As any command reports its failure. */
        snprintf(text, sizeof text, "isrfs: %s\n", line->text);
    else
        snprintf(text, sizeof text, "%s %s%s\n", text_time(line->time_ms).text,
                 line->priority == LOG_WARNING ? "warning: " : "", line->text);
    write_stderr(text);
}

static void *run(void *context)
{
    (void)context;
    pthread_mutex_lock(&logger.lock);
    while (logger.queue || !logger.closing) {
        struct line *line = logger.queue;
        if (!line) {
            pthread_cond_wait(&logger.changed, &logger.lock);
            continue;
        }
        pthread_mutex_unlock(&logger.lock);
        deliver(line);
        pthread_mutex_lock(&logger.lock);
        dequeue(line);
    }
    pthread_mutex_unlock(&logger.lock);
    return NULL;
}

/* The callers' side */

/* The variable is inherited even where standard error is not. See systemd.exec(5). */
static bool stderr_is_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    char own[48];
    snprintf(own, sizeof own, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(stream, own) == 0;
}

int logger_open(enum logger_target target, struct problem *problem)
{
    assert(!logger.queue);
    logger.target = target;
    logger.journal = stderr_is_journal();
    logger.closing = false;
    thread_condition_init(&logger.changed);
    if (target == LOGGER_SYSLOG)
        openlog("isrfs", LOG_PID, LOG_DAEMON);

    int rc = thread_start(&logger.thread, "isrfs-log", run, NULL);
    if (rc == 0)
        return 0;
    problem_set(problem, rc, "cannot start the thread that writes the log: %s", strerror(-rc));
    return problem_remedy(problem, "raise the limit on processes");
}

PRINTF_LIKE(2, 0) static void write_list(int priority, const char *format, va_list list)
{
    char text[LINE_BYTES_MAX];
    vsnprintf(text, sizeof text, format, list);

    /* A second line could pass for another message, with a priority of its own. */
    for (char *newline = text; (newline = strchr(newline, '\n'));)
        *newline = newline[1] ? ' ' : '\0';

    /* Dropping goes on until the queue is half empty, so that a slow reader gets runs of lines
     * between the counts. */
    pthread_mutex_lock(&logger.lock);
    bool full = logger.dropped || logger.queue_bytes + queued_size(text) > LOGGER_QUEUE_BYTES_MAX;
    if (full && priority != LOG_ERR) {
        logger.dropped++;
    } else {
        enqueue_drop_count();
        enqueue(priority, text);
    }
    pthread_mutex_unlock(&logger.lock);
}

void logger_write(int priority, const char *format, ...)
{
    va_list list;
    va_start(list, format);
    write_list(priority, format, list);
    va_end(list);
}

PRINTF_LIKE(2, 0)
static void on_fuse_log(enum fuse_log_level level, const char *format, va_list list)
{
    write_list(level <= FUSE_LOG_WARNING ? LOG_WARNING : LOG_NOTICE, format, list);
}

static void on_libevent_log(int severity, const char *text)
{
    logger_write(severity >= EVENT_LOG_WARN ? LOG_WARNING : LOG_NOTICE, "libevent: %s", text);
}

void logger_capture_libraries(void)
{
    fuse_set_log_func(on_fuse_log);
    event_set_log_callback(on_libevent_log);
}

void logger_close(void)
{
    uint64_t deadline_ms = events_now_ms() + CLOSE_TIMEOUT_MS;
    pthread_mutex_lock(&logger.lock);
    logger.closing = true;
    pthread_cond_broadcast(&logger.changed);
    while (logger.queue && events_now_ms() < deadline_ms)
        thread_wait_until(&logger.changed, &logger.lock, deadline_ms);
    bool stuck = logger.queue != NULL;
    pthread_mutex_unlock(&logger.lock);

    if (stuck)
        pthread_detach(logger.thread);
    else
        pthread_join(logger.thread, NULL);
}

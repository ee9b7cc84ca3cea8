#include "tools/lib/transfer_link.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "replication/base/clock.h"
#include "replication/base/text.h"

enum { RETRY_TIMEOUT_MS = 30000, PAUSE_MS = 200 };

uint64_t transfer_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / NS_PER_MS;
}

int transfer_link_open(struct transfer_link *link, const char *path, bool writable,
                       struct problem *problem)
{
    *link = (struct transfer_link){.fd = -1};
    if (target_find(path, &link->target, problem) < 0)
        return problem->code;
    snprintf(link->path, sizeof link->path, "%s", text_escape(path).text);
    if (!link->target.name[0]) {
        problem_set(problem, -EINVAL, "%s is a whole mount", link->path);
        return problem_remedy(problem, "name one partition in it");
    }
    if (!metadata_valid_partition_name(link->target.name))
        return refusal_explain(REFUSAL_PARTITION_NAME, problem);
    link->fd = target_open(&link->target, TRANSFER_NAME, writable ? O_RDWR : O_RDONLY, problem);
    return MIN(link->fd, 0);
}

void transfer_link_close(struct transfer_link *link)
{
    close(link->fd);
    buffer_free(&link->answer);
}

bool transfer_link_retry(const struct transfer_link *link, struct outage *outage,
                         const struct problem *problem)
{
    if (problem->code != -EAGAIN)
        return false;
    if (!outage->since_ms)
        outage->since_ms = transfer_now_ms();
    if (transfer_now_ms() >= outage->since_ms + RETRY_TIMEOUT_MS) {
        if (!link->endless)
            return false;
        if (!outage->reported)
            fprintf(stderr, "isrfs: still waiting: %s%s%s\n", problem->cause,
                    problem->remedy[0] ? "; " : "", problem->remedy);
        outage->reported = true;
    }
    usleep(PAUSE_MS * 1000);
    return true;
}

/* Returns 0, -EAGAIN if it is short, or the failure of a call. */
static int move_bytes(int fd, uint8_t *data, size_t size, bool writing)
{
    for (size_t done = 0; done < size;) {
        ssize_t moved = writing ? pwrite(fd, data + done, size - done, (off_t)done)
                                : pread(fd, data + done, size - done, (off_t)done);
        if (moved <= 0)
            return moved < 0 ? -errno : -EAGAIN;
        done += (size_t)moved;
    }
    return 0;
}

static int exchange_once(struct transfer_link *link, struct transfer_exchange *exchange,
                         struct slice input, struct problem *problem)
{
    exchange->partition = link->partition;
    exchange->size = input.size;
    if (!exchange->name[0])
        snprintf(exchange->name, sizeof exchange->name, "%.249s", link->target.name);
    int rc = move_bytes(link->fd, (uint8_t *)input.data, input.size, true);
    if (rc == 0 && ioctl(link->fd, TRANSFER_EXCHANGE, exchange) < 0)
        rc = -errno;
    link->answer.size = 0;
    if (rc == 0 && exchange->size)
        rc = move_bytes(link->fd, buffer_extend(&link->answer, exchange->size), exchange->size,
                        false);
    if (rc < 0)
        return target_explain(&link->target, -rc, problem);

    const struct problem *refusal = &exchange->problem;
    if (!refusal->code)
        return 0;
    bool disk_full = refusal->code == -ENOSPC && exchange->operation == TRANSFER_APPEND;
    bool passing = refusal->code == -EROFS || refusal->code == -ETIMEDOUT ||
                   refusal->code == -EINTR || refusal->code == -ENOTCONN ||
                   (disk_full && link->endless);
    problem_set(problem, passing ? -EAGAIN : refusal->code, "%s: %s", link->path, refusal->cause);
    return problem_remedy(problem, "%s", refusal->remedy);
}

static int exchange_patiently(struct transfer_link *link, struct transfer_exchange *exchange,
                              struct slice input, struct problem *problem)
{
    const struct transfer_exchange request = *exchange;
    struct outage outage = {0};
    while (exchange_once(link, exchange, input, problem) < 0) {
        if (!transfer_link_retry(link, &outage, problem))
            return problem->code;
        *exchange = request;
    }
    return 0;
}

static int refuse_answer(const struct transfer_link *link, struct problem *problem)
{
    problem_set(problem, -EPROTO, "%s: the node's answer is not understood", link->path);
    return problem_remedy(problem, "use the isrfs program that the node runs");
}

int transfer_link_describe(struct transfer_link *link, struct manifest *manifest,
                           struct problem *problem)
{
    struct transfer_exchange exchange = {.operation = TRANSFER_DESCRIBE};
    *manifest = (struct manifest){0};
    if (exchange_patiently(link, &exchange, (struct slice){0}, problem) < 0)
        return problem->code;
    if (manifest_decode(buffer_slice(&link->answer), manifest) < 0)
        return refuse_answer(link, problem);
    link->partition = manifest->head.source.partition;
    return 0;
}

int transfer_link_fetch(struct transfer_link *link, struct log_point from,
                        struct fetch_result *result, uint64_t *expired_offset,
                        struct problem *problem)
{
    struct transfer_exchange exchange = {.operation = TRANSFER_FETCH, .point = from};
    *result = (struct fetch_result){0};
    if (exchange_patiently(link, &exchange, (struct slice){0}, problem) < 0)
        return problem->code;
    *expired_offset = exchange.expired_offset;
    return fetch_result_decode(buffer_slice(&link->answer), result) < 0
               ? refuse_answer(link, problem)
               : 0;
}

int transfer_link_append(struct transfer_link *link, struct transfer_exchange *exchange,
                         struct slice records, struct problem *problem)
{
    exchange->operation = TRANSFER_APPEND;
    return exchange_patiently(link, exchange, records, problem);
}

int transfer_link_submit(struct transfer_link *link, const struct import_step *step,
                         const char *name, uint64_t *file, struct problem *problem)
{
    struct transfer_exchange exchange = {.operation = TRANSFER_SUBMIT, .file = *file};
    snprintf(exchange.name, sizeof exchange.name, "%s", name ? name : "");
    struct buffer input = {0};
    import_step_encode(step, &input);
    int rc = exchange_once(link, &exchange, buffer_slice(&input), problem);
    buffer_free(&input);
    *file = exchange.file;
    return rc;
}

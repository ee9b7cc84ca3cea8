/* The node's latest errors, and its log. */
#include <stdarg.h>
#include <stdio.h>

#include "replication/base/text.h"
#include "replication/node/internal.h"

/* A failover of 10,000 partitions, or a writer that ignores errors, must not flood the log. */
enum { LOG_LINES_PER_SECOND = 50 };

static void log_line(struct node *node, enum severity severity, const char *line)
{
    struct errors *errors = &node->errors;
    const struct logger *logger = &node->options.logger;
    uint64_t second = node_now(node) / 1000;
    if (second != errors->second)
        errors->lines = 0;
    errors->second = second;

    if (++errors->lines <= LOG_LINES_PER_SECOND)
        logger->write(logger->context, severity, line);
    else if (errors->lines == LOG_LINES_PER_SECOND + 1)
        logger->write(logger->context, severity, "more lines in this second are left out");
}

void errors_notice(struct node *node, const char *format, ...)
{
    char line[512];
    va_list list;
    va_start(list, format);
    vsnprintf(line, sizeof line, format, list);
    va_end(list);
    log_line(node, SEVERITY_NOTICE, line);
}

static void add(struct node *node, const char *partition, const char *name,
                const struct problem *problem)
{
    struct node_error **slot = &node->errors.ring[node->errors.count++ % ERRORS_MAX];
    if (!*slot)
        *slot = memory_zeroed(sizeof **slot);
    struct node_error *error = *slot;
    free(error->path);
    error->time_ms = node_time_ns(node) / NS_PER_MS;
    error->problem = *problem;
    error->path = memory_format("%s%s%s",
                                partition ? partition
                                : name    ? ""
                                          : ".",
                                partition && name ? "/" : "", name ? text_escape(name).text : "");

    bool whole_node = !partition && !name;
    char *line = memory_format("%s%s%s%s%s", whole_node ? "" : error->path, whole_node ? "" : ": ",
                               problem->cause, problem->remedy[0] ? "; " : "", problem->remedy);
    log_line(node, SEVERITY_WARNING, line);
    free(line);
}

void node_report(struct node *node, uint32_t partition, const char *name,
                 const struct problem *problem)
{
    const struct meta_partition *meta = metadata_partition(node->metadata, partition);
    add(node, meta ? meta->name : NULL, name, problem);
}

void errors_report(struct local *local, uint64_t file, const struct problem *problem)
{
    const struct meta_file *meta = metadata_file(local->node->metadata, file);
    add(local->node, local->name, meta ? meta->name : NULL, problem);
}

void errors_refuse(struct local *local, uint64_t file, const struct problem *problem,
                   struct call *call)
{
    errors_report(local, file, problem);
    call_fail(call, problem);
}

int errors_explain_stop(struct problem *problem)
{
    return problem_set(problem, -ENOTCONN, "this node is stopping");
}

const struct node_error *node_error_at(const struct node *node, size_t index)
{
    size_t kept = MIN(node->errors.count, ERRORS_MAX);
    return index < kept ? node->errors.ring[(node->errors.count - kept + index) % ERRORS_MAX]
                        : NULL;
}

void errors_free(struct errors *errors)
{
    for (size_t i = 0; i < ERRORS_MAX && errors->ring[i]; i++) {
        free(errors->ring[i]->path);
        free(errors->ring[i]);
    }
}

#include "replication/runtime/errors.h"

#include <stdarg.h>
#include <stdio.h>

#include "replication/base/text.h"
#include "replication/runtime/clocks.h"
#include "replication/runtime/runtime.h"

/* A failover of 10,000 partitions, or a writer that ignores errors, must neither flood the log nor
 * crowd other lines out of it. So the kinds of line share each second's as users share a budget,
 * and notices and the problems of the node as a whole have root's part. */
static const struct budget_limit line_limit = {.total = 100};

static void log_line(struct runtime *runtime, holder_id kind, enum severity severity,
                     const char *line)
{
    struct errors *errors = &runtime->errors;
    const struct logger *logger = &runtime->options.logger;
    uint64_t second = runtime_now(runtime) / 1000;
    if (second != errors->second) {
        budget_free(&errors->lines);
        errors->left_out = false;
    }
    errors->second = second;
    errors->lines.limit = &line_limit;

    if (budget_allows(&errors->lines, kind, 1)) {
        budget_add(&errors->lines, kind, 1);
        logger->write(logger->context, severity, line);
    } else if (!errors->left_out) {
        errors->left_out = true;
        logger->write(logger->context, severity, "more lines in this second are left out");
    }
}

void errors_notice(struct runtime *runtime, const char *format, ...)
{
    char line[512];
    va_list list;
    va_start(list, format);
    vsnprintf(line, sizeof line, format, list);
    va_end(list);
    log_line(runtime, HOLDER_ROOT, SEVERITY_NOTICE, line);
}

static holder_id kind_of(const struct node_error *error)
{
    return (holder_id)error->partition << 32 | (uint32_t)error->problem.code;
}

/* The oldest of the most frequent kind, so that a program which fails in a loop hides no other
 * error. */
static size_t choose_displaced(const struct errors *errors)
{
    struct budget kinds = {0};
    for (size_t i = 0; i < ERRORS_MAX; i++)
        budget_add(&kinds, kind_of(errors->kept[i]), 1);
    uint64_t most = budget_held(&kinds, budget_largest_holder(&kinds));
    size_t index = 0;
    while (budget_held(&kinds, kind_of(errors->kept[index])) < most)
        index++;
    budget_free(&kinds);
    return index;
}

static struct node_error *take_newest(struct errors *errors)
{
    if (errors->count++ < ERRORS_MAX)
        return errors->kept[errors->count - 1] = memory_zeroed(sizeof(struct node_error));

    size_t index = choose_displaced(errors);
    struct node_error *error = errors->kept[index];
    for (; index + 1 < ERRORS_MAX; index++)
        errors->kept[index] = errors->kept[index + 1];
    free(error->path);
    return errors->kept[index] = error;
}

static void add(struct runtime *runtime, uint32_t partition_id, const char *partition,
                const char *name, const struct problem *problem)
{
    struct node_error *error = take_newest(&runtime->errors);
    error->partition = partition_id;
    error->time_ms = clocks_time_ns(runtime) / NS_PER_MS;
    error->problem = *problem;
    error->path = memory_format("%s%s%s",
                                partition ? partition
                                : name    ? ""
                                          : ".",
                                partition && name ? "/" : "", name ? text_escape(name).text : "");

    bool whole_node = !partition && !name;
    char *line = memory_format("%s%s%s%s%s", whole_node ? "" : error->path, whole_node ? "" : ": ",
                               problem->cause, problem->remedy[0] ? "; " : "", problem->remedy);
    log_line(runtime, whole_node ? HOLDER_ROOT : kind_of(error), SEVERITY_WARNING, line);
    free(line);
}

void errors_add(struct runtime *runtime, uint32_t partition, const char *name,
                const struct problem *problem)
{
    const struct meta_partition *meta = metadata_partition(runtime->metadata, partition);
    add(runtime, partition, meta ? meta->name : NULL, name, problem);
}

void errors_add_local(struct local_partition *local, const char *name,
                      const struct problem *problem)
{
    add(local->runtime, local->partition.id, local->name, name, problem);
}

void errors_report(struct local_partition *local, uint64_t file, const struct problem *problem)
{
    const struct meta_file *meta = metadata_file(local->runtime->metadata, file);
    errors_add_local(local, meta ? meta->name : NULL, problem);
}

void errors_refuse(struct local_partition *local, uint64_t file, const struct problem *problem,
                   struct call *call)
{
    errors_report(local, file, problem);
    call_fail(call, problem);
}

int errors_explain_stop(struct problem *problem)
{
    return problem_set(problem, -ENOTCONN, "this node is stopping");
}

const struct node_error *errors_at(const struct runtime *runtime, size_t index)
{
    return index < ERRORS_MAX ? runtime->errors.kept[index] : NULL;
}

void errors_free(struct errors *errors)
{
    budget_free(&errors->lines);
    for (size_t i = 0; i < ERRORS_MAX && errors->kept[i]; i++) {
        free(errors->kept[i]->path);
        free(errors->kept[i]);
    }
}

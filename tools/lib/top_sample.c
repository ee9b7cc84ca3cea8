#include "tools/lib/top_sample.h"

#include <stdio.h>
#include <string.h>

#include "fs/virtual/overview.h"
#include "fs/virtual/view_progress.h"
#include "replication/base/memory.h"
#include "replication/net/events.h"

/* For more partitions than this, one question about them all is the quicker. */
enum { SINGLE_QUESTIONS_MAX = 100 };

static uint64_t number_of(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static size_t size_of(const json_t *object, const char *key)
{
    return json_array_size(json_object_get(object, key));
}

static void parse_status(struct top_partition *partition, const json_t *status)
{
    const char *min_isr = text_of(json_object_get(status, "config"), "min.insync.replicas");
    *partition = (struct top_partition){
        .leader = (node_id)number_of(status, "leader"),
        .leader_epoch = json_integer_value(json_object_get(status, "leader_epoch")),
        .hw = MAX(number_of(status, "hw"), number_of(status, "leader_hw")),
        .seen_ms = events_now_ms(),
        .rate = -1,
        .replica_count = (uint32_t)MIN(size_of(status, "replicas"), ASSIGNED_MAX),
    };
    partition->min_isr = (uint32_t)MIN(strtoul(min_isr, NULL, 10), partition->replica_count);
    snprintf(partition->name, sizeof partition->name, "%s", text_of(status, "name"));
    for (uint32_t i = 0; i < partition->replica_count; i++) {
        const json_t *replica = json_array_get(json_object_get(status, "replicas"), i);
        partition->replicas[i] = (struct top_replica){
            .node = (node_id)number_of(replica, "node"),
            .in_sync = strcmp(text_of(replica, "role"), "out-of-sync") != 0,
            .known = json_is_integer(json_object_get(replica, "leo")),
            .leo = number_of(replica, "leo"),
            .lag_ms = number_of(replica, "lag_ms"),
        };
    }
}

/* Returns every partition's status under its name, or NULL. */
static json_t *ask_about_all(const struct target *target)
{
    struct problem problem;
    json_t *progress;
    if (target_read(target, PROGRESS_NAME, &progress, &problem) < 0)
        return NULL;
    json_t *statuses = json_object();
    size_t i;
    json_t *status;
    json_array_foreach(json_object_get(progress, "partitions"), i, status)
        json_object_set(statuses, text_of(status, "name"), status);
    json_decref(progress);
    return statuses;
}

/* `statuses` may be NULL. A partition that was removed a moment ago is left out. */
static void add_partition(struct top_sample *sample, const struct target *target,
                          const json_t *statuses, const char *name)
{
    struct problem problem;
    json_t *status = json_incref(json_object_get(statuses, name));
    if (status || target_status(target, name, &status, &problem) == 0)
        parse_status(&sample->partitions[sample->count++], status);
    json_decref(status);
}

static void add_rates(struct top_sample *sample, const struct top_sample *last)
{
    json_t *places = json_object();
    for (size_t i = 0; i < last->count; i++)
        json_object_set_new(places, last->partitions[i].name, json_integer((json_int_t)i));

    for (size_t i = 0; i < sample->count; i++) {
        struct top_partition *now = &sample->partitions[i];
        if (!json_object_get(places, now->name))
            continue;
        const struct top_partition *then = &last->partitions[number_of(places, now->name)];
        uint64_t records = now->hw - MIN(then->hw, now->hw);
        now->rate = (double)records * 1000 / (double)MAX(now->seen_ms - then->seen_ms, 1);
    }
    json_decref(places);
}

static size_t rows_of(const json_t *entry)
{
    return 1 + size_of(entry, "ar");
}

/* Those without a leader, then those with replicas out of sync, then the rest. */
static json_t *by_trouble(const json_t *entries)
{
    json_t *sorted = json_array();
    for (int wanted = 0; wanted <= 2; wanted++) {
        size_t i;
        json_t *entry;
        json_array_foreach(entries, i, entry) {
            bool whole = size_of(entry, "isr") == size_of(entry, "ar");
            if ((number_of(entry, "leader") != 0) + whole == wanted)
                json_array_append(sorted, entry);
        }
    }
    return sorted;
}

/* From where the rest of the partitions is sure to fit, so that scrolling further shows no more. */
static size_t last_page(const json_t *entries, size_t rows_max)
{
    size_t first = json_array_size(entries);
    for (size_t rows = 0; first > 0; first--) {
        bool alone = rows == 0;
        rows += rows_of(json_array_get(entries, first - 1));
        if (rows > rows_max && !alone)
            break;
    }
    return first;
}

static void add_partitions(struct top_sample *sample, const struct target *target, json_t *entries,
                           struct top_window window)
{
    bool all_fit = last_page(entries, window.rows_for_sure) == 0;
    json_t *order = all_fit ? json_incref(entries) : by_trouble(entries);
    size_t first_max = last_page(order, window.rows_for_sure);
    sample->total = json_array_size(order);
    sample->first = MIN(window.first, first_max);
    sample->partitions =
        memory_zeroed(MIN(sample->total, window.rows) * sizeof *sample->partitions);

    /* Each takes two rows at least. */
    bool many = MIN(sample->total, window.rows / 2) > SINGLE_QUESTIONS_MAX;
    json_t *statuses = many ? ask_about_all(target) : NULL;
    size_t rows = 0;
    for (size_t i = sample->first; i < sample->total && rows < window.rows; i++) {
        const json_t *entry = json_array_get(order, i);
        add_partition(sample, target, statuses, text_of(entry, "name"));
        rows += rows_of(entry);
    }
    json_decref(statuses);
    json_decref(order);
}

void top_sample_take(struct top_sample *sample, const struct target *target,
                     struct top_window window, const struct top_sample *last)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *sample = (struct top_sample){.time_ms = now.tv_sec * 1000 + now.tv_nsec / NS_PER_MS};

    json_t *entries;
    if (target_partitions(target, &entries, &sample->problem) < 0)
        return;
    if (target_read(target, OVERVIEW_NAME, &sample->overview, &sample->problem) == 0) {
        add_partitions(sample, target, entries, window);
        add_rates(sample, last);
    }
    json_decref(entries);
}

void top_sample_free(struct top_sample *sample)
{
    json_decref(sample->overview);
    free(sample->partitions);
    *sample = (struct top_sample){0};
}

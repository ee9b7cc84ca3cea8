#include "fs/metrics.h"

#include <inttypes.h>
#include <string.h>

#include "fs/health.h"
#include "fs/view.h"

/* With 10,000 partitions there are over 100,000 samples, and the loop waits while they are written.
 * So those are put together by hand, which is several times faster than printf. No partition's
 * name needs escaping. */

static void put_text(struct buffer *text, const char *string)
{
    buffer_append(text, string, strlen(string));
}

static void put_number(struct buffer *text, uint64_t number, size_t digits_min)
{
    char digits[20];
    size_t count = 0;
    for (; number || count < digits_min; number /= 10)
        digits[sizeof digits - ++count] = (char)('0' + number % 10);
    buffer_append(text, digits + sizeof digits - count, count);
}

/* A name that ends in _total is a counter's. */
static void begin_family(struct buffer *text, const char *name, const char *help)
{
    const char *suffix = strrchr(name, '_');
    const char *type = suffix && strcmp(suffix, "_total") == 0 ? "counter" : "gauge";
    buffer_format(text, "# HELP isrfs_%s %s\n# TYPE isrfs_%s %s\n", name, help, name, type);
}

/* All of a sample up to its value. `replica` may be 0. */
static void begin_sample(struct buffer *text, const char *name, const char *partition,
                         node_id replica)
{
    put_text(text, "isrfs_");
    put_text(text, name);
    put_text(text, "{partition=\"");
    put_text(text, partition);
    if (replica) {
        put_text(text, "\",replica=\"");
        put_number(text, replica, 1);
    }
    put_text(text, "\"} ");
}

/* The node */

static void draw_node(struct buffer *text, const struct scene *scene, const struct outlook *outlook)
{
    struct node_figures figures = node_figures(scene->node);
    const struct {
        const char *name;
        uint64_t value;
        const char *help;
    } families[] = {
        {"node_id", outlook->self, "This node's id."},
        {"controller_id", outlook->controller, "The controller's id, or 0 without one."},
        {"healthy", health_assess(scene->metadata, outlook, NULL, NULL) == 0,
         "Whether isrfs health would succeed on this node."},
        {"disk_used_bytes", figures.disk_used_bytes, "In use on the disk that holds data.dir."},
        {"disk_free_bytes", figures.disk_free_bytes, "Available on that disk."},
        {"disk_reserve_bytes", figures.disk_reserve_bytes, "What appends leave free on it."},
        {"damaged_replicas", outlook->vitals[outlook->self].damaged_count,
         "This node's replicas with damage that is not mended yet."},
        {"stored_bytes_total", figures.stored_bytes, "Appended to this node's replicas."},
        {"queued_bytes", figures.queued_bytes, "Written on this mount and not acknowledged yet."},
        {"errors_total", figures.error_count, "Lines added to .cluster/errors."},
    };
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        begin_family(text, families[i].name, families[i].help);
        buffer_format(text, "isrfs_%s %" PRIu64 "\n", families[i].name, families[i].value);
    }
}

static void draw_members(struct buffer *text, nodeset members, const struct outlook *outlook)
{
    begin_family(text, "node_up", "Whether this node takes a member to be up.");
    NODESET_FOREACH(id, members)
        buffer_format(text, "isrfs_node_up{node=\"%u\"} %d\n", id, nodeset_has(outlook->up, id));

    const char *name = "certificate_expiry_timestamp_seconds";
    begin_family(text, name, "When a member's certificate expires.");
    NODESET_FOREACH(id, members) {
        int64_t expiry_s = outlook->certificate_expiry_s[id];
        if (expiry_s)
            buffer_format(text, "isrfs_%s{node=\"%u\"} %" PRId64 "\n", name, id, expiry_s);
    }
}

static void draw_commit_latency(struct buffer *text, const struct latency *latency)
{
    const char *name = "isrfs_commit_latency_seconds";
    buffer_format(text, "# HELP %s From a batch's first write on this mount to its commit.\n",
                  name);
    buffer_format(text, "# TYPE %s histogram\n", name);
    uint64_t count = 0;
    for (size_t i = 0; i < LATENCY_BUCKETS; i++) {
        count += latency->counts[i];
        buffer_format(text, "%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, latency_bounds_us[i] / 1e6,
                      count);
    }
    count += latency->counts[LATENCY_BUCKETS];
    buffer_format(text, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, count);
    buffer_format(text, "%s_sum %.9f\n", name, (double)latency->sum_ns / 1e9);
    buffer_format(text, "%s_count %" PRIu64 "\n", name, count);
}

/* Partitions */

enum figure {
    LEADER,
    LEADER_EPOCH,
    REPLICAS,
    IN_SYNC,
    MIN_IN_SYNC,
    ISR_SHRINKS,
    ISR_EXPANSIONS,
    ELECTIONS,
    UNCLEAN_ELECTIONS,

    /* Only where this node holds a replica. */
    LEO,
    HW,
    TRUNCATIONS,
    TRUNCATED_RECORDS,

    FIGURE_COUNT,
};

static const struct {
    const char *name;
    const char *help;
} figures[FIGURE_COUNT] = {
    [LEADER] = {"partition_leader_id", "The leader's id, or 0 without one."},
    [LEADER_EPOCH] = {"partition_leader_epoch", "Rises whenever leadership changes."},
    [REPLICAS] = {"partition_replicas", "How many replicas are assigned."},
    [IN_SYNC] = {"partition_in_sync_replicas", "How many are in the ISR."},
    [MIN_IN_SYNC] = {"partition_min_in_sync_replicas", "Below this many, HW stands still."},
    [ISR_SHRINKS] = {"partition_isr_shrinks_total", "Changes in which the ISR lost a member."},
    [ISR_EXPANSIONS] = {"partition_isr_expansions_total", "Changes in which it gained one."},
    [ELECTIONS] = {"partition_elections_total", "Leader epochs begun."},
    [UNCLEAN_ELECTIONS] = {"partition_unclean_elections_total",
                           "Those that may have begun without all committed records."},
    [LEO] = {"partition_leo", "The offset that this replica's next record will get."},
    [HW] = {"partition_hw", "The offset below which this replica knows records to be committed."},
    [TRUNCATIONS] = {"partition_truncations_total",
                     "Times that this replica cut records which its leader did not have."},
    [TRUNCATED_RECORDS] = {"partition_truncated_records_total", "The records that it cut."},
};

/* A family's samples must stand together, so each partition is looked at once and kept here. */
struct row {
    const char *name;
    bool replica;
    uint64_t values[FIGURE_COUNT];
    struct leader_status leader; /* Without replicas, unless this node leads. */
};

static bool fill_row(struct row *row, const struct node *node, const struct meta_partition *meta)
{
    const struct leadership *leadership = &meta->leadership;
    const struct partition_tally *tally = node_partition_tally(node, meta->id);
    struct partition_status status;
    if (!tally || node_status(node, meta->id, &status) < 0)
        return false;

    *row = (struct row){
        .name = meta->name,
        .replica = status.replica,
        .values =
            {
                [LEADER] = leadership->leader,
                [LEADER_EPOCH] = (uint64_t)MAX(leadership->leader_epoch, 0),
                [REPLICAS] = leadership->replica_count,
                [IN_SYNC] = nodeset_count(leadership->isr),
                [MIN_IN_SYNC] = metadata_min_isr(meta),
                [ISR_SHRINKS] = tally->isr_shrinks,
                [ISR_EXPANSIONS] = tally->isr_expansions,
                [ELECTIONS] = tally->elections,
                [UNCLEAN_ELECTIONS] = tally->unclean_elections,
                [LEO] = status.leo,
                [HW] = status.hw,
                [TRUNCATIONS] = tally->truncations,
                [TRUNCATED_RECORDS] = tally->truncated_records,
            },
    };
    if (leadership->leader == node_self(node) && status.leader.leader == leadership->leader)
        row->leader = status.leader;
    return true;
}

static void draw_figure(struct buffer *text, enum figure figure, const struct row *rows,
                        size_t count)
{
    begin_family(text, figures[figure].name, figures[figure].help);
    for (const struct row *row = rows; row < rows + count; row++) {
        if (figure >= LEO && !row->replica)
            continue;
        begin_sample(text, figures[figure].name, row->name, 0);
        put_number(text, row->values[figure], 1);
        put_text(text, "\n");
    }
}

/* A follower that has not fetched in this epoch has a lag in time, but none known in records. */
static void draw_lag(struct buffer *text, bool in_seconds, const struct row *rows, size_t count)
{
    const char *name = in_seconds ? "replica_lag_seconds" : "replica_lag_records";
    begin_family(text, name,
                 in_seconds ? "On the leader: the time since a follower was last caught up."
                            : "On the leader: the records that a follower lacks.");
    for (const struct row *row = rows; row < rows + count; row++) {
        const struct leader_status *leader = &row->leader;
        for (uint32_t i = 0; i < leader->replica_count; i++) {
            const struct replica_status *replica = &leader->replicas[i];
            if (replica->node == leader->leader || !(in_seconds || replica->known))
                continue;
            begin_sample(text, name, row->name, replica->node);
            if (in_seconds) {
                put_number(text, replica->lag_ms / 1000, 1);
                put_text(text, ".");
                put_number(text, replica->lag_ms % 1000, 3);
            } else {
                put_number(text, leader->leo - MIN(replica->leo, leader->leo), 1);
            }
            put_text(text, "\n");
        }
    }
}

static void draw_partitions(struct buffer *text, const struct scene *scene)
{
    const struct meta_partition *partitions = scene->metadata->partitions;
    struct row *rows = memory_zeroed(HASH_CNT(by_id, partitions) * sizeof *rows);
    size_t count = 0;
    for (const struct meta_partition *each = partitions; each; each = each->by_id.next)
        count += fill_row(&rows[count], scene->node, each);

    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        draw_figure(text, figure, rows, count);
    draw_lag(text, false, rows, count);
    draw_lag(text, true, rows, count);
    free(rows);
}

void metrics_draw(struct buffer *text, const struct scene *scene)
{
    struct outlook outlook;
    node_outlook(scene->node, &outlook);
    draw_node(text, scene, &outlook);
    draw_members(text, scene->metadata->members, &outlook);
    draw_commit_latency(text, &node_figures(scene->node).tally->commits);
    draw_partitions(text, scene);
}

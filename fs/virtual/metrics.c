#include "fs/virtual/metrics.h"

#include <inttypes.h>
#include <string.h>

#include "fs/virtual/health.h"
#include "fs/virtual/view.h"
#include "replication/base/clock.h"
#include "replication/client/cursors/lag.h"
#include "replication/metadata/client_table.h"

/* With 10,000 partitions there are over 100,000 samples. So those are rendered a few in each turn,
 * and by hand, which is several times faster than printf. No name of a partition or a cursor
 * needs escaping. */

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

static void render_node(struct buffer *text, const struct view_context *context,
                        const struct cluster_status *cluster)
{
    struct node_figures figures = client_figures(context->client);
    const struct {
        const char *name;
        uint64_t value;
        const char *help;
    } families[] = {
        {"node_id", cluster->own_number, "This node's id."},
        {"controller_id", metadata_number(context->metadata, cluster->controller),
         "The controller's id, or 0 without one."},
        {"healthy", health_assess(context->metadata, cluster, NULL, NULL) == 0,
         "Whether isrfs health would succeed on this node."},
        {"disk_used_bytes", figures.disk_used_bytes, "In use on the disk that holds data.dir."},
        {"disk_free_bytes", figures.disk_free_bytes, "Available on that disk."},
        {"disk_reserve_bytes", figures.disk_reserve_bytes, "What appends leave free on it."},
        {"disk_used_inodes", figures.disk_used_inodes, "In use on it; 0 if they have no limit."},
        {"disk_free_inodes", figures.disk_free_inodes, "Available on it; 0 if they have no limit."},
        {"disk_full", figures.disk_full, "Whether it has no room for appends, in bytes or inodes."},
        {"damaged_replicas", cluster->health[cluster->self].damaged_count,
         "This node's replicas with damage that is not mended yet."},
        {"stored_bytes_total", figures.stored_bytes, "Appended to this node's replicas."},
        {"queued_bytes", figures.queued_bytes, "Written on this mount and not acknowledged yet."},
        {"spool_bytes", figures.spool_bytes, "Waiting in this host's spool."},
        {"spool_limit_bytes", figures.spool_limit_bytes, "Its spool.bytes."},
        {"spool_age_seconds", cluster->health[cluster->self].spool_age_s,
         "How long the oldest line in the spool has waited."},
        {"scrub_period_seconds", figures.scrub.period_ms / 1000, "Its scrub.ms."},
        {"scrub_age_seconds", figures.scrub.age_ms / 1000, "Since its latest scrub began."},
        {"scrub_finished_timestamp_seconds", figures.scrub.finished_ms / 1000,
         "When a scrub last finished, or 0."},
        {"scrub_left_bytes", figures.scrub.left_bytes, "What the present scrub has yet to read."},
        {"scrub_read_bytes_total", figures.scrub.total_bytes, "What its scrubs have read."},
        {"scrub_mended_total", figures.scrub.mended_count, "Damaged places that they mended."},
        {"scrub_unmended_total", figures.scrub.unmended_count,
         "Those for which they found no good copy."},
        {"errors_total", figures.error_count, "Lines added to .cluster/errors."},
    };
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        begin_family(text, families[i].name, families[i].help);
        buffer_format(text, "isrfs_%s %" PRIu64 "\n", families[i].name, families[i].value);
    }
}

static void render_members(struct buffer *text, const struct metadata *metadata,
                           const struct cluster_status *cluster)
{
    nodeset members = metadata->members;
    begin_family(text, "node_up", "Whether this node takes a member to be up.");
    NODESET_FOREACH(id, members)
        buffer_format(text, "isrfs_node_up{node=\"%u\"} %d\n", metadata_number(metadata, id),
                      nodeset_has(cluster->up, id));

    begin_family(text, "node_witness", "Whether a member is a witness, which holds no replica.");
    NODESET_FOREACH(id, members)
        buffer_format(text, "isrfs_node_witness{node=\"%u\"} %d\n", metadata_number(metadata, id),
                      metadata->nodes[id]->witness);

    const char *name = "certificate_expiry_timestamp_seconds";
    begin_family(text, name, "When a member's certificate expires.");
    NODESET_FOREACH(id, members) {
        int64_t expiry_s = cluster->certificate_expiry_s[id];
        if (expiry_s)
            buffer_format(text, "isrfs_%s{node=\"%u\"} %" PRId64 "\n", name,
                          metadata_number(metadata, id), expiry_s);
    }
}

/* No client's name needs escaping. */
static void render_clients(struct buffer *text, const struct metadata *metadata,
                           const struct cluster_status *cluster)
{
    const char *name = "client_certificate_expiry_timestamp_seconds";
    begin_family(text, name, "When the first of a client's certificates in use expires.");
    for (const struct meta_client *each = metadata->clients; each; each = each->hh.next) {
        int64_t expiry_s = health_client_expiry_s(cluster, each);
        if (expiry_s)
            buffer_format(text, "isrfs_%s{client=\"%s\"} %" PRId64 "\n", name, each->name,
                          expiry_s);
    }

    begin_family(text, "client_mounts", "How many mounts a client has. Only nodes know.");
    for (const struct meta_client *each = metadata->clients; each; each = each->hh.next) {
        if (cluster->self && !each->removed)
            buffer_format(text, "isrfs_client_mounts{client=\"%s\"} %u\n", each->name,
                          each->session_count);
    }
}

static void render_commit_latency(struct buffer *text, const struct latency *latency)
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
    MIRROR_AGE, /* Only for a mirror. */
    QUOTA_BYTES,

    /* Only where this node holds a replica. */
    LEO,
    HW,
    TRUNCATIONS,
    TRUNCATED_RECORDS,
    FILE_BYTES,
    DISK_BYTES,

    /* Only where it leads, and for each follower. */
    LAG_RECORDS,
    LAG_SECONDS,

    /* Where it holds a replica, and for each cursor. */
    CURSOR_OFFSET,
    CURSOR_LAG,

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
    [MIRROR_AGE] = {"mirror_age_seconds", "Since the latest moment that a mirror has whole."},
    [QUOTA_BYTES] = {"partition_quota_bytes", "Its quota.bytes, or 0 without one."},
    [LEO] = {"partition_leo", "The offset that this replica's next record will get."},
    [HW] = {"partition_hw", "The offset below which this replica knows records to be committed."},
    [TRUNCATIONS] = {"partition_truncations_total",
                     "Times that this replica cut records which its leader did not have."},
    [TRUNCATED_RECORDS] = {"partition_truncated_records_total", "The records that it cut."},
    [FILE_BYTES] = {"partition_file_bytes", "The sizes of its files, which the quota counts."},
    [DISK_BYTES] = {"partition_disk_bytes", "Those, with their checksums and the journal."},
    [LAG_RECORDS] = {"replica_lag_records", "On the leader: the records that a follower lacks."},
    [LAG_SECONDS] = {"replica_lag_seconds",
                     "On the leader: the time since a follower was last caught up."},
    [CURSOR_OFFSET] = {"cursor_offset", "Where a cursor stands."},
    [CURSOR_LAG] = {"cursor_lag_records", "From there to the last committed record of its files."},
};

struct lag {
    node_id node;
    bool records_known; /* Not until it has fetched in this epoch. */
    uint64_t records, ms;
};

struct cursor_row {
    uint32_t name_position;
    uint64_t offset, lag;
};

/* A family's samples must stand together, so each partition is looked at once, as the first family
 * gets to it, and kept here for the others. */
struct row {
    uint32_t partition;
    bool found; /* If not, it has been removed since the file was opened. */
    bool replica;
    bool mirror;
    bool may_enter; /* Otherwise the reader is shown none of its cursors. */
    uint32_t name_position; /* In the table's `names`. */
    uint32_t first_lag, lag_count;
    uint32_t first_cursor, cursor_count;
    uint64_t values[LAG_RECORDS];
};

struct table {
    struct view_iterator iterator;
    struct buffer names;
    struct buffer lags; /* Each a struct lag. */
    struct buffer cursors; /* Each a struct cursor_row. */
    enum figure figure; /* With `next`, what is to be rendered next. */
    size_t count, next;
    struct row rows[];
};

static void add_lags(struct table *table, struct row *row, const struct leader_status *leader)
{
    for (uint32_t i = 0; i < leader->replica_count; i++) {
        const struct replica_status *replica = &leader->replicas[i];
        if (replica->node == leader->leader)
            continue;
        struct lag lag = {replica->node, replica->known,
                          leader->leo - MIN(replica->leo, leader->leo), replica->lag_ms};
        buffer_append(&table->lags, &lag, sizeof lag);
        row->lag_count++;
    }
}

static void add_cursors(struct table *table, struct row *row, const struct client *client,
                        const struct meta_partition *meta)
{
    row->first_cursor = (uint32_t)(table->cursors.size / sizeof(struct cursor_row));
    for (const struct meta_cursor *each = meta->cursors; each; each = each->by_name.next) {
        struct cursor_row cursor = {(uint32_t)table->names.size, each->offset,
                                    lag_of(client, each, row->values[HW])};
        buffer_append(&table->names, each->name, strlen(each->name) + 1);
        buffer_append(&table->cursors, &cursor, sizeof cursor);
        table->iterator.memory_bytes += sizeof cursor + strlen(each->name) + 1;
        row->cursor_count++;
    }
}

static void fill_row(struct table *table, struct row *row, const struct client *client)
{
    const struct meta_partition *meta = metadata_partition(client_metadata(client), row->partition);
    const struct partition_stats *stats = client_partition_stats(client, row->partition);
    struct partition_status status;
    if (!meta || !stats || client_status(client, meta->id, &status) < 0)
        return;

    const struct leadership *leadership = &meta->leadership;
    *row = (struct row){
        .partition = meta->id,
        .found = true,
        .may_enter = row->may_enter,
        .name_position = (uint32_t)table->names.size,
        .first_lag = (uint32_t)(table->lags.size / sizeof(struct lag)),
        .replica = status.replica,
        .mirror = import_is_mirror(meta->import.state),
        .values =
            {
                [LEADER] = leadership->leader,
                [LEADER_EPOCH] = (uint64_t)MAX(leadership->leader_epoch, 0),
                [REPLICAS] = leadership->replica_count,
                [IN_SYNC] = nodeset_count(leadership->isr),
                [MIN_IN_SYNC] = metadata_min_isr(meta),
                [ISR_SHRINKS] = stats->isr_shrinks,
                [ISR_EXPANSIONS] = stats->isr_expansions,
                [ELECTIONS] = stats->elections,
                [UNCLEAN_ELECTIONS] = stats->unclean_elections,
                [MIRROR_AGE] =
                    (uint64_t)MAX(client_time_ns(client) / NS_PER_MS - meta->import.time_ms, 0) /
                    1000,
                [QUOTA_BYTES] = meta->settings.value[SETTING_QUOTA_BYTES],
                [LEO] = status.leo,
                [HW] = status.hw,
                [TRUNCATIONS] = stats->truncations,
                [TRUNCATED_RECORDS] = stats->truncated_records,
                [FILE_BYTES] = status.file_bytes,
                [DISK_BYTES] = status.disk_bytes,
            },
    };
    buffer_append(&table->names, meta->name, strlen(meta->name) + 1);
    if (leadership->leader && leadership->leader == client_self(client) &&
        status.leader.leader == leadership->leader)
        add_lags(table, row, &status.leader);
    if (row->replica && row->may_enter)
        add_cursors(table, row, client, meta);
}

static void render_lag(struct buffer *text, enum figure figure, const char *partition,
                       const struct lag *lag)
{
    if (figure == LAG_RECORDS && !lag->records_known)
        return;
    begin_sample(text, figures[figure].name, partition, lag->node);
    if (figure == LAG_RECORDS) {
        put_number(text, lag->records, 1);
    } else {
        put_number(text, lag->ms / 1000, 1);
        put_text(text, ".");
        put_number(text, lag->ms % 1000, 3);
    }
    put_text(text, "\n");
}

static void render_cursor(struct buffer *text, const struct table *table, const char *partition,
                          const struct cursor_row *cursor)
{
    buffer_format(text, "isrfs_%s{partition=\"%s\",cursor=\"%s\"} %" PRIu64 "\n",
                  figures[table->figure].name, partition,
                  (const char *)table->names.data + cursor->name_position,
                  table->figure == CURSOR_OFFSET ? cursor->offset : cursor->lag);
}

static void render_row(struct buffer *text, const struct table *table, const struct row *row)
{
    enum figure figure = table->figure;
    const char *partition = (const char *)table->names.data + row->name_position;
    if (figure == MIRROR_AGE && !row->mirror)
        return;
    if (figure >= CURSOR_OFFSET) {
        const struct cursor_row *cursors = (const struct cursor_row *)table->cursors.data;
        for (uint32_t i = 0; i < row->cursor_count; i++)
            render_cursor(text, table, partition, &cursors[row->first_cursor + i]);
    } else if (figure >= LAG_RECORDS) {
        const struct lag *lags = (const struct lag *)table->lags.data;
        for (uint32_t i = 0; i < row->lag_count; i++)
            render_lag(text, figure, partition, &lags[row->first_lag + i]);
    } else if (figure < LEO || row->replica) {
        begin_sample(text, figures[figure].name, partition, 0);
        put_number(text, row->values[figure], 1);
        put_text(text, "\n");
    }
}

static bool render_next(struct view_iterator *iterator, struct buffer *text,
                        const struct client *client)
{
    struct table *table = CONTAINER_OF(iterator, struct table, iterator);
    if (table->next == 0)
        begin_family(text, figures[table->figure].name, figures[table->figure].help);
    if (table->next < table->count) {
        struct row *row = &table->rows[table->next++];
        if (table->figure == 0)
            fill_row(table, row, client);
        if (row->found)
            render_row(text, table, row);
    }
    if (table->next == table->count) {
        table->next = 0;
        table->figure++;
    }
    return table->figure < FIGURE_COUNT;
}

static void free_table(struct view_iterator *iterator)
{
    struct table *table = CONTAINER_OF(iterator, struct table, iterator);
    buffer_free(&table->names);
    buffer_free(&table->lags);
    buffer_free(&table->cursors);
    free(table);
}

static struct view_iterator *begin_table(const struct view_context *context)
{
    const struct meta_partition *partitions = context->metadata->partitions;
    size_t size = sizeof(struct table) + HASH_CNT(by_id, partitions) * sizeof(struct row);
    struct table *table = memory_zeroed(size);
    table->iterator = (struct view_iterator){render_next, free_table, size};
    for (const struct meta_partition *each = partitions; each; each = each->by_id.next)
        table->rows[table->count++] = (struct row){
            .partition = each->id,
            .may_enter = viewer_may_enter(context->viewer, each),
        };
    return &table->iterator;
}

struct view_iterator *metrics_begin(struct buffer *text, const struct view_context *context)
{
    struct cluster_status cluster;
    client_cluster_status(context->client, &cluster);
    render_node(text, context, &cluster);
    render_members(text, context->metadata, &cluster);
    render_clients(text, context->metadata, &cluster);
    render_commit_latency(text, &client_figures(context->client).stats->commits);
    return begin_table(context);
}

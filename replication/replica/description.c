#include "replication/replica/description.h"

#include <stdio.h>

#include "replication/base/checksum.h"
#include "replication/metadata/client_table.h"
#include "replication/metadata/cursor_files.h"
#include "replication/metadata/manifest.h"
#include "replication/partition/fetch_local.h"
#include "replication/partition/leader.h"
#include "replication/replica/replica.h"

enum {
    PART_BYTES = MIB,

    /* Whoever asks for the parts of a manifest keeps others waiting for so long after each. */
    ABANDONED_MS = 3000,

    WALK_BATCHES_MAX = 16384, /* For all the removals of a manifest. */
};

static void describe_head(struct manifest_head *head, struct partition *partition,
                          const struct meta_partition *meta)
{
    *head = (struct manifest_head){
        .source.partition = meta->id,
        .index = partition->host->metadata->index,
        .leader_epoch = meta->leadership.leader_epoch,
        .end = partition_point(partition, log_state(partition->log)->hw),
        .time_ms = MAX(partition_wall_ms(partition), 0),
        .expired_offset = meta->expired_offset,
        .attributes = meta->attributes,
        .settings.given = ((1U << SETTING_COUNT) - 1) & ~SETTINGS_OF_REPLICAS,
        .import = meta->import,
    };
    snprintf(head->source.name, sizeof head->source.name, "%s", meta->name);
    memcpy(head->settings.value, meta->settings.value, sizeof head->settings.value);
}

static void describe_file(struct manifest *manifest, const struct partition *partition,
                          const struct meta_file *meta)
{
    struct manifest_file file = {
        .id = meta->id,
        .source_id = meta->source_id,
        .source_chain = meta->source_chain,
        .chain = meta->chain,
        .predecessor = meta->predecessor ? meta->predecessor->id : 0,
        .successor = meta->successor ? meta->successor->id : 0,
        .former_names = meta->former_names,
        .attributes = meta->attributes,
        .client = meta->client,
        .size = log_file_state(partition->log, meta->id).size,
        .mtime_size = meta->mtime_size,
        .start_offset = meta->start_offset,
        .rotated = meta->rotated,
        .cut = meta->rotated && meta->rotation.epoch < partition->leadership.unclean_epoch,
        .rotation = meta->rotation,
    };
    snprintf(file.name, sizeof file.name, "%s", meta->name);
    buffer_append(&manifest->files, &file, sizeof file);
}

/* Epochs mean nothing at the target, so a cursor whose records were taken back goes back here. */
static uint64_t offset_in_log(struct partition *partition, const struct meta_cursor *cursor)
{
    struct local_fetch seek = {
        .fetch = {.kind = FETCH_OFFSET, .from = {cursor->epoch, cursor->offset}}};
    struct fetch_result result = {0};
    fetch_local(partition, &seek, &result);
    return result.next.end;
}

/* A copy cannot tell one removed file's records from another's, and would report a loss for any.
 * True unless a short walk shows that this file had none in that range. */
static bool may_have_records(struct log *log, uint64_t file, struct manifest_removal range,
                             uint64_t *walk_room)
{
    for (struct log_walk walk = {.offset = range.from}; walk.offset < range.until; --*walk_room) {
        struct batch batch;
        struct damage damage;
        if (*walk_room == 0 || log_walk_next(log, &walk, false, &batch, &damage) < 0 ||
            batch.file == file || batch.flags & BATCH_MERGED)
            return true;
    }
    return false;
}

static void describe_cursor(struct manifest *manifest, struct partition *partition,
                            const struct meta_cursor *meta, uint64_t *walk_room)
{
    const struct metadata *metadata = partition->host->metadata;
    uint64_t hw = manifest->head.end.end;
    struct manifest_cursor cursor = {
        .owner = meta->owner,
        .client = meta->client,
        .offset = offset_in_log(partition, meta),
        .shaken = meta->shaken,
        .overflowed = meta->overflowed,
        .import_sum = meta->import_sum,
    };
    snprintf(cursor.name, sizeof cursor.name, "%s", meta->name);
    snprintf(cursor.file_name, sizeof cursor.file_name, "%s",
             cursor_table_file_name(metadata, meta));
    BUFFER_FOREACH(struct cursor_source, each, &meta->sources) {
        const struct meta_file *oldest = cursor_source_oldest(metadata, each);
        struct manifest_source source = {oldest->id, MIN(each->consumed, hw), each->alone,
                                         oldest->id != each->first && !oldest->predecessor};
        buffer_append(&cursor.sources, &source, sizeof source);
    }
    BUFFER_FOREACH(struct cursor_removal, each, &meta->removals) {
        struct manifest_removal removal = {each->from, each->pending ? hw : MIN(each->until, hw)};
        struct manifest_removal ahead = {MAX(removal.from, cursor.offset), removal.until};
        if (each->merged || may_have_records(partition->log, each->file, ahead, walk_room))
            buffer_append(&cursor.removals, &removal, sizeof removal);
    }
    buffer_append(&manifest->cursors, &cursor, sizeof cursor);
}

static void describe(struct partition *partition, bool for_client, struct buffer *output)
{
    const struct metadata *metadata = partition->host->metadata;
    const struct meta_partition *meta = metadata_partition(metadata, partition->id);
    struct manifest manifest = {0};
    describe_head(&manifest.head, partition, meta);
    if (for_client)
        manifest.head.import = import_seen(meta);
    for (const struct meta_file *file = meta->rotated; file; file = file->newer)
        describe_file(&manifest, partition, file);
    for (const struct meta_file *file = meta->files; file; file = file->by_name.next) {
        if (!file->rotated)
            describe_file(&manifest, partition, file);
    }
    uint64_t walk_room = WALK_BATCHES_MAX;
    for (const struct meta_cursor *cursor = meta->cursors; cursor; cursor = cursor->by_name.next)
        describe_cursor(&manifest, partition, cursor, &walk_room);
    for (const struct meta_client *each = metadata->clients; each; each = each->hh.next) {
        struct manifest_client client = {.id = each->id, .removed = each->removed};
        memcpy(client.name, each->name, sizeof client.name);
        buffer_append(&manifest.clients, &client, sizeof client);
    }
    manifest_encode_rest(&manifest, output);
    manifest_free(&manifest);
}

/* So that no client can keep the others' backups and mirrors from a long manifest. */
static bool take_turn(struct description *kept, client_id asker, uint64_t now_ms)
{
    if (now_ms < kept->next_until_ms && kept->next != asker)
        return false;
    bool busy = kept->manifest.size && now_ms < kept->asked_ms + ABANDONED_MS;
    kept->next = asker;
    kept->next_until_ms = busy && asker != kept->holder ? now_ms + ABANDONED_MS : 0;
    return !busy;
}

/* Leaves the manifest that the request asks for in the replica. */
static enum error_code prepare(struct replica *replica, const struct message *message)
{
    const struct request_message *request = &message->request;
    struct description *kept = &replica->description;
    struct partition *partition = replica->partition;
    if (request->position)
        return request->position < kept->manifest.size && request->file == kept->checksum &&
                       message->client == kept->holder
                   ? ERROR_NONE
                   : ERROR_LACKING;
    if (!partition->leader || !leader_fresh(partition->leader) ||
        pause_catching_up(replica->runtime) ||
        !take_turn(kept, message->client, partition_now(partition)))
        return ERROR_RETRY;

    kept->manifest.size = kept->sent_bytes = 0;
    kept->holder = message->client;
    describe(partition, message->client, &kept->manifest);
    kept->checksum = checksum(0, kept->manifest.data, kept->manifest.size);
    return ERROR_NONE;
}

void description_on_request(struct replica *replica, node_id from, const struct message *message)
{
    const struct request_message *request = &message->request;
    struct description *kept = &replica->description;
    enum error_code error = prepare(replica, message);
    if (error) {
        partition_refuse(replica->partition->host, from, message, error);
        return;
    }

    size_t left = kept->manifest.size - request->position;
    struct message reply = {
        .type = MESSAGE_REPLY,
        .reply = {.id = request->id, .offset = kept->checksum, .size = kept->manifest.size},
        .payload = {kept->manifest.data + request->position, MIN(left, PART_BYTES)},
    };
    partition_send(replica->partition, from, &reply);
    if (request->position == kept->sent_bytes) {
        kept->sent_bytes += reply.payload.size;
        kept->asked_ms = partition_now(replica->partition);
    }
    if (left <= PART_BYTES)
        buffer_free(&kept->manifest);
}

#include "replication/client/saved_writes.h"

#include <inttypes.h>
#include <utlist.h>

#include "replication/client/appender_failure.h"
#include "replication/client/appender_ledger.h"
#include "replication/client/appender_queue.h"
#include "replication/client/client.h"
#include "replication/client/client_partition.h"
#include "replication/client/locks/saved_locks.h"
#include "replication/client/lost_found.h"
#include "replication/client/producer_ledger.h"
#include "replication/client/saved_handles.h"

#define DAMAGE_REASON "the mount's saved state was damaged"

/* Each holds a reference to its appender. */
struct restored_appender {
    struct appender *appender;
    struct saved_appender saved;
    uint64_t serial, handle_id;
    bool claimed;
    UT_hash_handle by_serial, by_handle;
};

static void code_id(struct codec *codec, void *id)
{
    codec_u64(codec, id);
}

producer_id saved_writes_mount_id(const struct ledger *ledger, producer_id new_id)
{
    const struct ledger_value *value = ledger_find(ledger, SAVED_MOUNT, 0);
    if (!value || ledger_damaged_bytes(ledger))
        return new_id;
    producer_id id;
    struct codec codec = codec_decoder(value->bytes);
    code_id(&codec, &id);
    return id ? id : new_id;
}

static bool holds_lines(uint32_t kind)
{
    return kind == SAVED_APPENDER || kind == SAVED_KEPT_LINE || kind == SAVED_HELD_WRITE ||
           kind == SAVED_BATCH || kind == SAVED_BATCH_BYTES || kind == SAVED_LOSS;
}

void saved_writes_end_mount(struct ledger *ledger)
{
    for (uint32_t kind = 1; kind <= LEDGER_KIND_MAX; kind++) {
        const struct ledger_value *value;
        DL_FOREACH(holds_lines(kind) ? NULL : ledger_loaded(ledger, kind), value)
            ledger_remove(ledger, kind, value->key);
    }
    ledger_commit(ledger);
}

static bool mount_ended(const struct ledger *ledger)
{
    return !ledger_find(ledger, SAVED_MOUNT, 0) && !ledger_damaged_bytes(ledger);
}

static struct slice find_bytes(const struct ledger *ledger, uint32_t kind, uint64_t key)
{
    const struct ledger_value *value = ledger_find(ledger, kind, key);
    return value ? value->bytes : (struct slice){0};
}

static void load_producer(struct client *client, const struct ledger_value *value)
{
    struct client_partition *partition = client_partition_find(client, (uint32_t)value->key);
    if (partition && producer_ledger_decode(value->bytes, &partition->producer))
        producer_ledger_note(&partition->producer);
}

static void load_partial_line(struct appender *appender, const struct ledger *ledger)
{
    struct partial_line *line = &appender->partial_line;
    struct slice held = find_bytes(ledger, SAVED_HELD_WRITE, appender->serial);
    partial_line_keep(line, find_bytes(ledger, SAVED_KEPT_LINE, appender->serial));
    if (held.size > 0)
        partial_line_hold(line, held);
    if (ledger_damaged_bytes(ledger))
        partial_line_drop(line, DAMAGE_REASON);
}

static struct restored_appender *load_appender(struct client *client,
                                               const struct ledger_value *value)
{
    struct appender fields = {0};
    struct saved_appender saved = {0};
    struct client_partition *partition = appender_ledger_decode(value->bytes, &fields, &saved)
                                             ? client_partition_find(client, saved.partition)
                                             : NULL;
    if (!partition)
        return NULL;

    struct appender *appender = appender_open(&partition->producer, fields.chain, value->key);
    appender_ledger_decode(value->bytes, appender, &saved);
    appender_ledger_note(appender);
    load_partial_line(appender, client->options.ledger);
    local_partition_hold(partition->local);

    struct restored_appender *restored = memory_zeroed(sizeof *restored);
    restored->appender = appender;
    restored->saved = saved;
    restored->serial = appender->serial;
    restored->handle_id = appender->handle_id;
    return restored;
}

/* Returns -EBADMSG if the batch cannot be trusted, and -ENOENT if its appender is not restored. */
static int load_batch(struct restored_appender *appenders, const struct ledger *ledger,
                      const struct ledger_value *value)
{
    const struct ledger_value *state = ledger_find(ledger, SAVED_BATCH, value->key);
    struct producer_batch saved = {0};
    size_t size;
    if (!state || !producer_ledger_decode_batch(state->bytes, &saved, &size) ||
        value->bytes.size < MAX(size, 1) || value->bytes.size > BATCH_BYTES_MAX ||
        (saved.sequence ? value->bytes.size != size : ledger_damaged_bytes(ledger) > 0))
        return -EBADMSG;
    struct restored_appender *restored;
    HASH_FIND(by_serial, appenders, &saved.appender_serial, sizeof saved.appender_serial, restored);
    if (!restored)
        return -ENOENT;

    struct appender *appender = restored->appender;
    struct producer_batch *batch = memory_copy(&saved, sizeof saved);
    batch->appender = appender;
    batch->chain = appender->chain;
    batch->serial = value->key;
    batch->sequence = 0;
    batch->accepted = batch->timed_out = false;
    DL_APPEND2(appender->batches, batch, earlier, later);
    producer_enqueue(appender->producer, batch);
    producer_fill(appender->producer, batch, value->bytes);
    appender->queued_bytes += value->bytes.size;
    appender->last_ticket = MAX(appender->last_ticket, batch->ticket);

    batch->sequence = saved.sequence;
    batch->unanswered_sends = saved.sequence > 0;
    if (saved.accepted)
        producer_accept(appender->producer, batch);
    else if (saved.timed_out)
        producer_time_out(appender->producer, batch);
    return 0;
}

static void save_unloaded(struct client *client, struct slice bytes, const char *reason)
{
    struct unsent unsent = {
        .whole_lines = true, .reason = reason, .bytes = bytes, .doubtful_size = bytes.size};
    lost_found_save(client->lost_found, 0, NULL, &unsent, NULL);
}

static void report_damage(struct client *client)
{
    struct problem problem;
    problem_set(&problem, -EBADMSG, "%" PRIu64 " bytes of the mount's saved state were damaged",
                ledger_damaged_bytes(client->options.ledger));
    problem_remedy(&problem, "see which of the latest lines are in the files, and test the memory");
    errors_add(client->runtime, 0, NULL, &problem);
}

/* What is restored saves itself anew, so nothing stays that has no owner any more. */
static void remove_values(struct producer_shared *shared)
{
    static const uint32_t kinds[] = {SAVED_PRODUCER,   SAVED_APPENDER, SAVED_KEPT_LINE,
                                     SAVED_HELD_WRITE, SAVED_BATCH,    SAVED_BATCH_BYTES,
                                     SAVED_LOSS};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const struct ledger_value *value;
        DL_FOREACH(ledger_loaded(shared->ledger, kinds[i]), value) {
            ledger_remove(shared->ledger, kinds[i], value->key);
            shared->last_serial = MAX(shared->last_serial, value->key);
        }
    }
}

static void release(struct restored_appender *restored)
{
    struct appender *appender = restored->appender;
    struct local_partition *local = local_partition_of(appender->producer->partition);
    if (restored->claimed) {
        appender_unreference(appender);
    } else {
        if (restored->handle_id)
            partial_line_abandon(&appender->partial_line, "the mount ended");
        appender_close(appender);
    }
    local_partition_release(local);
    free(restored);
}

static void await_handle(struct client *client, struct restored_appender *restored)
{
    struct appender *appender = restored->appender;
    struct restored_appender *twin;
    HASH_FIND(by_handle, client->saved_writes.appenders, &restored->handle_id,
              sizeof restored->handle_id, twin);
    bool ended = mount_ended(client->options.ledger);
    if (ended && appender->batches) {
        struct problem problem;
        problem_set(&problem, -ENOTCONN, "the mount ended while it had no node");
        problem_remedy(&problem, "see lost+found for the lines that it had not delivered");
        appender_fail(appender, &problem);
    }
    if (!restored->handle_id || twin || ended) {
        release(restored);
        return;
    }
    if (ledger_damaged_bytes(client->options.ledger))
        appender->last_write.rc = -EIO;
    else if (restored->saved.write_waits)
        appender_resume_write(appender, restored->saved.ticket, restored->saved.outline);
    HASH_ADD(by_handle, client->saved_writes.appenders, handle_id, sizeof restored->handle_id,
             restored);
}

void saved_writes_load(struct client *client)
{
    struct ledger *ledger = client->options.ledger;
    const struct ledger_value *value;
    remove_values(&client->producer_shared);
    ledger_encode(ledger, SAVED_MOUNT, 0, code_id, &client->producer_shared.id);
    if (ledger_damaged_bytes(ledger))
        report_damage(client);
    DL_FOREACH(ledger_loaded(ledger, SAVED_LOSS), value)
        lost_found_resume(client->lost_found, value->bytes);
    DL_FOREACH(ledger_loaded(ledger, SAVED_PRODUCER), value)
        load_producer(client, value);

    struct restored_appender *appenders = NULL;
    struct restored_appender *restored;
    DL_FOREACH(ledger_loaded(ledger, SAVED_APPENDER), value) {
        if ((restored = load_appender(client, value)))
            HASH_ADD(by_serial, appenders, serial, sizeof restored->serial, restored);
    }
    DL_FOREACH(ledger_loaded(ledger, SAVED_BATCH_BYTES), value) {
        int rc = load_batch(appenders, ledger, value);
        if (rc < 0 && ledger_damaged_bytes(ledger))
            save_unloaded(client, value->bytes, DAMAGE_REASON);
        else if (rc == -ENOENT)
            save_unloaded(client, value->bytes, FILE_GONE_REASON);
    }

    restored = appenders;
    HASH_CLEAR(by_serial, appenders);
    for (struct restored_appender *next; restored; restored = next) {
        next = restored->by_serial.next;
        await_handle(client, restored);
    }
    client->saved_writes.loaded = true;
    if (client->saved_writes.resumed)
        client_resumed(client);
    ledger_commit(ledger);
}

struct appender *saved_writes_claim(struct client *client, uint64_t handle_id)
{
    struct restored_appender *restored;
    HASH_FIND(by_handle, client->saved_writes.appenders, &handle_id, sizeof handle_id, restored);
    if (!restored || restored->claimed)
        return NULL;
    restored->claimed = true;
    restored->appender->references++;
    return restored->appender;
}

void saved_writes_finish(struct client *client)
{
    struct restored_appender *restored = client->saved_writes.appenders;
    HASH_CLEAR(by_handle, client->saved_writes.appenders);
    for (struct restored_appender *next; restored; restored = next) {
        next = restored->by_handle.next;

        /* A write that was not made again has lost its caller. */
        call_interrupt(&restored->appender->last_write.stand_in);
        release(restored);
    }
}

void client_resumed(struct client *client)
{
    client->saved_writes.resumed = true;
    saved_commands_resumed(&client->runtime->proposals.saved);
    saved_locks_resumed(client);
    if (!client->saved_writes.loaded)
        return;
    saved_writes_finish(client);
    saved_handles_finish(client);
    ledger_free_loaded(client->options.ledger);
}

#include "replication/client/saved_handles.h"

#include "replication/client/client.h"
#include "replication/client/client_partition.h"
#include "replication/client/ledger_kinds.h"
#include "replication/log/state.h"

struct pin {
    uint32_t partition;
    uint64_t size;
};

static void code_pin(struct codec *codec, void *object)
{
    struct pin *pin = object;
    codec_u32(codec, &pin->partition);
    codec_u64(codec, &pin->size);
}

static struct pin decode_pin(const struct ledger_value *value)
{
    struct pin pin = {0};
    struct codec codec = codec_decoder(value->bytes);
    code_pin(&codec, &pin);
    return pin;
}

static uint64_t stored_size(const struct client_partition *partition, uint64_t file)
{
    return partition->protocol->log ? log_file_state(partition->protocol->log, file).size : 0;
}

bool saved_handles_keep(const struct client_partition *partition, uint64_t file)
{
    const struct client *client = partition->client;
    struct ledger *ledger = client->options.ledger;
    if (handles_pin(partition, file)) {
        struct pin pin = {partition->protocol->id, stored_size(partition, file)};
        ledger_encode(ledger, SAVED_PIN, file, code_pin, &pin);
        return true;
    }
    if (!client->saved_writes.resumed && ledger_find(ledger, SAVED_PIN, file))
        return true;
    ledger_remove(ledger, SAVED_PIN, file);
    return false;
}

void saved_handles_finish(struct client *client)
{
    struct ledger *ledger = client->options.ledger;
    for (const struct ledger_value *value = ledger_loaded(ledger, SAVED_PIN); value;
         value = value->next) {
        struct client_partition *partition =
            client_partition_find(client, decode_pin(value).partition);
        if (partition && handles_pin(partition, value->key))
            continue;
        ledger_remove(ledger, SAVED_PIN, value->key);
        if (partition && !metadata_file(client->runtime->metadata, value->key))
            client->replica_operations->remove_file(partition->local->replica, value->key);
    }
}

/* Otherwise a reader would take what is left of the file for all of it. */
static bool is_whole(const struct client_partition *partition, uint64_t file)
{
    const struct ledger_value *pin =
        ledger_find(partition->client->options.ledger, SAVED_PIN, file);
    return metadata_file(partition->runtime->metadata, file) ||
           (pin && stored_size(partition, file) >= decode_pin(pin).size);
}

void handle_code(struct client *client, struct codec *codec, struct handle **handle)
{
    struct handle saved = *handle ? **handle : (struct handle){0};
    uint32_t id = *handle ? saved.partition->protocol->id : 0;
    int32_t unclean_epoch = *handle ? saved.partition->protocol->leadership.unclean_epoch : 0;
    codec_u32(codec, &id);
    codec_i32(codec, &unclean_epoch);
    codec_u64(codec, &saved.opened_file);
    codec_u64(codec, &saved.chain);
    codec_u64(codec, &saved.read_end);
    codec_bool(codec, &saved.stale);

    struct client_partition *partition =
        codec_decoding(codec) && codec_complete(codec) ? client_partition_find(client, id) : NULL;
    if (!partition)
        return;
    bool taken_back = partition->protocol->leadership.unclean_epoch != unclean_epoch;
    *handle = handle_new(partition, saved.opened_file, saved.chain);
    (*handle)->read_end = saved.read_end;
    (*handle)->stale =
        saved.stale || (saved.read_end && taken_back) || !is_whole(partition, saved.opened_file);
}

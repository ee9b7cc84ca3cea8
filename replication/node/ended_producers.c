#include "replication/node/ended_producers.h"

#include "replication/client/client_partition.h"
#include "replication/client/state.h"

static void code_entry(struct codec *codec, uint32_t *partition, producer_id *id)
{
    codec_u32(codec, partition);
    codec_u64(codec, id);
}

static void add_entry(void *context, uint32_t partition, producer_id id)
{
    struct buffer *list = context;
    struct codec codec = codec_encoder(list);
    if (list->size + sizeof partition + sizeof id <= ENDED_PRODUCERS_BYTES_MAX)
        code_entry(&codec, &partition, &id);
}

void ended_producers_list(struct client *client, struct buffer *list)
{
    for (struct client_partition *partition = client_partition_first(client); partition;
         partition = client_partition_next(partition)) {
        assert(!partition->producer.queue);
        if (partition->producer.delivered_ms)
            add_entry(list, partition->protocol->id, client_mount_id(client));
    }
    spools_each_ended_producer(client, add_entry, list);
}

/* Until a node has registered, its logs may be ahead of the commands that it applies. They may then
 * hold later batches under the same id, from a mount that was killed as it ended and was resumed.
 */
void ended_producers_forget(struct runtime *runtime, const struct command *command)
{
    struct codec codec = codec_decoder(command->producers);
    while (runtime->host.registered && codec.input.size > 0 && !codec.failed) {
        uint32_t partition;
        producer_id id;
        code_entry(&codec, &partition, &id);
        const struct local_partition *local = local_partition_find(runtime, partition);
        if (!codec.failed && local && local->partition.log)
            log_forget_producer(local->partition.log, command->client,
                                producer_id_of_client(command->client, id));
    }
}

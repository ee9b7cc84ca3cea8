/* Growth, for a node without a replica. It asks the leader about the log beyond an offset, and is
 * answered once, when there is something, with as much as one message holds. It is asked again of
 * a new leader, and over a new link.
 *
 * A question may stand for days, one for each partition. So it is not one of rpc.h, whose
 * timers are looked at in every turn. */
#include "replication/base/codec.h"
#include "replication/client/client_partition.h"

void append_watch_ask(struct client_partition *partition)
{
    struct append_watch *append_watch = &partition->append_watch;
    const struct leadership *leadership = &partition->protocol->leadership;
    bool stands = append_watch->asked && append_watch->asked == leadership->leader &&
                  append_watch->asked_epoch == leadership->leader_epoch;
    if (stands)
        return;
    bool linked = nodeset_has(partition->runtime->host.linked, leadership->leader);
    if (append_watch->asked || !linked)
        append_watch->place_late |= append_watch->walk.place.offset == APPEND_WATCH_FROM_NOW;
    if (!linked)
        return;

    append_watch->asked = leadership->leader;
    append_watch->asked_epoch = leadership->leader_epoch;
    struct message question = {
        .type = MESSAGE_WATCH,
        .request = {.position = append_watch->walk.place.offset},
    };
    partition_send(partition->protocol, leadership->leader, &question);
}

void append_watch_on_link(struct client_partition *partition, node_id peer)
{
    if (partition->append_watch.asked == peer)
        partition->append_watch.asked_epoch = NO_EPOCH;
    if (partition->append_watch.tracked && partition->protocol->leadership.leader == peer)
        local_partition_wake(partition->local);
}

static void add_every_file(struct client_partition *partition)
{
    const struct meta_partition *meta =
        metadata_partition(partition->runtime->metadata, partition->protocol->id);
    for (const struct meta_file *file = meta->files; file; file = file->by_name.next)
        grown_files_add(&partition->append_watch.files, file->id);
}

void append_watch_on_reply(struct client_partition *partition, node_id from,
                           const struct message *answer)
{
    struct append_watch *append_watch = &partition->append_watch;
    if (from != append_watch->asked)
        return;

    struct codec codec = codec_decoder(answer->payload);
    while (codec.input.size >= sizeof(uint64_t)) {
        uint64_t file;
        codec_u64(&codec, &file);
        if (metadata_file(partition->runtime->metadata, file))
            grown_files_add(&append_watch->files, file);
    }

    if (append_watch->place_late)
        add_every_file(partition);
    append_watch->place_late = false;

    /* The queue paces the next question, unless this one only found the place. */
    if (append_watch->walk.place.offset == APPEND_WATCH_FROM_NOW)
        local_partition_wake(partition->local);
    else
        append_watch_enqueue(partition);
    append_watch->asked = 0;
    append_watch->walk.place.offset = answer->reply.offset;
}

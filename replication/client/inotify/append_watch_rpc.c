/* Watching for appends on a node without a replica. It sends the leader a MESSAGE_WATCH with an
 * offset. The leader answers once, when files have grown beyond that, with as many as one message
 * holds. The WATCH is sent again to a new leader, and over a new link.
 *
 * A WATCH may wait for days, and no caller waits for it. So it is not a struct rpc, which has a
 * deadline and is sent again when no answer comes. */
#include "replication/base/codec.h"
#include "replication/client/client_partition.h"
#include "replication/client/inotify/saved_events.h"

void append_watch_ask(struct client_partition *partition)
{
    struct append_watch *watch = &partition->append_watch;
    const struct leadership *leadership = &partition->protocol->leadership;
    bool held = watch->asked && watch->asked == leadership->leader &&
                watch->asked_epoch == leadership->leader_epoch;
    if (held)
        return;
    bool linked = nodeset_has(partition->runtime->host.linked, leadership->leader);
    if (watch->asked || !linked)
        watch->start_missed |= watch->walk.place.offset == APPEND_WATCH_FROM_NOW;
    if (!linked)
        return;

    watch->asked = leadership->leader;
    watch->asked_epoch = leadership->leader_epoch;
    struct message message = {
        .type = MESSAGE_WATCH,
        .request = {.position = watch->walk.place.offset},
    };
    partition_send(partition->protocol, leadership->leader, &message);
}

void append_watch_on_link(struct client_partition *partition, node_id peer)
{
    if (partition->append_watch.asked == peer)
        partition->append_watch.asked_epoch = NO_EPOCH;
    if (partition->append_watch.tracked && partition->protocol->leadership.leader == peer)
        local_partition_wake(partition->local);
}

void append_watch_on_reply(struct client_partition *partition, node_id from,
                           const struct message *message)
{
    struct append_watch *watch = &partition->append_watch;
    if (from != watch->asked)
        return;

    struct codec codec = codec_decoder(message->payload);
    while (codec.input.size >= sizeof(uint64_t)) {
        uint64_t file;
        codec_u64(&codec, &file);
        if (metadata_file(partition->runtime->metadata, file))
            grown_files_add(&watch->files, file);
    }

    if (watch->start_missed)
        append_watch_add_every_file(partition);
    watch->start_missed = false;

    /* The queue paces the next WATCH, unless this one only found the offset to start from. */
    if (watch->walk.place.offset == APPEND_WATCH_FROM_NOW)
        local_partition_wake(partition->local);
    else
        append_watch_enqueue(partition);
    watch->asked = 0;
    watch->walk.place.offset = message->reply.offset;
    saved_events_note_watch(partition);
}

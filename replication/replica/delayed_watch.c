#include "replication/replica/delayed_watch.h"

#include <utlist.h>

#include "replication/base/codec.h"
#include "replication/partition/append_walk.h"
#include "replication/replica/replica.h"

struct delayed_watch {
    struct delayed_watch *next;
    node_id requester;
    struct append_walk walk;
};

void delayed_watches_on_request(struct replica *replica, node_id from,
                                const struct message *message)
{
    struct delayed_watch *watch;
    LL_SEARCH_SCALAR(replica->delayed_watches, watch, requester, from);
    if (!watch) {
        watch = memory_zeroed(sizeof *watch);
        watch->requester = from;
        LL_PREPEND(replica->delayed_watches, watch);
        replica->partition->host->count_waiting(replica->partition->host, from, sizeof *watch);
    }
    watch->walk = (struct append_walk){.place.offset = message->request.position};
    local_partition_wake(replica->local);
}

static void drop(struct replica *replica, struct delayed_watch **link)
{
    struct delayed_watch *watch = *link;
    struct partition_host *host = replica->partition->host;
    host->count_waiting(host, watch->requester, -(ssize_t)sizeof *watch);
    *link = watch->next;
    free(watch);
}

/* Returns false if there is nothing to report yet. A watch from beyond HW is answered with HW. */
static bool try_complete(struct replica *replica, struct delayed_watch *watch)
{
    uint64_t asked_from = watch->walk.place.offset;
    struct grown_file *files = NULL;
    append_walk_advance(replica->partition, &watch->walk, watch->requester, &files);
    uint64_t reached = MIN(watch->walk.place.offset, log_state(replica->partition->log)->hw);
    if (reached == asked_from)
        return false;

    struct buffer ids = {0};
    struct codec codec = codec_encoder(&ids);
    while (files) {
        codec_u64(&codec, &files->id);
        grown_files_drop(&files, files);
    }
    struct message message = {
        .type = MESSAGE_WATCH_REPLY,
        .reply = {.offset = reached},
        .payload = buffer_slice(&ids),
    };
    partition_send(replica->partition, watch->requester, &message);
    buffer_free(&ids);
    return true;
}

void delayed_watches_step(struct replica *replica)
{
    if (!replica->partition->leader)
        return;
    for (struct delayed_watch **link = &replica->delayed_watches; *link;) {
        if (try_complete(replica, *link))
            drop(replica, link);
        else
            link = &(*link)->next;
    }
}

void delayed_watches_forget(struct replica *replica, node_id peer)
{
    for (struct delayed_watch **link = &replica->delayed_watches; *link;) {
        if (peer == EVERY_PEER || peer == (*link)->requester)
            drop(replica, link);
        else
            link = &(*link)->next;
    }
}

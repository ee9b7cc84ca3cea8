#include "replication/node/metadata_replay.h"

#include "replication/metadata/apply.h"
#include "replication/metadata/membership.h"
#include "replication/metadata/snapshot.h"

int metadata_replay_event(struct metadata **metadata, const struct quorum_event *event)
{
    int rc = 0;
    if (event->kind == QUORUM_RESTORE) {
        struct metadata *restored;
        rc = snapshot_decode(event->bytes, &restored);
        if (rc == 0) {
            metadata_free(*metadata);
            *metadata = restored;
        }
    } else if (event->kind == QUORUM_APPLY && event->voters) {
        membership_set_voters(*metadata, event->voters);
    } else if (event->kind == QUORUM_APPLY && event->bytes.size) {
        struct command command;
        rc = command_decode(event->bytes, &command);
        if (rc == 0)
            metadata_apply(*metadata, event->index, &command);
    }
    return rc;
}

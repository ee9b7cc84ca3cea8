#include "replication/node/metadata_replay.h"

#include "replication/metadata/apply.h"
#include "replication/metadata/membership.h"
#include "replication/metadata/snapshot.h"

int metadata_replay_event(struct metadata **metadata, const struct quorum_event *note)
{
    int rc = 0;
    if (note->kind == QUORUM_RESTORE) {
        struct metadata *restored;
        rc = snapshot_decode(note->bytes, &restored);
        if (rc == 0) {
            metadata_free(*metadata);
            *metadata = restored;
        }
    } else if (note->kind == QUORUM_APPLY && note->voters) {
        membership_set_voters(*metadata, note->voters);
    } else if (note->kind == QUORUM_APPLY && note->bytes.size) {
        struct command command;
        rc = command_decode(note->bytes, &command);
        if (rc == 0)
            metadata_apply(*metadata, note->index, &command);
    }
    return rc;
}

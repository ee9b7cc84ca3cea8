/* Makes the applied index and the identity durable while the node runs. A worker does it, so that
 * the loop waits for no disk. The rest of replica/ calls it, and so does the registration. */
#pragma once

#include "replication/base/base.h"

struct replica_manager;

struct storage_sync {
    struct storage_job *job; /* Under way, or NULL. */
    uint64_t wanted_index;
    uint64_t tried_index; /* A sync of the applied index has ended, with that at least this high. */
    bool identity_wanted;
};

/* Has the applied index synced, unless that has been done since it reached `index`. Returns whether
 * it has. If the sync failed, the next start finds an older index. */
bool storage_sync_applied(struct replica_manager *manager, uint64_t index);

/* As storage_save(), which must not be called while there is a job. A failure is reported. */
void storage_sync_identity(struct replica_manager *manager);

void storage_sync_close(struct storage_sync *sync);

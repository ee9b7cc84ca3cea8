/* What handles need to outlive their node, besides their writes: handle_code() in client.h, and the
 * removed files that they pin. A starting replica deletes removed files before any handle is open
 * again, so the pins are in the ledger. */
#pragma once

#include "replication/base/base.h"

struct client;
struct client_partition;

/* Whether the replica must keep a removed file, for a handle or for one that is yet to be restored.
 * It saves the answer. */
bool saved_handles_keep(const struct client_partition *partition, uint64_t file);

/* All handles have been restored, so the files that none of them pins are deleted. */
void saved_handles_finish(struct client *client);

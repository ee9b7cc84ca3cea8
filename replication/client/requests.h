/* For whoever gives its calls a `unique` (base/call.h): the life of such a request across restarts.
 * The client remembers the outcomes of its commands until it has been answered. */
#pragma once

#include "replication/base/base.h"

struct client;

/* It was left unanswered, and is about to be made again. This comes before client_resumed(). */
void client_repeat_request(struct client *client, uint64_t unique);

/* Whether a command has been submitted for it. If so, the metadata may already show the result,
 * which is then no reason to refuse it. */
bool client_request_begun(const struct client *client, uint64_t unique);

/* Its answer has left this process. */
void client_end_request(struct client *client, uint64_t unique);

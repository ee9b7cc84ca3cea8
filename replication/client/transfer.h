/* What a mount does for `isrfs mirror`, `backup` and `restore`: it asks a partition's leader for
 * its manifest and its records, or gives it another's records. fs/virtual/transfer_file.c calls it.
 *
 * Nothing is kept between calls, and any may be repeated. Each fails with -EAGAIN if that is worth
 * doing, as in an outage, and with -ENOENT if no partition has this id. */
#pragma once

#include "replication/base/call.h"
#include "replication/wire/message.h"

struct client;

/* Sets `call->bytes` to the manifest. */
void transfer_describe(struct client *client, uint32_t id, struct call *call);

/* Sets `call->bytes` to a fetch_result with the next records of all files. */
void transfer_fetch(struct client *client, uint32_t id, struct log_point from, struct call *call);

/* Sends a MESSAGE_IMPORT (partition/leader_import.h), whose payload is copied. Sets `call->size` to
 * the reply's `offset`, and `call->id` to its `size`. */
void transfer_import(struct client *client, uint32_t id, struct request_message request,
                     struct slice payload, struct call *call);

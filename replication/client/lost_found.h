/* Saves in NODEDIR/lost+found the bytes that write() took and that will never be sent, and names
 * them in the node's errors. Appenders reach it through their host's save(). A worker does the
 * writing, by the rules in lost_found_file.h. */
#pragma once

#include "replication/base/call.h"
#include "replication/client/partial_line.h"

struct client;
struct lost_found;

#define FILE_GONE_REASON "their file is gone from this mount"

struct lost_found *lost_found_open(struct client *client);

/* `partition` and `file` may be 0 and NULL. `call`, if any, ends when the copy is on the disk or
 * cannot be; but never once the client is closed. */
void lost_found_save(struct lost_found *lost_found, uint32_t partition, const char *file,
                     const struct unsent *unsent, struct call *call);

/* Saves what the last process had yet to, from its value in the ledger. */
void lost_found_resume(struct lost_found *lost_found, struct slice value);

/* Names in the node's errors what earlier runs have saved, since their errors ended with them. */
void lost_found_report_earlier(struct lost_found *lost_found);

/* Whether anything is still to be written. */
bool lost_found_busy(const struct lost_found *lost_found);

/* Workers still write what has been handed in. */
void lost_found_close(struct lost_found *lost_found);

/* Carries inotify through a restart. The ledger has the queued events, and how far each tracked
 * partition's log has been walked.
 *
 * The next node loads these when its metadata is as this one left it, and then applies the rest. So
 * what happened meanwhile gives its events in the usual way. */
#pragma once

#include "replication/client/inotify/notification.h"

struct client;
struct client_partition;

void saved_events_note_start(struct client *client);

void saved_events_add(struct client *client, const char *partition_name,
                      struct notification *notification);
void saved_events_remove(struct client *client, const struct notification *notification);

/* Call it when a partition's append_watch has been walked, or has gained or lost files. */
void saved_events_note_watch(struct client_partition *partition);
void saved_events_forget_watch(struct client_partition *partition);

void saved_events_load(struct client *client);

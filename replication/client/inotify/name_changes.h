/* Tells the notifier what a command or a snapshot has done to the names. node/metadata_listener.c
 * calls these after the metadata has changed, and before the logs follow it. */
#pragma once

#include "replication/client/inotify/notification.h"
#include "replication/metadata/command.h"

struct client;

/* What a command could rename or remove, as it was before. A command finds such things by the names
 * and the id that it holds, and what it creates has the next ids. */
struct names_before {
    uint32_t next_partition_id;
    uint64_t next_file_id;
    struct notified_inode partition;
    size_t file_count;
    struct {
        uint64_t id;
        struct attributes attributes;
        char name[FILE_NAME_BYTES_MAX + 1];
    } files[3];
};

void name_changes_prepare(const struct metadata *metadata, const struct command *command,
                          struct names_before *before);
void name_changes_on_command(struct client *client, const struct command *command,
                             const struct names_before *before);

/* `old` is the metadata that the snapshot has replaced. */
void name_changes_on_snapshot(struct client *client, const struct metadata *old);

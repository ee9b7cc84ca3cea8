#include "replication/client/inotify/name_changes.h"

#include <stdio.h>
#include <string.h>

#include "replication/client/client_partition.h"
#include "replication/client/inotify/name_diff.h"

static struct notified_inode describe_partition(const struct meta_partition *partition)
{
    return notified_inode(partition->id, &partition->attributes);
}

static void notify_of_partition(struct client *client, enum notification_kind kind,
                                const char *name, struct notified_inode partition, bool raised)
{
    struct notification *list = NULL;
    notification_append(&list, kind, (struct notified_inode){0}, NULL, NULL);
    notifier_add(client, name, partition, list, raised);
}

/* Returns NULL unless the partition is tracked. */
static struct client_partition *find_tracked(const struct client *client, uint32_t partition_id)
{
    struct client_partition *partition = client_partition_find(client, partition_id);
    return partition && partition->append_watch.tracked ? partition : NULL;
}

/* Adds a file that had this name, unless it still has. Returns whether it did. */
static bool add_if_changed(struct name_diff *diff, const struct client_partition *partition,
                           uint64_t id, const struct attributes *attributes, const char *name)
{
    const struct meta_file *now = metadata_file(partition->runtime->metadata, id);
    if (now && strcmp(now->name, name) == 0)
        return false;
    struct notified_inode file = notified_inode(id, attributes);
    file.size = size_cache_lookup(partition, id).size;
    name_diff_add(diff, file, name, now ? now->name : NULL);
    return true;
}

static void add_created(struct name_diff *diff, const struct meta_file *file)
{
    name_diff_add(diff, notified_inode(file->id, &file->attributes), NULL, file->name);
}

/* Commands */

static void remember_file(struct names_before *before, const struct meta_file *file)
{
    if (!file)
        return;
    size_t i = before->file_count++;
    before->files[i].id = file->id;
    before->files[i].attributes = file->attributes;
    snprintf(before->files[i].name, sizeof before->files[i].name, "%s", file->name);
}

void name_changes_prepare(const struct metadata *metadata, const struct command *command,
                          struct names_before *before)
{
    const struct meta_partition *named = metadata_partition_named(metadata, command->name);
    before->next_partition_id = metadata->next_partition_id;
    before->next_file_id = metadata->next_file_id;
    before->partition = named ? describe_partition(named) : (struct notified_inode){0};
    before->file_count = 0;

    const struct meta_partition *partition = metadata_partition(metadata, command->partition);
    if (!partition)
        return;
    remember_file(before, metadata_file_named(partition, command->name));
    remember_file(before, metadata_file_named(partition, command->new_name));
    remember_file(before, metadata_file(metadata, command->file));
}

static void notify_of_files(struct client_partition *partition, const struct names_before *before,
                            bool raised)
{
    const struct metadata *metadata = partition->runtime->metadata;
    struct name_diff diff = {0};
    for (size_t i = 0; i < before->file_count; i++) {
        uint64_t id = before->files[i].id;
        const struct attributes *attributes = &before->files[i].attributes;
        if (add_if_changed(&diff, partition, id, attributes, before->files[i].name) && !raised)
            append_watch_flush_file(partition, notified_inode(id, attributes),
                                    before->files[i].name);
    }
    for (uint64_t id = before->next_file_id; id < metadata->next_file_id; id++) {
        const struct meta_file *file = metadata_file(metadata, id); /* Or the id is a cursor's. */
        if (file)
            add_created(&diff, file);
    }

    struct notification *list = name_diff_finish(&diff);
    if (list && !raised)
        append_watch_flush(partition);
    notifier_add(partition->client, partition->local->name,
                 describe_partition(metadata_partition(metadata, partition->protocol->id)), list,
                 raised);
}

void name_changes_on_command(struct client *client, const struct command *command,
                             const struct names_before *before)
{
    if (!client->notifier.started)
        return;

    /* If the caller has given up, its system call has failed and raised nothing. */
    bool raised = proposals_kernel_notifies(client->runtime, command);

    const struct metadata *metadata = client->runtime->metadata;
    const struct meta_partition *created = metadata_partition(metadata, before->next_partition_id);
    struct client_partition *partition = find_tracked(client, command->partition);
    if (created)
        notify_of_partition(client, NOTIFICATION_CREATE, created->name, describe_partition(created),
                            raised);
    else if (before->partition.id && !metadata_partition(metadata, (uint32_t)before->partition.id))
        notify_of_partition(client, NOTIFICATION_DELETE, command->name, before->partition, raised);
    else if (partition)
        notify_of_files(partition, before, raised);
    ledger_commit(client->options.ledger); /* The next node gives no event for this command. */
}

/* Snapshots */

/* `now` is NULL if the partition has gone. */
static void compare_files(struct client *client, const struct metadata *old,
                          const struct meta_partition *then, const struct meta_partition *now)
{
    const struct client_partition *partition = find_tracked(client, then->id);
    if (!partition)
        return;
    struct name_diff diff = {0};
    for (const struct meta_file *file = then->files; file; file = file->by_name.next)
        add_if_changed(&diff, partition, file->id, &file->attributes, file->name);
    for (const struct meta_file *file = now ? now->files : NULL; file; file = file->by_name.next) {
        if (!metadata_file(old, file->id))
            add_created(&diff, file);
    }
    notifier_add(client, then->name, describe_partition(now ? now : then), name_diff_finish(&diff),
                 false);
}

void name_changes_on_snapshot(struct client *client, const struct metadata *old)
{
    if (!client->notifier.started)
        return;

    for (const struct meta_partition *then = old->partitions; then; then = then->by_id.next) {
        const struct meta_partition *now = metadata_partition(client->runtime->metadata, then->id);
        compare_files(client, old, then, now);
        if (!now)
            notify_of_partition(client, NOTIFICATION_DELETE, then->name, describe_partition(then),
                                false);
    }
    for (const struct meta_partition *now = client->runtime->metadata->partitions; now;
         now = now->by_id.next) {
        if (!metadata_partition(old, now->id))
            notify_of_partition(client, NOTIFICATION_CREATE, now->name, describe_partition(now),
                                false);
    }
    ledger_commit(client->options.ledger);
}

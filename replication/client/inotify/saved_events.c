#include "replication/client/inotify/saved_events.h"

#include <stdio.h>
#include <utlist.h>

#include "replication/client/client_partition.h"
#include "replication/client/ledger_kinds.h"

/* With more grown files than this, a restart takes all of a partition's files to have grown. */
enum { SAVED_FILES_MAX = 256 };

/* Events */

struct saved_event {
    struct notification notification; /* But for its names, which are empty here if it has none. */
    char partition_name[PARTITION_NAME_BYTES_MAX + 1];
    char name[FILE_NAME_BYTES_MAX + 1];
    char new_name[FILE_NAME_BYTES_MAX + 1];
};

static void code_inode(struct codec *codec, struct notified_inode *inode)
{
    codec_u64(codec, &inode->id);
    codec_u64(codec, &inode->size);
    codec_u32(codec, &inode->mode);
    codec_u32(codec, &inode->uid);
    codec_u32(codec, &inode->gid);
}

static void code_event(struct codec *codec, void *object)
{
    struct saved_event *event = object;
    codec_small(codec, &event->notification.kind, NOTIFICATION_MODIFY);
    code_inode(codec, &event->notification.partition);
    code_inode(codec, &event->notification.file);
    code_inode(codec, &event->notification.replaced);
    codec_string(codec, event->partition_name, sizeof event->partition_name);
    codec_string(codec, event->name, sizeof event->name);
    codec_string(codec, event->new_name, sizeof event->new_name);
}

void saved_events_note_start(struct client *client)
{
    ledger_put(client->options.ledger, SAVED_NOTIFIER, 0, (struct slice){0});
}

void saved_events_add(struct client *client, const char *partition_name,
                      struct notification *notification)
{
    notification->key = ++client->notifier.last_key;
    struct saved_event event = {.notification = *notification};
    snprintf(event.partition_name, sizeof event.partition_name, "%s", partition_name);
    snprintf(event.name, sizeof event.name, "%s", notification->name ? notification->name : "");
    snprintf(event.new_name, sizeof event.new_name, "%s",
             notification->new_name ? notification->new_name : "");
    ledger_encode(client->options.ledger, SAVED_EVENT, notification->key, code_event, &event);
}

void saved_events_remove(struct client *client, const struct notification *notification)
{
    ledger_remove(client->options.ledger, SAVED_EVENT, notification->key);
}

/* It is queued anew, under another key. */
static void load_event(struct client *client, const struct ledger_value *value)
{
    struct saved_event event = {0};
    struct codec codec = codec_decoder(value->bytes);
    code_event(&codec, &event);
    ledger_remove(client->options.ledger, SAVED_EVENT, value->key);
    if (!codec_complete(&codec))
        return;
    const struct notification *saved = &event.notification;
    struct notification *list = NULL;
    notification_append(&list, saved->kind, saved->file, event.name[0] ? event.name : NULL,
                        event.new_name[0] ? event.new_name : NULL);
    list->replaced = saved->replaced;
    notifier_add(client, event.partition_name, saved->partition, list, false);
}

/* Watches. A value is the offset, whether any file may have grown, and the ids of those that have.
 */

static void encode_watch(struct codec *codec, void *object)
{
    struct append_watch *watch = object;
    bool any = watch->start_missed || watch->walk.place.offset == APPEND_WATCH_FROM_NOW ||
               HASH_COUNT(watch->files) > SAVED_FILES_MAX;
    codec_u64(codec, &watch->walk.place.offset);
    codec_bool(codec, &any);
    for (struct grown_file *file = any ? NULL : watch->files; file; file = file->hh.next)
        codec_u64(codec, &file->id);
}

static void save_watch(struct ledger_change *change)
{
    struct client_partition *partition =
        CONTAINER_OF(change, struct client_partition, append_watch.change);
    ledger_encode(partition->client->options.ledger, SAVED_WATCH, partition->protocol->id,
                  encode_watch, &partition->append_watch);
}

void saved_events_note_watch(struct client_partition *partition)
{
    partition->append_watch.change.save = save_watch;
    ledger_defer(partition->client->options.ledger, &partition->append_watch.change);
}

void saved_events_forget_watch(struct client_partition *partition)
{
    struct ledger *ledger = partition->client->options.ledger;
    ledger_cancel(ledger, &partition->append_watch.change);
    if (partition->append_watch.tracked)
        ledger_remove(ledger, SAVED_WATCH, partition->protocol->id);
}

static void load_watch(struct client *client, const struct ledger_value *value)
{
    struct client_partition *partition = client_partition_find(client, (uint32_t)value->key);
    if (!partition) {
        ledger_remove(client->options.ledger, SAVED_WATCH, value->key);
        return;
    }
    struct append_watch *watch = &partition->append_watch;
    struct codec codec = codec_decoder(value->bytes);
    bool any;
    watch->tracked = true;
    codec_u64(&codec, &watch->walk.place.offset);
    codec_bool(&codec, &any);
    if (any)
        append_watch_add_every_file(partition);
    watch->start_missed = watch->walk.place.offset == APPEND_WATCH_FROM_NOW;
    for (uint64_t file; codec.input.size >= sizeof file && !codec.failed;) {
        codec_u64(&codec, &file);
        grown_files_add(&watch->files, file);
    }
    local_partition_wake(partition->local);
}

void saved_events_load(struct client *client)
{
    struct ledger *ledger = client->options.ledger;
    const struct ledger_value *value;
    client->notifier.started |= ledger_find(ledger, SAVED_NOTIFIER, 0) != NULL;
    DL_FOREACH(ledger_loaded(ledger, SAVED_EVENT), value)
        client->notifier.last_key = MAX(client->notifier.last_key, value->key);
    DL_FOREACH(ledger_loaded(ledger, SAVED_EVENT), value)
        load_event(client, value);
    DL_FOREACH(ledger_loaded(ledger, SAVED_WATCH), value)
        load_watch(client, value);
}

#include "replication/metadata/history.h"

#include <stdarg.h>
#include <stdio.h>

#include "replication/base/clock.h"
#include "replication/base/text.h"
#include "replication/metadata/client_table.h"
#include "replication/metadata/command.h"

/* The longest text is a client's name with its rights. */
enum { WHAT_BYTES_MAX = RULES_BYTES_MAX + CLIENT_NAME_BYTES_MAX + 32 };

static size_t count_of(const struct history_ring *ring)
{
    return ring->entries.size / sizeof(struct history_entry);
}

/* The oldest is at 0. */
static struct history_entry *entry_at(const struct history_ring *ring, size_t index)
{
    assert(index < count_of(ring));
    return (struct history_entry *)(void *)ring->entries.data +
           (ring->oldest + index) % count_of(ring);
}

static void push(struct history_ring *ring, struct history_entry entry, const char *what)
{
    entry.what = memory_string(what);
    if (count_of(ring) < HISTORY_ENTRIES_MAX) {
        buffer_append(&ring->entries, &entry, sizeof entry);
        return;
    }
    free(entry_at(ring, 0)->what);
    *entry_at(ring, 0) = entry;
    ring->oldest = (ring->oldest + 1) % HISTORY_ENTRIES_MAX;
}

void history_add(struct history *history, enum history_kind kind, const struct command *command,
                 const char *format, ...)
{
    /* Another node may have a command of 1.0.0 in a snapshot, which has no history. And a client
     * that repeats a command keeps none. */
    if (command->format_1 || command->accepted)
        return;

    char what[WHAT_BYTES_MAX + 1];
    va_list list;
    va_start(list, format);
    vsnprintf(what, sizeof what, format, list);
    va_end(list);
    bool asked = command_from_user(command->type) || command->type == COMMAND_ELECT_RECOVERED;
    struct history_entry entry = {
        .serial = ++history->last_serial,
        .time_ms = command->time_ns / NS_PER_MS,
        .origin = command_sender(command),
        .uid = asked ? command->uid : UID_NONE,
    };
    push(&history->rings[kind], entry, what);
}

static const struct history_entry *ring_after(const struct history_ring *ring, uint64_t serial)
{
    size_t low = 0;
    for (size_t high = count_of(ring); low < high;) {
        size_t middle = (low + high) / 2;
        if (entry_at(ring, middle)->serial > serial)
            high = middle;
        else
            low = middle + 1;
    }
    return low < count_of(ring) ? entry_at(ring, low) : NULL;
}

const struct history_entry *history_after(const struct history *history, uint64_t serial)
{
    const struct history_entry *next = NULL;
    for (size_t kind = 0; kind < HISTORY_KIND_COUNT; kind++) {
        const struct history_entry *entry = ring_after(&history->rings[kind], serial);
        if (entry && (!next || entry->serial < next->serial))
            next = entry;
    }
    return next;
}

void history_format(struct buffer *text, const struct metadata *metadata,
                    const struct history_entry *entry)
{
    buffer_format(text, "%s\t%s\t", text_time(entry->time_ms).text,
                  client_table_origin_text(metadata, entry->origin).text);
    if (entry->uid == UID_NONE)
        buffer_format(text, "-");
    else
        buffer_format(text, "%u", entry->uid);
    buffer_format(text, "\t%s", entry->what);
}

static void code_entry(struct codec *codec, struct history_entry *entry, char *what)
{
    codec_u64(codec, &entry->serial);
    codec_i64(codec, &entry->time_ms);
    codec_u32(codec, &entry->origin);
    codec_u32(codec, &entry->uid);
    codec_string(codec, what, WHAT_BYTES_MAX + 1);
}

void history_encode(struct codec *codec, const struct history *history)
{
    for (size_t kind = 0; kind < HISTORY_KIND_COUNT; kind++) {
        const struct history_ring *ring = &history->rings[kind];
        codec_u32(codec, &(uint32_t){(uint32_t)count_of(ring)});
        for (size_t i = 0; i < count_of(ring); i++)
            code_entry(codec, entry_at(ring, i), entry_at(ring, i)->what);
    }
}

static void decode_ring(struct codec *codec, struct history *history, struct history_ring *ring)
{
    uint32_t count;
    codec_u32(codec, &count);
    codec_require(codec, count <= HISTORY_ENTRIES_MAX);
    for (uint64_t previous = 0; count > 0 && !codec->failed; count--) {
        struct history_entry entry = {0};
        char what[WHAT_BYTES_MAX + 1];
        code_entry(codec, &entry, what);
        if (codec_require(codec, entry.serial > previous && entry.serial < INT64_MAX))
            push(ring, entry, what);
        previous = entry.serial;
        history->last_serial = MAX(history->last_serial, entry.serial);
    }
}

void history_decode(struct codec *codec, struct history *history)
{
    for (size_t kind = 0; kind < HISTORY_KIND_COUNT && codec->version >= 2; kind++)
        decode_ring(codec, history, &history->rings[kind]);
}

void history_free(struct history *history)
{
    for (size_t kind = 0; kind < HISTORY_KIND_COUNT; kind++) {
        struct history_ring *ring = &history->rings[kind];
        for (size_t i = 0; i < count_of(ring); i++)
            free(entry_at(ring, i)->what);
        buffer_free(&ring->entries);
    }
}

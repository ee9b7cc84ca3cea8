/* Who changed what: the part of the metadata that .cluster/history shows. The handlers of commands
 * add to it, so it is the same on every node. No I/O and no clock. */
#pragma once

#include "replication/base/codec.h"

struct command;
struct metadata;

enum { HISTORY_ENTRIES_MAX = 10000 }; /* Of each kind. */

/* Files come and go all day, and a new node may move every partition. Neither must push the rest
 * out. */
enum history_kind { HISTORY_CHANGES, HISTORY_REMOVED_FILES, HISTORY_MOVES, HISTORY_KIND_COUNT };

struct history_entry {
    uint64_t serial; /* Counts the entries of all kinds, from 1. */
    int64_t time_ms;
    uint32_t origin;
    uint32_t uid; /* UID_NONE if the cluster did it by itself. */
    char *what;
};

struct history {
    uint64_t last_serial;
    struct history_ring {
        struct buffer entries; /* struct history_entry */
        size_t oldest; /* 0 until it is full. */
    } rings[HISTORY_KIND_COUNT];
};

/* Records a command that takes effect. A name that a user chose must go through text_escape(). */
void history_add(struct history *history, enum history_kind kind, const struct command *command,
                 const char *format, ...) PRINTF_LIKE(4, 5);

/* The oldest entry that is newer than `serial`, or NULL. */
const struct history_entry *history_after(const struct history *history, uint64_t serial);

/* Appends its time, origin, uid and text, with tabs between them and no newline. */
void history_format(struct buffer *text, const struct metadata *metadata,
                    const struct history_entry *entry);

/* Decoding needs it zeroed. */
void history_encode(struct codec *codec, const struct history *history);
void history_decode(struct codec *codec, struct history *history);
void history_free(struct history *history);

#include "replication/quorum/quorum_log.h"

#include <string.h>

void quorum_code_counter(struct codec *codec, uint64_t *term_or_index)
{
    codec_u64(codec, term_or_index);
    codec_require(codec, *term_or_index <= INT64_MAX); /* So that sums cannot wrap. */
}

void quorum_code_position(struct codec *codec, struct quorum_position *position)
{
    quorum_code_counter(codec, &position->term);
    quorum_code_counter(codec, &position->index);
    codec_require(codec, (position->term == 0) == (position->index == 0));
}

static void code_members(struct codec *codec, struct quorum_members *members)
{
    codec_u64(codec, &members->voters);
    codec_u64(codec, &members->standbys);
    codec_u64(codec, &members->spares);
    codec_require(codec, members->voters != 0 && !(members->voters & members->standbys) &&
                             !((members->voters | members->standbys) & members->spares));
}

void quorum_code_entry(struct codec *codec, struct quorum_entry *entry)
{
    if (codec_decoding(codec))
        *entry = (struct quorum_entry){0};
    quorum_code_counter(codec, &entry->term);
    codec_require(codec, entry->term != 0);
    codec_small(codec, &entry->kind, QUORUM_ENTRY_MEMBERS);
    if (entry->kind == QUORUM_ENTRY_COMMAND)
        codec_slice(codec, &entry->command, QUORUM_COMMAND_BYTES_MAX);
    if (entry->kind == QUORUM_ENTRY_MEMBERS)
        code_members(codec, &entry->members);
}

void quorum_code_snapshot(struct codec *codec, struct quorum_snapshot *snapshot, size_t bytes_max)
{
    quorum_code_position(codec, &snapshot->last);
    if (snapshot->last.index == 0)
        return;
    code_members(codec, &snapshot->members);
    codec_u64(codec, &snapshot->members_index);
    codec_require(codec,
                  snapshot->members_index >= 1 && snapshot->members_index <= snapshot->last.index);
    codec_slice(codec, &snapshot->state, bytes_max);
}

static struct quorum_entry *entries_of(const struct quorum_log *log)
{
    return (struct quorum_entry *)(void *)log->entries.data;
}

static size_t count_of(const struct quorum_log *log)
{
    return log->entries.size / sizeof(struct quorum_entry);
}

static bool holds(const struct quorum_log *log, uint64_t index)
{
    return index > log->dropped && index - log->dropped <= count_of(log);
}

/* Removes `count` entries, from the one at position `from` in the array. */
static void remove_entries(struct quorum_log *log, size_t from, size_t count)
{
    if (count == 0)
        return;
    assert(from + count <= count_of(log));
    struct quorum_entry *removed = entries_of(log) + from;
    for (size_t i = 0; i < count; i++)
        free((void *)removed[i].command.data);
    memmove(removed, removed + count, (count_of(log) - from - count) * sizeof *removed);
    log->entries.size -= count * sizeof *removed;
}

void quorum_log_free(struct quorum_log *log)
{
    remove_entries(log, 0, count_of(log));
    buffer_free(&log->entries);
    free((void *)log->snapshot.state.data);
    *log = (struct quorum_log){0};
}

struct quorum_position quorum_log_last(const struct quorum_log *log)
{
    uint64_t index = log->dropped + count_of(log);
    return (struct quorum_position){quorum_log_term(log, index), index};
}

const struct quorum_entry *quorum_log_entry(const struct quorum_log *log, uint64_t index)
{
    assert(holds(log, index));
    return entries_of(log) + (index - log->dropped - 1);
}

uint64_t quorum_log_term(const struct quorum_log *log, uint64_t index)
{
    if (holds(log, index))
        return quorum_log_entry(log, index)->term;
    return index == log->snapshot.last.index ? log->snapshot.last.term : 0;
}

uint64_t quorum_log_members(const struct quorum_log *log, uint64_t index,
                            struct quorum_members *members)
{
    for (; index > log->snapshot.last.index; index--) {
        const struct quorum_entry *entry = quorum_log_entry(log, index);
        if (entry->kind == QUORUM_ENTRY_MEMBERS) {
            *members = entry->members;
            return index;
        }
    }
    *members = log->snapshot.members;
    return log->snapshot.members_index;
}

void quorum_log_append(struct quorum_log *log, const struct quorum_entry *entry)
{
    struct quorum_entry copy = *entry;
    copy.command.data =
        entry->command.size ? memory_copy(entry->command.data, entry->command.size) : NULL;
    buffer_append(&log->entries, &copy, sizeof copy);
}

void quorum_log_truncate(struct quorum_log *log, uint64_t index)
{
    assert(index > log->snapshot.last.index && holds(log, index));
    size_t kept = index - log->dropped - 1;
    remove_entries(log, kept, count_of(log) - kept);
}

void quorum_log_compact(struct quorum_log *log, const struct quorum_snapshot *snapshot,
                        uint32_t trailing)
{
    uint64_t index = snapshot->last.index;
    assert(index > log->snapshot.last.index);

    if (quorum_log_term(log, index) != snapshot->last.term) {
        remove_entries(log, 0, count_of(log));
        log->dropped = index;
    } else if (index - log->dropped > trailing) {
        remove_entries(log, 0, index - trailing - log->dropped);
        log->dropped = index - trailing;
    }
    free((void *)log->snapshot.state.data);
    log->snapshot = *snapshot;
    log->snapshot.state.data = memory_copy(snapshot->state.data, snapshot->state.size);
    assert(log->dropped <= index && index <= quorum_log_last(log).index);
}

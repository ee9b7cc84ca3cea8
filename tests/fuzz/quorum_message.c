/* Plays the peers of one quorum. The input is a script of messages, other notes, pauses and
 * restarts. Whatever it says, the quorum must not fail, and must be able to read its own store. */
#include "replication/quorum/quorum_message.h"
#include "tests/sim/disk.h"
#include "tests/unit/quorum_inline.h"

enum { SCRIPT_BYTES_MAX = 4 * KIB, ENTRIES_MAX = 6 };

struct target {
    struct codec script;
    struct sim_disk *disk;
    struct quorum *quorum;
    uint32_t node_count;
    uint64_t now_ms;
    uint64_t applied;
    uint64_t term; /* In the last message that it sent. */
    bool opening;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void on_event(void *context, const struct quorum_event *event)
{
    struct target *target = context;
    assert(event->kind != QUORUM_FAILURE);
    assert(event->kind != QUORUM_WARNING || !target->opening);
    if (event->kind == QUORUM_APPLY || event->kind == QUORUM_RESTORE) {
        assert(event->index > target->applied);
        target->applied = event->index;
    }
    if (event->kind == QUORUM_MESSAGE) {
        struct quorum_message message;
        struct quorum_entry entries[QUORUM_MESSAGE_ENTRIES_MAX];
        if (quorum_message_decode(event->bytes, &message, entries) == 0)
            target->term = message.term;
    }
}

static void reopen(struct target *target)
{
    struct quorum_options options = {
        .disk = &target->disk->disk,
        .directory = "/quorum",
        .self = 1,
        .node_count = target->node_count,
        .create = !target->quorum,
        .applied = target->applied,
        .snapshot_entries = 2,
        .output = {target, on_event},
    };
    quorum_close(target->quorum);
    target->applied = 0;
    target->opening = true;
    struct problem problem;
    int rc = quorum_open(&options, target->now_ms, &target->quorum, &problem);
    assert(rc == 0 && target->applied >= options.applied);
    target->opening = false;
}

static uint32_t choose(struct target *target, uint32_t limit)
{
    uint8_t byte;
    codec_u8(&target->script, &byte);
    return byte % limit;
}

static struct slice choose_bytes(struct target *target, uint32_t limit)
{
    size_t size = choose(target, limit);
    struct slice *rest = &target->script.input;
    struct slice bytes = {rest->data, MIN(size, rest->size)};
    *rest = (struct slice){rest->data + bytes.size, rest->size - bytes.size};
    return bytes;
}

static struct quorum_position choose_position(struct target *target)
{
    uint64_t term = choose(target, 8);
    return (struct quorum_position){term, term ? choose(target, 16) : 0};
}

static struct quorum_members choose_members(struct target *target)
{
    struct quorum_members members = {.voters = choose(target, 16)};
    members.standbys = choose(target, 16) & ~members.voters;
    members.spares = choose(target, 16) & ~members.voters & ~members.standbys;
    return members;
}

static void choose_append(struct target *target, struct quorum_message *message,
                          struct quorum_entry *entries)
{
    struct quorum_append *append = &message->append;
    append->previous = choose_position(target);
    append->commit = choose(target, 16);
    append->count = choose(target, ENTRIES_MAX + 1);
    append->entries = entries;
    for (uint32_t i = 0; i < append->count; i++) {
        entries[i] = (struct quorum_entry){.term = message->term - choose(target, 3)};
        entries[i].kind = choose(target, QUORUM_ENTRY_MEMBERS + 1);
        if (entries[i].kind == QUORUM_ENTRY_MEMBERS)
            entries[i].members = choose_members(target);
    }
}

/* Small numbers, and a term near the quorum's own, get past the checks that raw bytes meet. */
static void choose_message(struct target *target, struct buffer *bytes)
{
    struct quorum_entry entries[ENTRIES_MAX];
    struct quorum_message message = {.chunk.offset = 0};
    message.kind = choose(target, QUORUM_TIMEOUT_NOW + 1);
    message.term = target->term + choose(target, 4) - 1;
    if (message.kind == QUORUM_APPEND) {
        choose_append(target, &message, entries);
    } else if (message.kind == QUORUM_APPEND_REPLY) {
        message.append_reply.rejected = choose(target, 16);
        message.append_reply.last_index = choose(target, 16);
    } else if (message.kind == QUORUM_VOTE) {
        message.vote.last = choose_position(target);
        message.vote.pre_vote = choose(target, 2);
        message.vote.invited = choose(target, 2);
    } else if (message.kind == QUORUM_VOTE_REPLY) {
        message.vote_reply.pre_vote = choose(target, 2);
        message.vote_reply.granted = choose(target, 4);
    } else if (message.kind == QUORUM_CHUNK) {
        message.chunk.snapshot.last = choose_position(target);
        message.chunk.snapshot.members = choose_members(target);
        message.chunk.snapshot.members_index = choose(target, 8);
        message.chunk.snapshot.state = choose_bytes(target, 3);
        message.chunk.offset = choose(target, 4);
        message.chunk.total_bytes = choose(target, 4);
    } else if (message.kind == QUORUM_CHUNK_REQUEST) {
        message.chunk_request.index = choose(target, 16);
        message.chunk_request.offset = choose(target, 8);
    } else {
        message.timeout_now.last = choose_position(target);
    }
    quorum_message_encode(&message, bytes);
}

static void play(struct target *target)
{
    struct buffer bytes = {0};
    struct quorum_event event = {.index = target->applied};
    uint32_t action = choose(target, 16);
    event.peer = choose(target, 5);
    if (action <= QUORUM_RETIRE) {
        event.kind = action;
        event.bytes = choose_bytes(target, action == QUORUM_MESSAGE ? 256 : 4);
    } else if (action == QUORUM_RETIRE + 1) {
        reopen(target);
    } else if (action == QUORUM_RETIRE + 2) {
        target->now_ms += 4 * (uint64_t)choose(target, 256);
    } else {
        choose_message(target, &bytes);
        event.bytes = buffer_slice(&bytes);
    }
    quorum_receive(target->quorum, &event, target->now_ms);
    uint64_t next_ms = quorum_step_inline(target->quorum, target->now_ms);
    assert(next_ms > target->now_ms);
    buffer_free(&bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct target target = {
        .script = codec_decoder((struct slice){data, MIN(size, SCRIPT_BYTES_MAX)}),
        .disk = sim_disk_new(1),
        .now_ms = 1,
        .term = 1,
    };
    target.node_count = 1 + choose(&target, 4);
    reopen(&target);
    while (target.script.input.size > 0)
        play(&target);
    reopen(&target);
    quorum_close(target.quorum);
    sim_disk_free(target.disk);
    return 0;
}

#include "replication/client/locks/lock_state.h"

#include <utlist.h>

#include "replication/client/locks/saved_locks.h"
#include "replication/client/state.h"
#include "replication/metadata/cursor_table.h"
#include "replication/metadata/lock_table.h"
#include "replication/metadata/rotation_chain.h"

/* Half of the node's command slots. The others stay free for failovers and changes of names. */
enum { LOCK_COMMANDS_MAX = COMMAND_SLOTS / 2 };

struct lock_state *lock_state_find(const struct client *client, uint64_t subject)
{
    struct lock_state *state;
    HASH_FIND(hh, client->locks.states, &subject, sizeof subject, state);
    return state;
}

struct lock_state *lock_state_obtain(struct client *client, uint64_t subject)
{
    struct lock_state *state = lock_state_find(client, subject);
    if (!state) {
        state = memory_zeroed(sizeof *state);
        state->client = client;
        state->subject = subject;
        HASH_ADD(hh, client->locks.states, subject, sizeof subject, state);
    }
    return state;
}

void lock_state_free(struct lock_state *state)
{
    lock_state_move_to(state, NULL);
    HASH_DELETE(hh, state->client->locks.states, state);

    /* A client hears no more of a lock that it neither holds nor awaits. */
    struct runtime *runtime = state->client->runtime;
    struct meta_lock *lock =
        runtime->client ? lock_table_find(runtime->metadata, state->subject) : NULL;
    if (lock && !lock_table_held(lock, state->client->options.lock_holder) &&
        !lock_table_awaited(lock, state->client->options.lock_holder))
        lock_table_remove(runtime->metadata, lock);
    free(state);
}

void lock_state_move_to(struct lock_state *state, struct lock_state **list)
{
    if (state->list) {
        assert(state->next || *state->list != state || state->prev == state);
        DL_DELETE(*state->list, state);
    }
    state->list = list;
    if (list)
        DL_APPEND(*list, state);
}

void lock_state_schedule(struct lock_state *state)
{
    lock_state_move_to(state, &state->client->locks.unreviewed);
    state->client->runtime->again = true;
}

bool locks_may_ask(const struct client *client)
{
    const struct runtime *runtime = client->runtime;
    return runtime->host.registered &&
           (runtime->client || nodeset_has(runtime->metadata->live, runtime->host.self));
}

bool locks_may_send(const struct client *client)
{
    return client->locks.command_count < LOCK_COMMANDS_MAX && !client->locks.inherited;
}

bool locks_ahead_of_metadata(const struct client *client)
{
    const struct runtime *runtime = client->runtime;
    return !runtime->host.registered && runtime->metadata->index < client->locks.saved_index;
}

uint64_t locks_fencing_token(const struct client *client)
{
    const struct meta_node *own = client->runtime->metadata->nodes[client->runtime->host.self];
    return own && own->mount_id == client_mount_id(client) ? own->fencing_token : 0;
}

enum lock_mode lock_state_granted(const struct lock_state *state)
{
    const struct client *client = state->client;
    const struct meta_lock *lock = lock_table_find(client->runtime->metadata, state->subject);
    return locks_fencing_token(client) ? lock_table_held(lock, client->options.lock_holder)
                                       : LOCK_NONE;
}

enum lock_mode lock_state_queued(const struct lock_state *state)
{
    const struct client *client = state->client;
    const struct meta_lock *lock = lock_table_find(client->runtime->metadata, state->subject);
    return locks_may_ask(client) ? lock_table_awaited(lock, client->options.lock_holder)
                                 : LOCK_NONE;
}

enum lock_mode lock_state_in_use(const struct lock_state *state)
{
    if (state->holder_counts[LOCK_EXCLUSIVE])
        return LOCK_EXCLUSIVE;
    return state->holder_counts[LOCK_SHARED] ? LOCK_SHARED : LOCK_NONE;
}

bool lock_state_is_fcntl(const struct lock_state *state)
{
    return state->subject & SUBJECT_RECORDS;
}

bool lock_state_committing(const struct lock_state *state)
{
    return state->barrier_due || state->at_barrier;
}

void lock_set_mode(struct lock *lock, enum lock_mode mode)
{
    uint32_t *counts = lock->state->holder_counts;
    assert(counts[lock->mode] > 0);
    counts[lock->mode]--;
    counts[mode]++;
    lock->mode = mode;
    assert(lock_state_is_fcntl(lock->state) || counts[LOCK_EXCLUSIVE] == 0 ||
           counts[LOCK_EXCLUSIVE] + counts[LOCK_SHARED] == 1);
    saved_lock_save(lock);
}

void lock_downgrade(struct lock *lock, enum lock_mode kept)
{
    assert(kept <= lock->mode);
    if (lock->mode == LOCK_NONE)
        return;
    lock_set_mode(lock, kept);
    lock->state->barrier_due |= lock->state->written;
    lock_state_schedule(lock->state);
}

const struct meta_file *lock_state_file(const struct lock_state *state)
{
    return rotation_chain_live(state->client->runtime->metadata, state->subject & ~SUBJECT_RECORDS);
}

void lock_state_report(const struct lock_state *state, const struct problem *problem)
{
    const struct meta_cursor *cursor =
        cursor_table_find(state->client->runtime->metadata, state->subject);
    const struct meta_file *file = lock_state_file(state);
    if (cursor)
        errors_add(state->client->runtime, cursor->partition->id, cursor->file_name, problem);
    else
        errors_add(state->client->runtime, file ? file->partition->id : 0, file ? file->name : NULL,
                   problem);
}

void lock_state_report_loss(const struct lock_state *state)
{
    struct problem problem;
    problem_set(&problem, -ENOLCK,
                "this node was fenced, which released a lock that a process here still held");
    problem_remedy(&problem, "check what that process has done since; a larger lock.grace.ms "
                             "rides out longer pauses");
    lock_state_report(state, &problem);
}

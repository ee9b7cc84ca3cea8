#include "replication/client/locks/saved_locks.h"

#include <utlist.h>

#include "replication/client/ledger_kinds.h"
#include "replication/client/locks/lock_state.h"
#include "replication/client/state.h"

struct saved_lock {
    uint64_t subject;
    enum lock_mode mode; /* LOCK_NONE if it is lost: one that is merely not held is not saved. */
    uint64_t fencing_token;
    uint64_t metadata_index;
};

static void code(struct codec *codec, void *object)
{
    struct saved_lock *saved = object;
    codec_u64(codec, &saved->subject);
    codec_small(codec, &saved->mode, LOCK_EXCLUSIVE);
    codec_u64(codec, &saved->fencing_token);
    codec_u64(codec, &saved->metadata_index);
}

/* False if it cannot be read. */
static bool decode(const struct ledger_value *value, struct saved_lock *saved)
{
    struct codec codec = codec_decoder(value->bytes);
    code(&codec, saved);
    return codec_complete(&codec);
}

void saved_lock_save(struct lock *lock)
{
    const struct lock_state *state = lock->state;
    const struct client *client = state->client;
    struct ledger *ledger = lock->id ? client->options.ledger : NULL;
    struct saved_lock saved = {state->subject, lock->mode, state->fencing_token,
                               MAX(client->runtime->metadata->index, client->locks.saved_index)};
    if (lock->mode != LOCK_NONE || lock->lost)
        ledger_encode(ledger, SAVED_LOCK, lock->id, code, &saved);
    else
        ledger_remove(ledger, SAVED_LOCK, lock->id);
}

bool lock_is_saved(const struct client *client, uint64_t id)
{
    return ledger_find(client->options.ledger, SAVED_LOCK, id);
}

/* The last node may have queued lines under the lock, which must be committed before it passes on.
 */
static void inherit(struct lock_state *state)
{
    state->written = state->barrier_due = true;
    lock_state_schedule(state);
}

static bool still_held(const struct lock_state *state, const struct saved_lock *saved)
{
    enum lock_mode used = lock_state_is_fcntl(state) ? LOCK_NONE : lock_state_in_use(state);
    bool granted = saved->mode <= lock_state_granted(state) &&
                   saved->fencing_token == locks_fencing_token(state->client);
    return saved->subject == state->subject && saved->mode != LOCK_NONE &&
           (granted || locks_ahead_of_metadata(state->client)) &&
           (used == LOCK_NONE || MAX(used, saved->mode) == LOCK_SHARED);
}

void lock_set_id(struct lock *lock, uint64_t id)
{
    struct lock_state *state = lock->state;
    assert(lock->mode == LOCK_NONE);
    lock->id = id;
    const struct ledger_value *value = ledger_find(state->client->options.ledger, SAVED_LOCK, id);
    if (!value)
        return;

    struct saved_lock saved;
    struct locks *locks = &state->client->locks;
    bool readable = decode(value, &saved);
    if (readable)
        locks->saved_index = MAX(locks->saved_index, saved.metadata_index);
    lock->lost = !readable || !still_held(state, &saved);
    if (lock->lost && saved.mode != LOCK_NONE)
        lock_state_report_loss(state);
    if (!lock->lost)
        state->fencing_token = saved.fencing_token;
    lock_set_mode(lock, lock->lost ? LOCK_NONE : saved.mode);
    inherit(state);
}

void saved_locks_resumed(struct client *client)
{
    const struct ledger_value *value;
    DL_FOREACH(ledger_loaded(client->options.ledger, SAVED_LOCK), value)
        ledger_remove(client->options.ledger, SAVED_LOCK, value->key);
    for (struct lock_state *state = client->locks.states; state; state = state->hh.next) {
        struct lock *lock;
        DL_FOREACH(state->locks, lock)
            saved_lock_save(lock);
    }
    client->locks.inherited = true;
    client->runtime->again = true;
}

/* Until the registration, a command of the last node may still add to them. */
void saved_locks_step(struct client *client)
{
    if (!client->locks.inherited || !client->runtime->host.registered)
        return;
    client->locks.inherited = false;
    for (const struct meta_lock *lock = client->runtime->metadata->locks; lock;
         lock = lock->hh.next) {
        if (lock_table_held(lock, client->options.lock_holder) != LOCK_NONE)
            inherit(lock_state_obtain(client, lock->subject));
    }
}

#include "replication/controller/leases.h"

#include "replication/controller/controller.h"
#include "replication/metadata/client_table.h"

/* A poll and a report may each be nearly due, and one of them late. */
enum { SILENCE_MS_MIN = 3 * LEASE_RENEWAL_MS };

struct lease {
    struct session_key key;
    uint64_t renewed_ms;
    struct call proposal;
    UT_hash_handle hh;
};

void leases_code_session(struct codec *codec, struct lock_holder *session)
{
    codec_u32(codec, &session->origin);
    codec_u64(codec, &session->mount_id);
}

static struct lease *find(const struct leases *leases, struct session_key key)
{
    struct lease *lease;
    HASH_FIND(hh, leases->all, &key, sizeof key, lease);
    return lease;
}

bool leases_renew(struct controller *controller, struct slice sessions)
{
    struct codec codec = codec_decoder(sessions);
    while (codec.input.size > 0 && !codec.failed) {
        struct lock_holder session;
        leases_code_session(&codec, &session);
        struct lease *lease =
            find(&controller->leases, (struct session_key){session.origin, session.mount_id});
        if (lease)
            lease->renewed_ms = runtime_now(controller->runtime);
    }
    return !codec.failed;
}

static void review_session(struct controller *controller, const struct meta_session *session,
                           bool renew)
{
    struct runtime *runtime = controller->runtime;
    struct lease *lease = find(&controller->leases, session->key);
    if (!lease) {
        lease = memory_zeroed(sizeof *lease);
        lease->key = session->key;
        HASH_ADD(hh, controller->leases.all, key, sizeof lease->key, lease);
        renew = true;
    }
    if (renew)
        lease->renewed_ms = runtime_now(runtime);

    uint64_t lease_ms = MAX(runtime->options.timeout_ms, SILENCE_MS_MIN) + session->lock_grace_ms;
    if (lease->proposal.pending || runtime_now(runtime) < lease->renewed_ms + lease_ms ||
        proposals_backlogged(runtime))
        return;
    struct command command = {.type = COMMAND_END_SESSION,
                              .target = (client_id)session->key.client,
                              .mount_id = session->key.mount_id,
                              .session_token = session->fencing_token};
    proposals_submit(runtime, &command, call_begin(&lease->proposal, NULL));
}

static void drop(struct leases *leases, struct lease *lease)
{
    assert(leases->all);
    if (lease->proposal.pending)
        call_interrupt(&lease->proposal);
    HASH_DELETE(hh, leases->all, lease);
    free(lease);
}

void leases_review(struct controller *controller)
{
    struct runtime *runtime = controller->runtime;
    struct leases *leases = &controller->leases;
    bool in_charge = runtime_is_controller(runtime) && runtime->host.registered;
    struct lease *lease;
    struct lease *next;
    HASH_ITER(hh, leases->all, lease, next) {
        if (!in_charge || !client_table_session(runtime->metadata, (client_id)lease->key.client,
                                                lease->key.mount_id))
            drop(leases, lease);
    }

    /* A time in which this process did not run is nobody's silence. */
    bool paused = runtime_now(runtime) > leases->reviewed_ms + (uint64_t)2 * LEASE_RENEWAL_MS;
    leases->reviewed_ms = runtime_now(runtime);
    const struct meta_session *session = in_charge ? runtime->metadata->sessions : NULL;
    for (; session; session = session->hh.next)
        review_session(controller, session, paused);
}

void leases_free(struct leases *leases)
{
    while (leases->all)
        drop(leases, leases->all);
}

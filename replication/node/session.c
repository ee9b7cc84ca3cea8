#include "replication/node/session.h"

#include "replication/metadata/client_table.h"
#include "replication/node/node.h"

/* With a stored view the mount is of use without a node, so it waits less. */
enum { START_MS_MAX = 10000, START_WITH_VIEW_MS_MAX = 2000 };

static void on_registered(struct call *call, int rc)
{
    struct node *node = CONTAINER_OF(call, struct node, session.registration);
    struct runtime *runtime = &node->runtime;
    if (rc < 0)
        return;
    runtime->host.registered = true;
    node->session.fencing_token = runtime->metadata->nodes[0]->fencing_token;
    node->home.refusal = REFUSAL_NONE;
    local_partitions_wake_all(runtime);
    locks_on_any_change(&node->client);
    errors_notice(runtime, "began a session as %s",
                  client_table_origin_text(runtime->metadata, runtime->client).text);
}

void session_on_update(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    if (!runtime->host.registered ||
        runtime->metadata->nodes[0]->fencing_token == node->session.fencing_token)
        return;
    runtime->host.registered = false;
    proposals_abandon(runtime);
    if (runtime->phase < PHASE_LEAVING)
        errors_notice(runtime, "the session has ended, and with it any locks");
}

void session_on_refusal(struct node *node, const struct problem *problem)
{
    if (node->session.start)
        runtime_fail(&node->runtime, problem);
    else
        errors_add(&node->runtime, 0, NULL, problem);
}

void node_await_session(struct node *node, struct call *call)
{
    struct runtime *runtime = &node->runtime;
    if (!runtime->client) {
        call_finish(call, 0);
        return;
    }
    node->session.start = call;
    node->session.start_deadline_ms =
        runtime_now(runtime) + (runtime->replicas_open ? START_WITH_VIEW_MS_MAX : START_MS_MAX);
    runtime->again = true;
}

/* The node that takes it fills in the date, from the certificate that the link was made with. */
static void propose_expiry(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    const struct meta_client *own = client_table_find(runtime->metadata, runtime->client);
    if (!node->expiry.reloaded || node->session.expiry_proposal.pending || !own)
        return;
    node->expiry.reloaded = false;
    proposals_submit(runtime, &(struct command){.type = COMMAND_SET_EXPIRY},
                     call_begin(&node->session.expiry_proposal, NULL));
}

uint64_t session_step(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    struct session *session = &node->session;
    certificate_expiry_review(node);
    if (runtime->host.registered && node->home.subscribed) {
        propose_expiry(node);
    } else if (!runtime->host.registered && !session->registration.pending &&
               node->home.subscribed && runtime->phase < PHASE_LEAVING) {
        struct command command = {.type = COMMAND_REGISTER,
                                  .lock_grace_ms = node->options.lock_grace_ms};
        proposals_submit(runtime, &command, call_begin(&session->registration, on_registered));
    }

    struct call *start = session->start;
    if (!start)
        return NEVER;
    if (!runtime->host.registered && runtime_now(runtime) < session->start_deadline_ms)
        return session->start_deadline_ms;
    session->start = NULL;
    call_finish(start, runtime->host.registered ? 0 : -ETIMEDOUT);
    return NEVER;
}

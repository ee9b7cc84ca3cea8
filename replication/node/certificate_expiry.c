#include "replication/node/certificate_expiry.h"

#include "replication/base/text.h"
#include "replication/node/node.h"

void node_set_certificate_expiry(struct node *node, int64_t expiry_s)
{
    node->options.certificate_expiry_s = expiry_s;
    node->expiry.warning_due_s = 0;
    errors_notice(&node->runtime, "loaded a certificate that is good until %s",
                  text_time(expiry_s * 1000).text);
    if (!node->runtime.client) {
        certificate_expiry_review(node);
        return;
    }

    /* A node ends a client's link when the certificate that it was made with expires. */
    node->expiry.reloaded = true;
    NODESET_FOREACH(id, node->runtime.host.linked)
        network_reset_links(node->options.network, id);
}

/* Once a day, and at the moment of expiry. */
static void warn(struct node *node)
{
    int64_t expiry_s = node->options.certificate_expiry_s;
    int64_t now_s = runtime_wall_s(&node->runtime);
    if (now_s < expiry_s - CERTIFICATE_NOTICE_S || now_s < node->expiry.warning_due_s)
        return;

    bool expired = now_s >= expiry_s;
    struct problem problem;
    problem_set(&problem, -EKEYEXPIRED, "this %s's certificate %s %s, and %s",
                node->runtime.client ? "client" : "node", expired ? "expired at" : "expires at",
                text_time(expiry_s * 1000).text,
                expired ? "no peer will link to it again" : "then no peer will link to it");
    problem_remedy(&problem, RENEWAL_REMEDY);
    errors_add(&node->runtime, 0, NULL, &problem);
    node->expiry.warning_due_s = expired ? now_s + DAY_SECONDS : MIN(now_s + DAY_SECONDS, expiry_s);
}

static void propose_expiry(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    const struct meta_node *meta = runtime->metadata->nodes[runtime->host.self];
    struct command command = {
        .type = COMMAND_SET_EXPIRY,
        .certificate_expiry_s = node->options.certificate_expiry_s,
    };
    if (!runtime->host.registered || node->expiry.proposal.pending || !meta ||
        meta->certificate_expiry_s == command.certificate_expiry_s)
        return;
    proposals_submit(runtime, &command, call_begin(&node->expiry.proposal, NULL));
}

void certificate_expiry_review(struct node *node)
{
    warn(node);
    if (!node->runtime.client)
        propose_expiry(node);
}

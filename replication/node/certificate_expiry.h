/* Records in the metadata when this node's certificate expires, and warns the operator as that
 * nears. heartbeats.c calls the review with each round of heartbeats, and on a client session.c. */
#pragma once

#include "replication/base/call.h"

struct node;

struct certificate_expiry {
    int64_t warning_due_s;
    struct call proposal;
    bool reloaded; /* On a client: session.c has yet to tell the nodes. */
};

void certificate_expiry_review(struct node *node);

/* Tells the cluster and the operator when this node's certificate ends. heartbeats.c has it
 * reviewed. */
#pragma once

#include "replication/base/call.h"

struct node;

struct expiry {
    int64_t warning_due_s;
    struct call proposal;
};

void expiry_review(struct node *node);

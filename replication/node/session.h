/* Begins a client's session, and another whenever the controller has ended that. It is to a client
 * what registration.c is to a node. home.c steps it. */
#pragma once

#include "replication/base/call.h"

struct node;

struct session {
    struct call registration;
    uint64_t fencing_token; /* While it is registered. */
    struct call expiry_proposal;

    struct call *start; /* See node_await_session(). */
    uint64_t start_deadline_ms;
};

/* The view has changed. */
void session_on_update(struct node *node);

/* A node will not serve this mount. That stops one that is starting, and is an error otherwise. */
void session_on_refusal(struct node *node, const struct problem *problem);

uint64_t session_step(struct node *node);

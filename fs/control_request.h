/* Reading and checking an order from the control file; control.h has the format. No I/O. */
#pragma once

#include <jansson.h>

#include "replication/client/verification.h"
#include "replication/metadata/command.h"

enum order_type {
    ORDER_CREATE,
    ORDER_ELECT,
    ORDER_REASSIGN,
    ORDER_AWAIT_MOVE,
    ORDER_VERIFY,

    /* These name no partitions. */
    ORDER_MEMBERS,
    ORDER_ADD_NODE,
    ORDER_REMOVE_NODE,
};

struct order {
    enum order_type type;
    json_t *names; /* Valid partition names, at least one. */
    struct command command; /* For nodes; and for ORDER_CREATE, all but the name and the owner. */
    struct placement placement; /* ORDER_REASSIGN */
    node_id leader; /* ORDER_ELECT */
    bool unclean;
    node_id replica; /* ORDER_VERIFY */
    struct verification verification;
};

/* On success, and only then, the caller must call order_free(). */
int order_parse(struct slice text, struct order *order, struct problem *problem);
void order_free(struct order *order);

const char *order_name(const struct order *order, size_t index);

/* Whether every name can be created, or else exists, so that an order with one bad name
 * changes nothing. */
int order_check(const struct order *order, const struct metadata *metadata,
                struct problem *problem);

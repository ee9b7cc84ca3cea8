/* Parses and checks a control request, and encodes the parts that all answers share, for control.c
 * and control_members.c. control_protocol.h has the format. No I/O. */
#pragma once

#include <jansson.h>

#include "replication/base/call.h"
#include "replication/metadata/command.h"
#include "replication/wire/verification.h"

enum control_type {
    CONTROL_CREATE,
    CONTROL_ELECT,
    CONTROL_REASSIGN,
    CONTROL_AWAIT_MOVE,
    CONTROL_VERIFY,

    /* These name no partitions. */
    CONTROL_MEMBERS,
    CONTROL_ADD_NODE,
    CONTROL_REMOVE_NODE,
    CONTROL_MOVE_NODE,
    CONTROL_CHANGE_CLIENT,
};

struct control_request {
    enum control_type type;
    json_t *names; /* Valid partition names, at least one. */
    json_t *rules; /* CONTROL_CHANGE_CLIENT: the text that the command points to, or NULL. */
    struct command
        command; /* For members; and for CONTROL_CREATE, all but the name and the owner. */
    struct placement placement; /* CONTROL_REASSIGN */
    node_id leader; /* CONTROL_ELECT */
    bool unclean;
    node_id replica; /* CONTROL_VERIFY */
    struct verification verification;

    /* The members that it names. The fields above have only their ids. */
    node_number named[REPLICAS_MAX];
    uint32_t named_count;
};

/* On success, and only then, the caller must call control_request_free(). */
int control_request_parse(struct slice text, struct control_request *request,
                          struct problem *problem);
void control_request_free(struct control_request *request);

const char *control_request_name(const struct control_request *request, size_t index);

/* Whether every name can be created, or else exists, so that a request with one bad name
 * changes nothing. */
int control_request_check(const struct control_request *request, const struct metadata *metadata,
                          struct problem *problem);

/* NULL if the problem's code is 0. */
json_t *control_problem_as_json(const struct problem *problem);

/* Ends the call with `answer` as its bytes, and frees that. */
void control_answer(json_t *answer, struct call *call);

/* A client that runs a program of its own, in a cluster with things that it must not learn or
 * change. intruder_test.c and the fuzzer of tests/fuzz/client.c decide what it sends.
 *
 * It may append to `drop` and read `news`. It has no right on `payroll`. Another client, the
 * victim, holds a lock on the file in `drop`, and owns a cursor in `news`. */
#pragma once

#include "tests/sim/fleet.h"

enum { PLACE_DROP, PLACE_NEWS, PLACE_PAYROLL, PLACE_COUNT };
enum { INTRUDER_MOUNT_ID = 77 };

struct intruder {
    struct world *world;
    uint32_t partitions[PLACE_COUNT];
    uint64_t files[PLACE_COUNT];
    struct machine *victim;
    client_id victim_id;
    uint64_t victim_cursor;

    struct client_wire wire; /* To node 1, which leads all three. */
    uint64_t session_token;
    uint64_t serial;
    uint32_t heard[MESSAGE_TYPE_COUNT];
    enum error_code error; /* Of the last reply. */

    /* Private. */
    struct buffer guarded;
    struct peer_inbox *inbox;
};

struct intruder *intruder_new(uint32_t node_count);
void intruder_free(struct intruder *intruder);

/* Dials again if the node has dropped it, subscribes, and has a session. */
void intruder_connect(struct intruder *intruder);

/* Fills in what the command needs to be taken as its session's next, and sends it. */
void intruder_propose(struct intruder *intruder, struct command command);

/* Lets the cluster answer, and fails the run if it has changed anything that it may not. Whatever
 * it is sent is checked as it arrives. */
void intruder_check(struct intruder *intruder);

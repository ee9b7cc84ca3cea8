/* Shares a node's loop and disks among the names of clients, however many mounts each has.
 * gateway.c asks it before it takes a frame, and tells it what the frame cost.
 *
 * A name gets a fixed amount of work in each turn of the loop, and a *window* of bytes that it has
 * appended and that are not committed yet. So whoever else has a request waits behind little of
 * either. Its reads of a log wait while that has many under way on the disk. A link that would go
 * beyond these is paused, which leaves the rest in its socket, and the paused links of a name are
 * resumed in order. Turns follow at once, so a name that is alone loses nothing. */
#pragma once

#include "replication/wire/message.h"

struct client_link;
struct runtime;

enum { CLIENT_WINDOW_BYTES = 8 * MIB };

/* Zeroed, it is empty. */
struct client_turns {
    uint64_t turn;
    struct client_share *shares; /* Hashed by client. Only of those that were active lately. */
    struct client_share *waiting; /* Those that have paused links. */
};

/* Whether the link's next frame may be taken. If not, the caller declines it. */
bool client_turns_admit(struct client_turns *turns, const struct runtime *runtime,
                        struct client_link *link, const struct message *message,
                        struct link_state state);

/* The client's batch has been handed to its partition. */
void client_turns_on_produce(struct client_turns *turns, const struct runtime *runtime,
                             const struct message *message);

/* What the link's inbox has parked may have changed. All that may come due in one turn, so a name
 * may park only a window of it. */
void client_turns_count_parked(struct client_turns *turns, struct client_link *link);

void client_turns_on_link_down(struct client_turns *turns, struct client_link *link);

/* Begins the next turn. Returns when to step again. */
uint64_t client_turns_step(struct client_turns *turns, const struct runtime *runtime);

/* Forgets the names that have become idle. */
void client_turns_review(struct client_turns *turns, const struct runtime *runtime);

void client_turns_free(struct client_turns *turns);

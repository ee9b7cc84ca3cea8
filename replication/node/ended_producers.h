/* Lets the logs forget the producers of a client's mount that has ended, so that hosts which come
 * and go leave nothing there. shutdown.c lists them in the command that ends the session, and the
 * metadata listener of each node passes that on.
 *
 * Only the mount knows that it will send no batch again. So a session that the controller ends
 * lists none, and its producers are kept until they expire. */
#pragma once

#include "replication/base/memory.h"

struct client;
struct command;
struct runtime;

/* For a mount whose writers have been ended. */
void ended_producers_list(struct client *client, struct buffer *list);

/* A COMMAND_END_SESSION has ended a session. */
void ended_producers_forget(struct runtime *runtime, const struct command *command);

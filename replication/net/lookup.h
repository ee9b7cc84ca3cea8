/* Resolves a host name off the loop, for dialer.c. A lookup cannot be interrupted and may take many
 * seconds, so it has a thread of its own, which shares no memory with its caller and is never
 * waited for. */
#pragma once

#include "replication/net/socket.h"

/* Returns a descriptor that becomes readable with the answer, or a negative errno. Closing it
 * abandons the lookup. */
int lookup_start(const struct address *address);

/* Takes the answer, as socket_resolve() gave it. */
int lookup_finish(int fd, struct endpoints *out);

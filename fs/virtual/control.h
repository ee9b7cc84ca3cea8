/* Carries out control requests, for control_file.c. Those about partitions are run here, many names
 * at a time; those about nodes go to control_members.c. */
#pragma once

#include "replication/client/client.h"

/* Runs the control request in `text`, which it copies. What that creates gets `owner`'s ids, and
 * its mode bits on top of the request's. Success or not, the answer is in `call->bytes`. */
void control_run(struct client *client, struct slice text, struct attributes owner,
                 struct call *call);

/* Carries out the control requests about nodes, for control.c. control_protocol.h has the
 * format. */
#pragma once

#include "fs/virtual/control_request.h"
#include "replication/client/client.h"

/* As control_run(), for CONTROL_MEMBERS, CONTROL_ADD_NODE and CONTROL_REMOVE_NODE. */
void control_members_run(struct client *client, const struct control_request *request,
                         struct call *call);

/* Checks a client's requests and commands for gateway.c, and passes on those that it may make. */
#pragma once

#include "replication/wire/message.h"

struct client_link;
struct node;

/* Whether any rights could allow a request of this type. */
bool client_requests_allowed(enum message_type type);

/* For one of those types, once this node's metadata is as new as the request asks. */
void client_requests_on_request(struct node *node, struct client_link *link,
                                const struct message *message);

/* Sends it to the controller. Its rights are checked as it is applied: see metadata/rights.h. */
void client_requests_on_command(struct node *node, struct client_link *link, struct slice bytes);

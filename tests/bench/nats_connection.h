/* Connections to the benchmark's NATS servers. */
#pragma once

#include <nats/nats.h>
#include <stdbool.h>

/* Ends the program unless the call succeeds. */
#define NATS_MUST(call) nats_must(call, #call)
void nats_must(natsStatus status, const char *call);

/* Uses the certificates in ./tls. Unless it batches, each message is sent at once. */
natsConnection *nats_connect(const char *url, bool batches);

#include "tests/bench/nats_connection.h"

#include <err.h>

void nats_must(natsStatus status, const char *call)
{
    if (status != NATS_OK)
        errx(1, "%s: %s", call, natsStatus_GetText(status));
}

natsConnection *nats_connect(const char *url, bool batches)
{
    natsOptions *options = NULL;
    NATS_MUST(natsOptions_Create(&options));
    NATS_MUST(natsOptions_SetURL(options, url));
    NATS_MUST(natsOptions_SetSecure(options, true));
    NATS_MUST(natsOptions_LoadCATrustedCertificates(options, "tls/ca.pem"));
    NATS_MUST(natsOptions_LoadCertificatesChain(options, "tls/node.pem", "tls/node.key"));
    NATS_MUST(natsOptions_SetExpectedHostname(options, "bench"));
    NATS_MUST(natsOptions_SetSendAsap(options, !batches));

    natsConnection *connection = NULL;
    NATS_MUST(natsConnection_Connect(&connection, options));
    natsOptions_Destroy(options);
    return connection;
}

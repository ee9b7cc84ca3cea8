/* nats_request URL SUBJECT BODY
 *
 * Prints the reply, which lets a script use JetStream's administrative API. */
#include <err.h>
#include <stdio.h>

#include "tests/bench/nats_connection.h"

enum { TIMEOUT_MS = 5000 };

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: nats_request URL SUBJECT BODY");

    natsConnection *connection = nats_connect(argv[1], false);
    natsMsg *reply = NULL;
    NATS_MUST(natsConnection_RequestString(&reply, connection, argv[2], argv[3], TIMEOUT_MS));
    printf("%.*s\n", natsMsg_GetDataLength(reply), natsMsg_GetData(reply));
    natsMsg_Destroy(reply);
    natsConnection_Destroy(connection);
    return 0;
}

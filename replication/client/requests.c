#include "replication/client/requests.h"

#include "replication/client/state.h"

void client_repeat_request(struct client *client, uint64_t unique)
{
    saved_commands_keep(&client->runtime->proposals.saved, unique);
}

bool client_request_begun(const struct client *client, uint64_t unique)
{
    return saved_commands_any(&client->runtime->proposals.saved, unique);
}

void client_end_request(struct client *client, uint64_t unique)
{
    saved_commands_forget(&client->runtime->proposals.saved, unique);
}

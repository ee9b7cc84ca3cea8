#include "tools/lib/add_client.h"

#include <stdio.h>
#include <time.h>

#include "replication/host/process.h"
#include "tools/lib/member_list.h"

struct new_client {
    struct target target;
    struct member_list members;
    struct cluster cluster;
    struct credential authority;
};

/* The files are staged first, and replace those of a removed namesake only if the cluster agrees.
 */
static int admit(const struct add_client_options *options, struct new_client *client,
                 struct problem *problem)
{
    client_id id = (client_id)process_random() | CLIENT_ID_MIN;
    struct validity validity = authority_validity(time(NULL));
    client->cluster.joined = client->members.roster;
    snprintf(client->cluster.client, sizeof client->cluster.client, "%s", options->name);

    struct staged_files staged;
    staged_files_begin(&staged);
    bootstrap_stage_client(&staged, options->path, &client->cluster, id, validity,
                           &client->authority);
    bootstrap_stage_client_settings(&staged, options->path, &client->cluster);
    if (staged.problem.code == 0) {
        json_t *request =
            json_pack("{ss ss ss sI sI}", "command", "add-client", "name", options->name, "rules",
                      options->rules, "id", (json_int_t)id, "expiry", (json_int_t)validity.until_s);
        member_list_request(&client->target, request, &client->members, NULL, &staged.problem);
    }
    return staged_files_end(&staged, problem);
}

int add_client_run(const struct add_client_options *options, struct problem *problem)
{
    struct new_client *client = memory_zeroed(sizeof *client);
    int rc = target_find_mount(options->mount_point, &client->target, problem);
    if (rc == 0)
        rc = bootstrap_read(options->path, &client->cluster, &client->authority, problem);
    if (rc == 0)
        rc = member_list_fetch(&client->target, &client->members, problem);
    if (rc == 0)
        rc = member_list_check_cluster(&client->members, &client->target, &client->cluster,
                                       options->path, problem);
    if (rc == 0)
        rc = admit(options, client, problem);
    credential_free(&client->authority);
    free(client);
    return rc;
}

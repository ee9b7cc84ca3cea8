#include "tools/lib/bootstrap.h"

#include <inttypes.h>
#include <openssl/x509.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "replication/base/disk.h"
#include "replication/host/cluster_file.h"
#include "replication/host/directory.h"
#include "replication/host/process.h"

struct bootstrap {
    const char *path;
    const struct cluster *cluster;
    const struct node_settings *settings;
    struct validity validity;
    const struct credential *authority;
    struct staged_files *staged;
};

/* A value with both kinds of quote cannot have come from between quotes, so it needs none. */
static const char *quote_for(const char *value)
{
    if (strchr(value, '"'))
        return strchr(value, '\'') ? "" : "'";
    return strpbrk(value, " #;'\xc2\xef") ? "\"" : "";
}

/* A setting that was not chosen is shown as a comment. */
static void add_text(struct buffer *text, const char *comment, const char *key, const char *value,
                     const char *fallback)
{
    bool chosen = value[0] && strcmp(value, fallback) != 0;
    const char *quote = quote_for(value);
    buffer_format(text, "\n# %s\n%s%s=%s%s%s\n", comment, chosen ? "" : "#", key, quote,
                  chosen ? value : fallback, quote);
}

static void add_number(struct buffer *text, const char *comment, const char *key, uint64_t value,
                       uint64_t fallback)
{
    buffer_format(text, "\n# %s\n%s%s=%" PRIu64 "\n", comment, value == fallback ? "#" : "", key,
                  value);
}

static void format_settings(struct buffer *text, const struct bootstrap *bootstrap, node_id id)
{
    const struct node_settings *settings = bootstrap->settings;
    struct node_settings defaults;
    struct roster roster;
    settings_node_defaults(&defaults);
    cluster_roster(bootstrap->cluster, &roster);

    if (id)
        buffer_format(text, "# The settings of isrfs node %u", roster_number(&roster, id));
    else
        buffer_format(text, "# The settings of isrfs client %s", bootstrap->cluster->client);
    buffer_format(text, ", read when it is mounted. A line that starts\n"
                        "# with # shows a default. Units such as 10s and 512MiB work.\n");
    if (id)
        add_text(text, "Where this node listens. Behind NAT, use 0.0.0.0 with the port.", "listen",
                 settings->listen, roster.address[id]);
    add_text(text, "Holds all that it stores. A relative path starts from this directory.",
             "data.dir", settings->data_dir, "data");
    add_number(text, "A node that is silent for this long is fenced.", "node.timeout.ms",
               settings->timeout_ms, defaults.timeout_ms);
    add_number(text, "Appends leave this much of the disk free.", "disk.reserve.bytes",
               settings->disk_reserve_bytes, defaults.disk_reserve_bytes);
    add_number(text, "'isrfs health' fails once the disk is this full.", "disk.warn.percent",
               settings->disk_warn_percent, defaults.disk_warn_percent);
    add_number(text, "The mount waits this long for a node that has crashed or restarts.",
               "mount.hold.ms", settings->mount_hold_ms, defaults.mount_hold_ms);
    add_number(text, "Under acks=local, so much may wait on this host.", "spool.bytes",
               settings->spool_bytes, defaults.spool_bytes);
    add_number(text, "Its locks and cursors outlast its fencing by this long.", "lock.grace.ms",
               settings->lock_grace_ms, defaults.lock_grace_ms);
    add_number(text, "It reads and repairs all its replicas once in this time.", "scrub.ms",
               settings->scrub_ms, defaults.scrub_ms);
    add_text(text, "Changes with each boot, which tells a reboot from a crash of the process.",
             "boot.id.file", settings->boot_id_file, defaults.boot_id_file);
}

/* cluster.json comes last, so a directory that has one is complete. */
static void write_shared_files(struct bootstrap *bootstrap, const char *directory, node_id id)
{
    struct buffer text = {0};
    credential_format_certificate(&text, bootstrap->authority);
    staged_files_file(bootstrap->staged, directory, AUTHORITY_CERTIFICATE_FILE, &text);
    cluster_file_format(&text, bootstrap->cluster, id);
    staged_files_file(bootstrap->staged, directory, CLUSTER_FILE_NAME, &text);
}

static void write_node(struct bootstrap *bootstrap, node_id id)
{
    struct staged_files *staged = bootstrap->staged;
    struct credential node;
    node_number number = node_number_at(id, cluster_lap(bootstrap->cluster, id));
    if (staged->problem.code < 0 ||
        authority_issue(bootstrap->authority, bootstrap->cluster->id, number, bootstrap->validity,
                        &node, &staged->problem) < 0)
        return;

    char *directory = memory_format("%s/%u", bootstrap->path, number);
    struct buffer text = {0};
    staged_files_directory(staged, directory);
    credential_format_key(&text, &node);
    staged_files_file(staged, directory, NODE_KEY_FILE, &text);
    credential_format_certificate(&text, &node);
    staged_files_file(staged, directory, NODE_CERTIFICATE_FILE, &text);
    format_settings(&text, bootstrap, id);
    staged_files_file(staged, directory, SETTINGS_FILE, &text);
    write_shared_files(bootstrap, directory, id);

    free(directory);
    credential_free(&node);
}

static void set_home(struct cluster *cluster, const char *path)
{
    char *resolved = realpath(path, NULL);
    cluster_file_set_home(cluster, resolved ? resolved : "");
    free(resolved);
}

static int check_no_cluster(const char *path, struct problem *problem)
{
    char *cluster_file = memory_format("%s/" CLUSTER_FILE_NAME, path);
    bool taken = access(cluster_file, F_OK) == 0;
    free(cluster_file);
    if (!taken)
        return 0;
    problem_set(problem, -EEXIST, "a cluster already exists in %s", path);
    return problem_remedy(problem, "it is never overwritten: choose a new directory");
}

int bootstrap_write(const char *path, struct cluster *cluster, const struct node_settings *settings,
                    struct problem *problem)
{
    int rc = check_no_cluster(path, problem);
    if (rc < 0)
        return rc;

    struct clock *clock = process_clock();
    cluster->founded_ns = clock->wall_ns(clock);
    snprintf(cluster->id, sizeof cluster->id, "%016" PRIx64 "%016" PRIx64, process_random(),
             process_random());
    struct credential authority;
    struct staged_files staged;
    struct bootstrap bootstrap = {
        .path = path,
        .cluster = cluster,
        .settings = settings,
        .validity = authority_validity(cluster->founded_ns / NS_PER_MS / 1000),
        .authority = &authority,
        .staged = &staged,
    };
    rc = authority_create(cluster->id, bootstrap.validity, &authority, problem);
    if (rc < 0)
        return rc;

    struct buffer key = {0};
    credential_format_key(&key, &authority);
    staged_files_begin(&staged);
    staged_files_ensure_directory(&staged, path);
    set_home(cluster, path);
    staged_files_file(&staged, path, AUTHORITY_KEY_FILE, &key);
    for (node_id id = 1; id <= cluster->node_count; id++)
        write_node(&bootstrap, id);
    write_shared_files(&bootstrap, path, 0);
    credential_free(&authority);
    return staged_files_end(&staged, problem);
}

void bootstrap_stage_node(struct staged_files *staged, const char *path,
                          const struct cluster *cluster, node_id id,
                          const struct node_settings *settings, const struct credential *authority)
{
    struct validity validity = authority_validity(time(NULL));
    write_node(&(struct bootstrap){path, cluster, settings, validity, authority, staged}, id);
}

void bootstrap_stage_client(struct staged_files *staged, const char *path,
                            const struct cluster *cluster, client_id id, struct validity validity,
                            const struct credential *authority)
{
    struct credential client;
    if (staged->problem.code < 0 ||
        authority_issue_client(authority, cluster, id, validity, &client, &staged->problem) < 0)
        return;

    char *directory = memory_format("%s/" CLIENTS_DIRECTORY "/%s", path, cluster->client);
    struct buffer text = {0};
    staged_files_ensure_directory(staged, directory);
    credential_format_key(&text, &client);
    staged_files_replacement(staged, directory, NODE_KEY_FILE, &text);
    credential_format_certificate(&text, &client);
    staged_files_replacement(staged, directory, NODE_CERTIFICATE_FILE, &text);
    credential_format_certificate(&text, authority);
    staged_files_replacement(staged, directory, AUTHORITY_CERTIFICATE_FILE, &text);
    cluster_file_format(&text, cluster, 0);
    staged_files_replacement(staged, directory, CLUSTER_FILE_NAME, &text);
    free(directory);
    credential_free(&client);
}

void bootstrap_stage_client_settings(struct staged_files *staged, const char *path,
                                     const struct cluster *cluster)
{
    struct node_settings settings;
    settings_node_defaults(&settings);
    char *directory = memory_format("%s/" CLIENTS_DIRECTORY "/%s", path, cluster->client);
    struct buffer text = {0};
    format_settings(&text, &(struct bootstrap){.cluster = cluster, .settings = &settings}, 0);
    staged_files_replacement(staged, directory, SETTINGS_FILE, &text);
    free(directory);
}

static int read_cluster_file(const char *path, struct cluster *cluster, struct problem *problem)
{
    char *file = memory_format("%s/" CLUSTER_FILE_NAME, path);
    struct buffer text = {0};
    node_id self = 0;
    int rc = disk_load(disk_posix(), file, CLUSTER_FILE_BYTES_MAX, &text);
    if (rc < 0)
        problem_set(problem, rc, "cannot read %s: %s", file, strerror(-rc));
    else if ((rc = cluster_file_parse(buffer_slice(&text), cluster, &self, problem)) == 0 && self)
        rc = problem_set(problem, -EINVAL, "%s is the directory of node %u alone", path,
                         node_number_at(self, cluster_lap(cluster, self)));
    else if (rc == 0 && cluster->client[0])
        rc = problem_set(problem, -EINVAL, "%s is the directory of a client", path);
    buffer_free(&text);
    free(file);
    if (rc == 0 || problem->remedy[0])
        return rc;
    return problem_remedy(problem, "give the DIR of 'isrfs init DIR', as the user who owns it");
}

int bootstrap_read(const char *path, struct cluster *cluster, struct credential *authority,
                   struct problem *problem)
{
    *authority = (struct credential){0};
    if (read_cluster_file(path, cluster, problem) < 0)
        return problem->code;
    set_home(cluster, path); /* It may have been moved. */

    authority->certificate = identity_load_certificate(path, AUTHORITY_CERTIFICATE_FILE, problem);
    if (authority->certificate)
        authority->key = identity_load_key(path, AUTHORITY_KEY_FILE, problem);
    if (authority->key && X509_check_private_key(authority->certificate, authority->key) == 1)
        return 0;
    if (authority->key)
        problem_set(problem, -EKEYREJECTED,
                    "%s/" AUTHORITY_KEY_FILE " does not match " AUTHORITY_CERTIFICATE_FILE, path);
    credential_free(authority);
    return problem_remedy(problem, "restore it from a backup of that directory");
}

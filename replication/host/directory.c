#include "replication/host/directory.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "replication/base/disk.h"
#include "replication/host/cluster_file.h"

enum { SETTINGS_BYTES_MAX = MIB };

/* Says where a problem was found. */
static int locate(struct problem *problem, const char *place)
{
    struct problem inner = *problem;
    problem_set(problem, inner.code, "%s: %s", place, inner.cause);
    return problem_remedy(problem, "%s", inner.remedy);
}

static int load(const char *path, size_t size_max, struct buffer *text, struct problem *problem)
{
    /* Opening a FIFO would wait for ever. */
    struct stat status;
    bool special = stat(path, &status) == 0 && !S_ISREG(status.st_mode);
    int rc = special ? -EINVAL : disk_load(disk_posix(), path, size_max, text);
    if (rc == 0)
        return 0;

    problem_set(problem, rc, "cannot read %s: %s", path,
                special ? "it is not a regular file" : strerror(-rc));
    if (rc == -EACCES)
        return problem_remedy(problem, "run as the user who owns the node directory");
    return problem_remedy(problem, "give a whole node directory as 'isrfs init DIR' made it, such "
                                   "as DIR/1");
}

static int read_cluster_file(const char *directory, struct node_directory *out,
                             struct problem *problem)
{
    char *path = memory_format("%s/" CLUSTER_FILE_NAME, directory);
    struct buffer text = {0};
    int rc = load(path, CLUSTER_FILE_BYTES_MAX, &text, problem);
    if (rc == 0 && cluster_file_parse(buffer_slice(&text), &out->cluster, &out->self, problem) < 0)
        rc = locate(problem, path);
    if (rc == 0 && out->self == 0 && !out->cluster.client[0]) {
        problem_set(problem, -EINVAL, "%s is a whole cluster's directory, not a node's", directory);
        rc = problem_remedy(problem, "give one of the numbered directories in it, such as %s/1",
                            directory);
    }
    buffer_free(&text);
    free(path);
    return rc;
}

int node_directory_read_settings(const char *directory, struct node_settings *settings,
                                 struct problem *problem)
{
    char *path = memory_format("%s/" SETTINGS_FILE, directory);
    struct buffer text = {0};
    int rc = load(path, SETTINGS_BYTES_MAX, &text, problem);
    if (rc == 0 && settings_parse(buffer_slice(&text), NULL, settings, problem) < 0)
        rc = locate(problem, path);
    buffer_free(&text);
    free(path);
    return rc;
}

static int make_absolute(char path[static PATH_MAX], const char *base, struct problem *problem)
{
    if (path[0] == '/')
        return 0;
    char *start = realpath(base, NULL);
    int rc = start ? 0 : -errno;
    if (start) {
        char *whole = memory_format("%s/%s", start, path);
        if (strlen(whole) < PATH_MAX)
            memcpy(path, whole, strlen(whole) + 1);
        else
            rc = -ENAMETOOLONG;
        free(whole);
        free(start);
    }
    if (rc == 0)
        return 0;
    problem_set(problem, rc, "cannot find '%.200s' from %s: %s", path, base, strerror(-rc));
    return problem_remedy(problem, "give an absolute path");
}

static int resolve_paths(struct node_settings *settings, const char *base, struct problem *problem)
{
    int rc = make_absolute(settings->data_dir, base, problem);
    return rc < 0 ? rc : make_absolute(settings->boot_id_file, base, problem);
}

/* Takes the next line off `rest`, and stores its address if it is this node's. */
static void take_address(char **rest, node_number self, char out[ADDRESS_BYTES_MAX + 1])
{
    char *line = strsep(rest, "\n");
    struct problem problem;
    struct address_text address;
    if (line && strtoul(line, &line, 10) == self && *line == ' ' &&
        cluster_file_check_address(line + 1, &address, &problem) == 0)
        memcpy(out, address.text, ADDRESS_BYTES_MAX + 1);
}

/* A line is the node's number, a space and an address. A second line has the former address. */
static void read_address(const char *directory, struct node_directory *out)
{
    char *path = memory_format("%s/" ADDRESS_FILE, directory);
    struct buffer text = {0};
    struct problem problem;
    out->former_address[0] = '\0';
    if (load(path, KIB, &text, &problem) == 0) {
        buffer_append(&text, "", 1);
        char *rest = (char *)text.data;
        take_address(&rest, out->number, out->address);
        take_address(&rest, out->number, out->former_address);
    }
    buffer_free(&text);
    free(path);
}

int node_directory_write_address(const char *path, node_number self, const char *address,
                                 const char *former, struct problem *problem)
{
    struct buffer text = {0};
    buffer_format(&text, "%u %s\n", self, address);
    if (former[0])
        buffer_format(&text, "%u %s\n", self, former);
    int rc = disk_replace(disk_posix(), path, ADDRESS_FILE, buffer_slice(&text));
    buffer_free(&text);
    if (rc == 0)
        return 0;
    problem_set(problem, rc, "cannot write %s/" ADDRESS_FILE ": %s", path, strerror(-rc));
    return problem_remedy(problem, "check that disk, or put listen=%s in " SETTINGS_FILE, address);
}

int node_directory_read(const char *path, struct slice overrides, struct node_directory *out,
                        struct problem *problem)
{
    int rc = read_cluster_file(path, out, problem);
    if (rc < 0)
        return rc;

    struct node_settings *settings = &out->settings;
    settings_node_defaults(settings);
    struct roster roster;
    cluster_roster(&out->cluster, &roster);
    out->number = roster_number(&roster, out->self);
    memcpy(out->address, roster.address[out->self], sizeof out->address);
    read_address(path, out);
    memcpy(settings->listen, out->address, sizeof settings->listen);
    snprintf(settings->data_dir, sizeof settings->data_dir, "data");

    rc = node_directory_read_settings(path, settings, problem);
    if (rc == 0)
        rc = resolve_paths(settings, path, problem);
    if (rc == 0 && settings_parse(overrides, NULL, settings, problem) < 0)
        rc = locate(problem, "--set");
    return rc < 0 ? rc : resolve_paths(settings, ".", problem);
}

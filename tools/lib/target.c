#include "tools/lib/target.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fs/mount_point.h"
#include "fs/virtual/control_protocol.h"
#include "replication/base/text.h"
#include "tools/lib/topic.h"

static bool is_mount_point(const char *resolved)
{
    struct mounted mounted;
    return mount_point_find(resolved, &mounted) && strcmp(mounted.type, MOUNT_TYPE) == 0;
}

int target_find(const char *path, struct target *target, struct problem *problem)
{
    char whole[PATH_MAX];
    int rc = mount_point_resolve(path, whole);
    target->name[0] = '\0';
    if (rc == 0 && is_mount_point(whole)) {
        snprintf(target->mount_point, sizeof target->mount_point, "%s", whole);
        return 0;
    }

    /* A partition may be named as "." or through a link; a topic is no directory at all. */
    if (rc < 0)
        snprintf(whole, sizeof whole, "%s", path);
    char *copy = memory_string(whole);
    snprintf(target->name, sizeof target->name, "%s", basename(copy));
    free(copy);
    if (mount_point_resolve(dirname(whole), target->mount_point) == 0 &&
        is_mount_point(target->mount_point))
        return 0;

    if (rc < 0 && rc != -ENOENT)
        problem_set(problem, rc, "cannot use %s: %s", text_escape(path).text, strerror(-rc));
    else
        problem_set(problem, -EINVAL, "%s is not an isrfs mount, nor a name directly in one",
                    text_escape(path).text);
    return problem_remedy(problem, "'findmnt -t " MOUNT_TYPE "' lists the mounts");
}

int target_find_mount(const char *path, struct target *target, struct problem *problem)
{
    int rc = target_find(path, target, problem);
    if (rc < 0 || !target->name[0])
        return rc;
    problem_set(problem, -EINVAL, "%s is not a mount point", text_escape(path).text);
    return problem_remedy(problem, "give %s", text_escape(target->mount_point).text);
}

int target_explain(const struct target *target, int error, struct problem *problem)
{
    struct escaped_text where = text_escape(target->mount_point);
    if (error == ENOTCONN || error == ECONNABORTED) {
        problem_set(problem, -error, "the node at %s has stopped", where.text);
        return problem_remedy(problem, "start it again with 'isrfs mount'");
    }
    problem_set(problem, -error, "cannot reach the node at %s: %s", where.text, strerror(error));
    if (error == EACCES)
        return problem_remedy(problem, "run this as root, or as the user who mounted it");
    if (error == EROFS)
        return problem_remedy(problem, "use a mount that is not read-only");
    return -error;
}

int target_open(const struct target *target, const char *name, int flags, struct problem *problem)
{
    char *path = memory_format("%s/.cluster/%s", target->mount_point, name);
    int fd = open(path, flags | O_CLOEXEC);
    int error = errno;
    free(path);
    return fd >= 0 ? fd : target_explain(target, error, problem);
}

static int read_json(const struct target *target, int fd, json_t **out, struct problem *problem)
{
    struct buffer text = {0};
    char block[64 * KIB];
    ssize_t size;
    while ((size = read(fd, block, sizeof block)) > 0)
        buffer_append(&text, block, (size_t)size);
    int error = errno;
    json_t *root = json_loadb((const char *)text.data, text.size, 0, NULL);
    buffer_free(&text);
    if (size < 0 && !root) /* A node may stop as soon as it has answered. */
        return target_explain(target, error, problem);

    json_int_t version = json_integer_value(json_object_get(root, "version"));
    if (version != CONTROL_VERSION) {
        json_decref(root);
        problem_set(problem, -EPROTONOSUPPORT,
                    "the node answers in version %lld, and this program reads %d", version,
                    CONTROL_VERSION);
        return problem_remedy(problem, "use the isrfs program that the node runs");
    }
    *out = root;
    return 0;
}

int target_read(const struct target *target, const char *name, json_t **out,
                struct problem *problem)
{
    int fd = target_open(target, name, O_RDONLY, problem);
    if (fd < 0)
        return fd;
    int rc = read_json(target, fd, out, problem);
    close(fd);
    return rc;
}

static const char *name_of(const json_t *partition)
{
    const char *name = json_string_value(json_object_get(partition, "name"));
    return name ? name : "";
}

static int compare_partitions(const void *a, const void *b)
{
    return topic_compare(name_of(*(json_t *const *)a), name_of(*(json_t *const *)b));
}

static json_t *select_partitions(const json_t *all, const char *name)
{
    json_t **chosen = memory_zeroed(json_array_size(all) * sizeof(json_t *));
    size_t count = 0;
    size_t i;
    json_t *partition;
    json_array_foreach(all, i, partition) {
        if (strcmp(name_of(partition), name) == 0) {
            chosen[0] = partition;
            count = 1;
            break;
        }
        if (!name[0] || topic_holds(name, name_of(partition)))
            chosen[count++] = partition;
    }
    qsort(chosen, count, sizeof(json_t *), compare_partitions);

    json_t *selection = json_array();
    for (i = 0; i < count; i++)
        json_array_append(selection, chosen[i]);
    free(chosen);
    return selection;
}

int target_partitions(const struct target *target, json_t **partitions, struct problem *problem)
{
    json_t *layout = NULL;
    int rc = target_read(target, LAYOUT_NAME, &layout, problem);
    if (rc < 0)
        return rc;

    *partitions = select_partitions(json_object_get(layout, "partitions"), target->name);
    json_decref(layout);
    if (json_array_size(*partitions) > 0 || !target->name[0])
        return 0;
    json_decref(*partitions);
    problem_set(problem, -ENOENT, "there is no partition or topic '%s'",
                text_escape(target->name).text);
    return problem_remedy(problem, "'isrfs describe %s' lists them",
                          text_escape(target->mount_point).text);
}

int target_names(const struct target *target, json_t **names, struct problem *problem)
{
    json_t *partitions;
    int rc = target_partitions(target, &partitions, problem);
    if (rc < 0)
        return rc;
    *names = json_array();
    size_t i;
    json_t *partition;
    json_array_foreach(partitions, i, partition)
        json_array_append(*names, json_object_get(partition, "name"));
    json_decref(partitions);
    return 0;
}

int target_status(const struct target *target, const char *name, json_t **status,
                  struct problem *problem)
{
    char *path = memory_format("partitions/%s/status.json", name);
    int rc = target_read(target, path, status, problem);
    free(path);
    return rc;
}

json_t *target_placement(const struct placement *placement)
{
    json_t *nodes = json_array();
    for (uint32_t i = 0; i < placement->count; i++)
        json_array_append_new(nodes, json_integer(placement->nodes[i]));
    return nodes;
}

void target_format_nodes(struct buffer *text, const json_t *nodes)
{
    size_t i;
    json_t *id;
    json_array_foreach(nodes, i, id)
        buffer_format(text, i ? ",%lld" : "%lld", json_integer_value(id));
}

static int write_all(const struct target *target, int fd, const char *text, struct problem *problem)
{
    for (size_t left = strlen(text); left > 0;) {
        ssize_t size = write(fd, text, left);
        if (size < 0)
            return target_explain(target, errno, problem);
        text += size;
        left -= (size_t)size;
    }
    return 0;
}

int target_request(const struct target *target, json_t *request, json_t **answer,
                   struct problem *problem)
{
    json_object_set_new(request, "version", json_integer(CONTROL_VERSION));
    char *text = json_dumps(request, JSON_COMPACT);
    json_decref(request);
    if (!text)
        return problem_set(problem, -ENOMEM, "out of memory");

    int fd = target_open(target, CONTROL_NAME, O_RDWR, problem);
    int rc = fd < 0 ? fd : write_all(target, fd, text, problem);
    if (rc == 0)
        rc = read_json(target, fd, answer, problem);
    if (fd >= 0)
        close(fd);
    free(text);
    return rc;
}

int target_request_checked(const struct target *target, json_t *request, json_t **first,
                           struct problem *problem)
{
    json_t *answer;
    int rc = target_request(target, request, &answer, problem);
    if (rc < 0)
        return rc;

    const json_t *results = json_object_get(answer, "results");
    bool failed = target_problem(answer, problem);
    for (size_t i = 0; !failed && i < json_array_size(results); i++)
        failed = target_problem(json_array_get(results, i), problem);
    if (!failed && first)
        *first = json_incref(json_array_get(results, 0));
    json_decref(answer);
    return failed ? problem->code : 0;
}

bool target_problem(const json_t *object, struct problem *problem)
{
    json_t *found = json_object_get(object, "problem");
    if (!found)
        return false;
    int error = EPROTO;
    const char *cause = "the node gave no reason";
    const char *remedy = "";
    json_unpack(found, "{si ss ss}", "errno", &error, "cause", &cause, "remedy", &remedy);
    problem_set(problem, -error, "%s", cause);
    problem_remedy(problem, "%s", remedy);
    return true;
}

#include "tools/lib/staged_files.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

#include "replication/base/disk.h"

struct staged_path {
    char *path;
    char *replaces; /* A path, or NULL. */
    struct staged_path *next;
};

static void fail(struct staged_files *staged, const char *path, int error)
{
    problem_set(&staged->problem, error, "cannot create %s: %s", path, strerror(-error));
    problem_remedy(&staged->problem,
                   error == -EEXIST
                       ? "nothing is overwritten: choose a new directory"
                       : "choose a directory where this user may write, with free space");
}

static void remember(struct staged_files *staged, const char *path)
{
    struct staged_path *entry = memory_zeroed(sizeof *entry);
    entry->path = memory_string(path);
    LL_PREPEND(staged->made, entry);
}

void staged_files_begin(struct staged_files *staged)
{
    *staged = (struct staged_files){0};
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &staged->signals_before);
}

void staged_files_directory(struct staged_files *staged, const char *path)
{
    if (staged->problem.code < 0)
        return;
    if (mkdir(path, 0700) < 0)
        fail(staged, path, -errno);
    else
        remember(staged, path);
}

void staged_files_ensure_directory(struct staged_files *staged, const char *path)
{
    char *prefix = memory_string(path);
    for (size_t size = 0; path[size];) {
        size += strspn(path + size, "/");
        size += strcspn(path + size, "/");
        prefix[size] = '\0';
        if (access(prefix, F_OK) < 0)
            staged_files_directory(staged, prefix);
        prefix[size] = path[size];
    }
    free(prefix);
}

static int write_new(struct staged_files *staged, const char *path, struct slice content)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    remember(staged, path);
    struct disk *disk = disk_posix();
    int rc = disk->write(disk, fd, content.data, content.size, 0);
    close(fd);
    return rc;
}

void staged_files_file(struct staged_files *staged, const char *directory, const char *name,
                       struct buffer *content)
{
    char *path = memory_format("%s/%s", directory, name);
    int rc = staged->problem.code < 0 ? 0 : write_new(staged, path, buffer_slice(content));
    if (rc < 0)
        fail(staged, path, rc);
    if (content->data)
        explicit_bzero(content->data, content->size);
    buffer_free(content);
    free(path);
}

void staged_files_replacement(struct staged_files *staged, const char *directory, const char *name,
                              struct buffer *content)
{
    char *interim = memory_format("%s.%d.new", name, getpid());
    staged_files_file(staged, directory, interim, content);
    free(interim);
    if (staged->problem.code < 0)
        return;

    struct staged_path *entry = staged->made;
    struct stat status;
    entry->replaces = memory_format("%s/%s", directory, name);
    if (geteuid() == 0 &&
        (stat(directory, &status) < 0 || lchown(entry->path, status.st_uid, status.st_gid) < 0))
        fail(staged, entry->path, -errno);
}

static int sync_path(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int rc = fsync(fd) < 0 ? -errno : 0;
    close(fd);
    return rc;
}

/* A directory that was there before may be closed to reading, and then cannot be synced. */
static void make_durable(struct staged_files *staged, const char *path)
{
    char *copy = memory_string(path);
    int rc = sync_path(path);
    if (rc == 0)
        rc = sync_path(dirname(copy));
    if (rc < 0 && rc != -EACCES)
        fail(staged, path, rc);
    free(copy);
}

static void put_in_place(struct staged_files *staged, const struct staged_path *entry)
{
    if (!entry->replaces)
        return;
    if (rename(entry->path, entry->replaces) < 0)
        fail(staged, entry->replaces, -errno);
    else
        make_durable(staged, entry->replaces);
}

int staged_files_end(struct staged_files *staged, struct problem *problem)
{
    for (struct staged_path *each = staged->made; each && staged->problem.code == 0;
         each = each->next)
        make_durable(staged, each->path);
    for (struct staged_path *each = staged->made; each && staged->problem.code == 0;
         each = each->next)
        put_in_place(staged, each);

    while (staged->made) {
        struct staged_path *entry = staged->made;
        staged->made = entry->next;
        if (staged->problem.code < 0)
            remove(entry->path);
        free(entry->path);
        free(entry->replaces);
        free(entry);
    }
    pthread_sigmask(SIG_SETMASK, &staged->signals_before, NULL);
    *problem = staged->problem;
    return problem->code;
}

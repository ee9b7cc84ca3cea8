#include "tools/staged_files.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

#include "replication/base/disk.h"

struct drafted {
    char *path;
    char *replaces; /* A path, or NULL. */
    struct drafted *next;
};

static void fail(struct draft *draft, const char *path, int error)
{
    problem_set(&draft->problem, error, "cannot create %s: %s", path, strerror(-error));
    problem_remedy(&draft->problem,
                   error == -EEXIST
                       ? "nothing is overwritten: choose a new directory"
                       : "choose a directory where this user may write, with free space");
}

static void remember(struct draft *draft, const char *path)
{
    struct drafted *drafted = memory_zeroed(sizeof *drafted);
    drafted->path = memory_string(path);
    LL_PREPEND(draft->made, drafted);
}

void draft_begin(struct draft *draft)
{
    *draft = (struct draft){0};
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &draft->signals_before);
}

void draft_directory(struct draft *draft, const char *path)
{
    if (draft->problem.code < 0)
        return;
    if (mkdir(path, 0700) < 0)
        fail(draft, path, -errno);
    else
        remember(draft, path);
}

void draft_ensure_directory(struct draft *draft, const char *path)
{
    char *prefix = memory_string(path);
    for (size_t size = 0; path[size];) {
        size += strspn(path + size, "/");
        size += strcspn(path + size, "/");
        prefix[size] = '\0';
        if (access(prefix, F_OK) < 0)
            draft_directory(draft, prefix);
        prefix[size] = path[size];
    }
    free(prefix);
}

static int write_new(struct draft *draft, const char *path, struct slice content)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    remember(draft, path);
    struct disk *disk = disk_posix();
    int rc = disk->write(disk, fd, content.data, content.size, 0);
    close(fd);
    return rc;
}

void draft_file(struct draft *draft, const char *directory, const char *name,
                struct buffer *content)
{
    char *path = memory_format("%s/%s", directory, name);
    int rc = draft->problem.code < 0 ? 0 : write_new(draft, path, buffer_slice(content));
    if (rc < 0)
        fail(draft, path, rc);
    if (content->data)
        explicit_bzero(content->data, content->size);
    buffer_free(content);
    free(path);
}

void draft_replacement(struct draft *draft, const char *directory, const char *name,
                       struct buffer *content)
{
    char *interim = memory_format("%s.%d.new", name, getpid());
    draft_file(draft, directory, interim, content);
    free(interim);
    if (draft->problem.code < 0)
        return;

    struct drafted *drafted = draft->made;
    struct stat status;
    drafted->replaces = memory_format("%s/%s", directory, name);
    if (geteuid() == 0 &&
        (stat(directory, &status) < 0 || lchown(drafted->path, status.st_uid, status.st_gid) < 0))
        fail(draft, drafted->path, -errno);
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
static void make_durable(struct draft *draft, const char *path)
{
    char *copy = memory_string(path);
    int rc = sync_path(path);
    if (rc == 0)
        rc = sync_path(dirname(copy));
    if (rc < 0 && rc != -EACCES)
        fail(draft, path, rc);
    free(copy);
}

static void put_in_place(struct draft *draft, const struct drafted *drafted)
{
    if (!drafted->replaces)
        return;
    if (rename(drafted->path, drafted->replaces) < 0)
        fail(draft, drafted->replaces, -errno);
    else
        make_durable(draft, drafted->replaces);
}

int draft_end(struct draft *draft, struct problem *problem)
{
    for (struct drafted *each = draft->made; each && draft->problem.code == 0; each = each->next)
        make_durable(draft, each->path);
    for (struct drafted *each = draft->made; each && draft->problem.code == 0; each = each->next)
        put_in_place(draft, each);

    while (draft->made) {
        struct drafted *drafted = draft->made;
        draft->made = drafted->next;
        if (draft->problem.code < 0)
            remove(drafted->path);
        free(drafted->path);
        free(drafted->replaces);
        free(drafted);
    }
    pthread_sigmask(SIG_SETMASK, &draft->signals_before, NULL);
    *problem = draft->problem;
    return problem->code;
}

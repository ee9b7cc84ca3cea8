#include "tools/lib/dead_letter.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "fs/streams/cursor_ioctl.h"
#include "replication/base/memory.h"
#include "replication/base/text.h"

static int explain(const struct dead_letter *file, int rc, struct problem *problem)
{
    return problem_set(problem, rc, "cannot write the dead-letter file %s: %s",
                       text_escape(file->path).text, strerror(-rc));
}

/* Fails for a descriptor that is not isrfs's. */
static bool locate(const struct dead_letter *file, int descriptor, struct cursor_location *location)
{
    *location = (struct cursor_location){0};
    snprintf(location->cursor, sizeof location->cursor, "%s", file->cursor);
    snprintf(location->file, sizeof location->file, "%s", file->file_name);
    struct statfs system;
    return fstatfs(descriptor, &system) == 0 && system.f_type == FUSE_SUPER_MAGIC &&
           ioctl(descriptor, CURSOR_LOCATE, location) == 0;
}

/* Paths cannot tell: the file may be a rotated one, or be reached through another mount. */
static bool feeds_queue(const struct dead_letter *file, const struct cursor_location *ours,
                        int queue)
{
    struct cursor_location theirs;
    return locate(file, queue, &theirs) && strcmp(ours->cluster, theirs.cluster) == 0 &&
           ours->partition == theirs.partition && strcmp(ours->file, theirs.file) == 0;
}

/* After `>FILE` or `2>FILE`, output would go on at its own position, over the dead letters. */
static void make_output_append(const struct stat *file)
{
    for (int output = STDOUT_FILENO; output <= STDERR_FILENO; output++) {
        struct stat status;
        if (fstat(output, &status) == 0 && status.st_dev == file->st_dev &&
            status.st_ino == file->st_ino)
            fcntl(output, F_SETFL, fcntl(output, F_GETFL) | O_APPEND);
    }
}

/* Returns a descriptor, which the caller closes unless it is the stream, or a negative errno. */
static int open_file(struct dead_letter *file, int queue, struct problem *problem)
{
    if (file->stream >= 0)
        return file->stream;
    int descriptor =
        open(file->path, O_WRONLY | O_APPEND | O_CREAT | O_NOCTTY | O_CLOEXEC, file->mode);
    if (descriptor < 0)
        return explain(file, -errno, problem);
    struct cursor_location location;
    file->replicated = locate(file, descriptor, &location);
    if (file->replicated && feeds_queue(file, &location, queue)) {
        close(descriptor);
        problem_set(problem, -EINVAL, "the dead-letter file %s is one that cursor %s reads",
                    text_escape(file->path).text, file->cursor);
        return problem_remedy(problem, "name another, or failed records would come back for ever");
    }

    struct stat status;
    if (fstat(descriptor, &status) < 0)
        return descriptor;
    if (S_ISREG(status.st_mode))
        make_output_append(&status);
    else
        file->stream = descriptor;
    return descriptor;
}

int dead_letter_check(struct dead_letter *file, int queue, struct problem *problem)
{
    int descriptor = open_file(file, queue, problem);
    if (descriptor >= 0 && descriptor != file->stream)
        close(descriptor);
    return MIN(descriptor, 0);
}

/* A full disk or a crash can leave a local file so. One that we may not read counts as whole. */
static bool ends_in_mid_line(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    char last = '\n';
    bool known = lseek(descriptor, -1, SEEK_END) >= 0 && read(descriptor, &last, 1) == 1;
    close(descriptor);
    return known && last != '\n';
}

static int write_all(int descriptor, struct slice bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t size = write(descriptor, bytes.data + done, bytes.size - done);
        if (size < 0)
            return -errno;
        done += (size_t)size;
    }
    return 0;
}

/* Lines of text must not join their neighbours in the file. */
static int write_records(const struct dead_letter *file, int descriptor, struct slice records)
{
    if (records.size == 0 || memchr(records.data, '\0', records.size))
        return write_all(descriptor, records);

    struct buffer lines = {0};
    if (descriptor != file->stream && ends_in_mid_line(file->path))
        buffer_append(&lines, "\n", 1);
    buffer_append(&lines, records.data, records.size);
    if (records.data[records.size - 1] != '\n')
        buffer_append(&lines, "\n", 1);
    int rc = write_all(descriptor, buffer_slice(&lines));
    buffer_free(&lines);
    return rc;
}

/* The name may be new. A directory that we may not read cannot be synced. */
static int sync_name(const char *path)
{
    char *whole = realpath(path, NULL);
    int directory = whole ? open(dirname(whole), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    free(whole);
    if (directory < 0)
        return 0;
    int rc = fsync(directory) < 0 && errno != EINVAL ? -errno : 0;
    close(directory);
    return rc;
}

static int sync_and_close(const struct dead_letter *file, int descriptor)
{
    int rc = fsync(descriptor) < 0 ? -errno : sync_name(file->path);
    return close(descriptor) < 0 && rc == 0 ? -errno : rc;
}

int dead_letter_append(struct dead_letter *file, int queue, struct slice records,
                       struct problem *problem)
{
    int descriptor = open_file(file, queue, problem);
    if (descriptor < 0)
        return descriptor;
    int rc = write_records(file, descriptor, records);
    if (descriptor != file->stream && rc == 0)
        rc = sync_and_close(file, descriptor);
    else if (descriptor != file->stream)
        close(descriptor);
    return rc < 0 ? explain(file, rc, problem) : 0;
}

bool dead_letter_outage(const struct dead_letter *file, int rc)
{
    return file->replicated && (rc == -EROFS || rc == -ETIMEDOUT || rc == -EIO);
}

void dead_letter_close(struct dead_letter *file)
{
    if (file->stream >= 0)
        close(file->stream);
    file->stream = -1;
}

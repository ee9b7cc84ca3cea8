#include "replication/log/lost_found.h"

#include <inttypes.h>
#include <string.h>

#include "replication/log/state.h"
#include "replication/log/store.h"

enum { COPY_BYTES = 256 * KIB, LABEL_BYTES_MAX = 128 };

struct label {
    char text[LABEL_BYTES_MAX + 1];
};

/* The file's name, with _ for each character that could mean something in a path or to a terminal.
 */
static struct label label_of(const struct log *log, uint64_t file)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    const struct log_observer *observer = &log->observer;
    const char *name = observer->file_name ? observer->file_name(observer->context, file) : NULL;
    name = name ? name : "unnamed";

    struct label label = {""};
    for (size_t i = 0; name[i] && i < LABEL_BYTES_MAX; i++)
        label.text[i] = (char)(strchr(plain, name[i]) ? name[i] : '_');
    return label;
}

/* Returns the descriptor of a new file. An earlier copy is never overwritten. */
static int create_copy(struct log *log, const char *directory, uint64_t file)
{
    struct disk *disk = log->store->disk;
    for (unsigned copy = 1;; copy++) {
        char *path = memory_format("%s/%" PRIu64 "-%" PRIu64 ".%u-%s", directory, log->state.leo,
                                   file, copy, label_of(log, file).text);
        int fd = disk->open(disk, path, DISK_READ);
        bool taken = fd >= 0;
        if (taken)
            disk->close(disk, fd);
        else if (fd == -ENOENT)
            fd = disk->open(disk, path, DISK_CREATE_BULK);
        free(path);
        if (!taken)
            return fd;
    }
}

static int copy_bytes(struct log *log, const char *directory, uint64_t file, struct span span)
{
    struct disk *disk = log->store->disk;
    int fd = create_copy(log, directory, file);
    if (fd < 0)
        return fd;

    uint8_t *bytes = memory_resize(NULL, COPY_BYTES);
    int rc = 0;
    for (uint64_t at = span.start; rc == 0 && at < span.end; at += COPY_BYTES) {
        struct extent extent = {disk_file_of(DISK_FILE_DATA, file), at,
                                MIN(span.end - at, COPY_BYTES)};
        ssize_t count = log_dir_read(&log->dir, extent, bytes, NULL);
        rc = count < 0 ? (int)count
                       : disk->write_bulk(disk, fd, bytes, (size_t)count, at - span.start);
    }
    if (rc == 0)
        rc = disk->sync(disk, fd);
    disk->close(disk, fd);
    free(bytes);
    return rc;
}

static int save_file(struct log *log, const char *directory, const struct log_summary_file *file,
                     uint64_t *saved_bytes)
{
    int64_t size = log_dir_size(&log->dir, disk_file_of(DISK_FILE_DATA, file->id));
    struct span span = {file->end[VIEW_LEO].size, (uint64_t)MAX(size, 0)};
    if (span.end <= span.start)
        return (int)MIN(size, 0);

    int rc = *saved_bytes ? 0 : disk_ensure_directory(log->store->disk, directory);
    *saved_bytes += span.end - span.start;
    return rc < 0 ? rc : copy_bytes(log, directory, file->id, span);
}

int log_save_cut_bytes(struct log *log)
{
    struct disk *disk = log->store->disk;
    char *directory =
        memory_format("%s%s", log->store->lost_directory, strrchr(log->dir.path, '/'));
    uint64_t saved_bytes = 0;
    int rc = 0;
    for (struct log_summary_file *file = log->summary.changed; file && rc == 0;
         file = file->changed_next) {
        if (!file->removed)
            rc = save_file(log, directory, file, &saved_bytes);
    }
    if (rc == 0 && saved_bytes)
        rc = disk->sync_directory(disk, directory);

    if (rc == 0 && saved_bytes) {
        struct problem problem;
        problem_set(&problem, -ESTALE,
                    "records from offset %" PRIu64 " on were cut from this replica; their %" PRIu64
                    " bytes are saved in %s",
                    log->state.leo, saved_bytes, directory);
        problem_remedy(&problem, "append again any lines that are missing, then delete the copy");
        log_report(log, &problem);
    }
    free(directory);
    return rc;
}

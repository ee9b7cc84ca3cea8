#include "replication/node/view_file.h"

#include "replication/base/checksum.h"
#include "replication/client/ledger_kinds.h"
#include "replication/runtime/runtime.h"

#define VIEW_FILE "view"

enum { SYNC_DELAY_MS = 500, RETRY_MS = 60000, SLACK_BYTES = 256 * KIB, FILE_BYTES_MAX = 512 * MIB };

/* It owns all that it uses, because it may outlive the file. */
struct view_sync {
    struct job job;
    struct view_file *file; /* NULL once that has closed. */
    struct disk *disk;
    char *directory;
};

static void code_record(struct codec *codec, struct slice *update)
{
    uint32_t sum = codec_decoding(codec) ? 0 : checksum(0, update->data, update->size);
    codec_u32(codec, &sum);
    codec_slice(codec, update, FILE_BYTES_MAX);
    if (codec_decoding(codec) && !codec->failed)
        codec_require(codec, update->size > 0 && sum == checksum(0, update->data, update->size));
}

void view_file_open(struct view_file *file, struct runtime *runtime, struct ledger *ledger,
                    const char *directory, int (*apply)(void *context, struct slice update),
                    void *context)
{
    *file = (struct view_file){
        .runtime = runtime, .ledger = ledger, .directory = memory_string(directory), .fd = -1};
    char *path = memory_format("%s/" VIEW_FILE, directory);
    struct buffer content = {0};
    const struct ledger_value *saved =
        ledger_damaged_bytes(ledger) ? NULL : ledger_find(ledger, SAVED_VIEW_FILE, 0);
    int rc = saved ? 0 : disk_load(runtime->options.disk, path, FILE_BYTES_MAX, &content);
    struct codec codec = codec_decoder(saved ? saved->bytes : buffer_slice(&content));
    while (rc == 0 && codec.input.size > 0) {
        struct slice update = {0};
        code_record(&codec, &update);
        rc = codec.failed ? -EBADMSG : apply(context, update);
    }
    buffer_free(&content);
    free(path);
}

static void close_descriptor(struct view_file *file)
{
    if (file->fd >= 0)
        file->runtime->options.disk->close(file->runtime->options.disk, file->fd);
    file->fd = -1;
}

void view_file_close(struct view_file *file)
{
    if (!file->runtime)
        return;
    if (file->sync)
        file->sync->file = NULL;
    timer_cancel(&file->runtime->timers, &file->timer);
    close_descriptor(file);
    free(file->directory);
}

/* Syncing */

static void sync_soon(struct view_file *file);

static void run_sync(struct job *job)
{
    const struct view_sync *sync = CONTAINER_OF(job, struct view_sync, job);
    struct disk *disk = sync->disk;
    char *path = memory_format("%s/" VIEW_FILE, sync->directory);
    int fd = disk->open(disk, path, DISK_WRITE);
    if (fd >= 0) {
        disk->sync(disk, fd);
        disk->close(disk, fd);
    }
    disk->sync_directory(disk, sync->directory);
    free(path);
}

static void on_synced(struct job *job)
{
    struct view_sync *sync = CONTAINER_OF(job, struct view_sync, job);
    if (sync->file) {
        sync->file->sync = NULL;
        sync_soon(sync->file);
    }
    free(sync->directory);
    free(sync);
}

static void begin_sync(struct timer *timer)
{
    struct view_file *file = CONTAINER_OF(timer, struct view_file, timer);
    const struct runtime_options *options = &file->runtime->options;
    file->unsynced = false;
    file->sync = memory_zeroed(sizeof *file->sync);
    *file->sync = (struct view_sync){.job = {.run = run_sync, .done = on_synced},
                                     .file = file,
                                     .disk = options->disk,
                                     .directory = memory_string(file->directory)};
    options->workers->submit(options->workers, &file->sync->job);
}

static void sync_soon(struct view_file *file)
{
    struct runtime *runtime = file->runtime;
    if (file->unsynced && !file->sync && timer_due_ms(&runtime->timers, &file->timer) == NEVER)
        timer_set(&runtime->timers, &file->timer, runtime_now(runtime) + SYNC_DELAY_MS, begin_sync);
}

/* Writing */

static int replace(struct view_file *file, const char *path, struct slice record)
{
    struct disk *disk = file->runtime->options.disk;
    char *new_path = memory_format("%s.new", path);
    close_descriptor(file);
    disk->remove(disk, new_path);
    int rc = file->fd = disk->open(disk, new_path, DISK_CREATE);
    if (rc >= 0)
        rc = disk->write(disk, file->fd, record.data, record.size, 0);
    if (rc >= 0)
        rc = disk->rename(disk, new_path, path);
    free(new_path);
    return rc;
}

/* A view that lacks an update may show a lock that was lost, so after a failure there is none. */
static void write_to_disk(struct view_file *file, struct slice record, bool is_snapshot)
{
    struct disk *disk = file->runtime->options.disk;
    char *path = memory_format("%s/" VIEW_FILE, file->directory);
    int rc = is_snapshot ? replace(file, path, record)
                         : disk->write(disk, file->fd, record.data, record.size, file->size);
    if (rc < 0) {
        close_descriptor(file);
        disk->remove(disk, path);
    }
    free(path);
    file->unsynced = true;
    sync_soon(file);
}

void view_file_add(struct view_file *file, struct slice update, bool is_snapshot)
{
    struct buffer record = {0};
    struct codec codec = codec_encoder(&record);
    code_record(&codec, &update);
    if (is_snapshot || file->fd >= 0)
        write_to_disk(file, buffer_slice(&record), is_snapshot);
    if (is_snapshot) {
        file->size = 0;
        file->snapshot_size = record.size;
        file->retry_ms = file->fd < 0 ? runtime_now(file->runtime) + RETRY_MS : 0;
        ledger_remove(file->ledger, SAVED_VIEW_FILE, 0);
    }
    if (file->retry_ms)
        ledger_append(file->ledger, SAVED_VIEW_FILE, 0, buffer_slice(&record));
    if (is_snapshot || file->retry_ms)
        ledger_commit(file->ledger);
    file->size += record.size;
    buffer_free(&record);
}

bool view_file_wants_snapshot(const struct view_file *file)
{
    return file->size > 2 * file->snapshot_size + SLACK_BYTES ||
           (file->fd < 0 && runtime_now(file->runtime) >= file->retry_ms);
}

#include "replication/quorum/quorum_log_file.h"

#include <string.h>

#include "replication/quorum/quorum_block.h"

#define FILE_NAME "journal"

enum {
    SEAL_COUNT = 2,
    SEAL_BYTES = QUORUM_BLOCK_HEADER_BYTES + 24,
    SEALS_BYTES = SEAL_COUNT * SEAL_BYTES,
    FILE_BYTES_MAX = 8 * QUORUM_SNAPSHOT_BYTES_MAX,
    ZEROS_BYTES_MIN = 4 * KIB,
    ZEROS_BYTES_MAX = 64 * KIB,
};

struct seal {
    uint64_t size;
    struct quorum_position last;
};

static void code_seal(struct codec *codec, struct seal *seal)
{
    codec_u64(codec, &seal->size);
    quorum_code_position(codec, &seal->last);
    codec_require(codec, seal->size > SEALS_BYTES);
}

static void code_indexed_entry(struct codec *codec, uint64_t *index, struct quorum_entry *entry)
{
    quorum_code_counter(codec, index);
    quorum_code_entry(codec, entry);
}

void quorum_log_file_init(struct quorum_log_file *file, struct disk *disk, const char *directory)
{
    *file = (struct quorum_log_file){
        .disk = disk,
        .directory = memory_string(directory),
        .path = memory_format("%s/" FILE_NAME, directory),
        .fd = -1,
    };
}

void quorum_log_file_close(struct quorum_log_file *file)
{
    if (file->fd >= 0)
        file->disk->close(file->disk, file->fd);
    free(file->path);
    free(file->directory);
}

/* Leaves `seal` alone unless it is sound. */
static int take_seal(struct slice input, struct seal *seal, const char *path,
                     struct problem *problem)
{
    struct codec body;
    int rc = quorum_block_take(&input, &body, path, problem);
    if (rc < 0)
        return rc;

    struct seal found;
    code_seal(&body, &found);
    if (!codec_complete(&body))
        return -EBADMSG;
    *seal = found;
    return 0;
}

static bool load_snapshot(struct codec *body, struct quorum_log *log)
{
    struct quorum_snapshot snapshot = {0};
    quorum_code_snapshot(body, &snapshot, QUORUM_SNAPSHOT_BYTES_MAX);
    if (codec_complete(body) && snapshot.last.index != 0)
        quorum_log_compact(log, &snapshot, 0);
    return codec_complete(body);
}

static bool load_entry(struct codec *body, struct quorum_log *log)
{
    uint64_t index;
    struct quorum_entry entry;
    code_indexed_entry(body, &index, &entry);

    struct quorum_position last = quorum_log_last(log);
    if (!codec_complete(body) || index != last.index + 1 || entry.term < last.term ||
        (index == 1 && entry.kind != QUORUM_ENTRY_MEMBERS))
        return false;
    quorum_log_append(log, &entry);
    return true;
}

/* Loads the blocks after the seals, and sets the file's size to the end of the last good one. */
static int load_blocks(struct quorum_log_file *file, struct slice content, struct quorum_log *log,
                       struct problem *problem)
{
    file->size = MIN(content.size, SEALS_BYTES);
    for (bool first = true; file->size < content.size; first = false) {
        struct slice input = {content.data + file->size, content.size - file->size};
        struct codec body;
        int rc = quorum_block_take(&input, &body, file->path, problem);
        if (rc == -ENOTSUP)
            return rc;
        if (rc < 0 || !(first ? load_snapshot(&body, log) : load_entry(&body, log)))
            break;
        file->size = content.size - input.size;
    }
    file->last_index = quorum_log_last(log).index;
    return 0;
}

static bool only_zeros_follow(struct slice content, uint64_t position)
{
    while (position < content.size && content.data[position] == 0)
        position++;
    return position == content.size;
}

int quorum_log_file_read(struct quorum_log_file *file, struct buffer *content,
                         struct quorum_log *log, struct quorum_scan *scan, struct problem *problem)
{
    *scan = (struct quorum_scan){.damaged = true};
    int rc = disk_load(file->disk, file->path, FILE_BYTES_MAX, content);
    if (rc < 0)
        return quorum_disk_problem(problem, rc, "read", file->path);

    struct seal seals[SEAL_COUNT] = {0};
    for (size_t i = 0; i < SEAL_COUNT && i * SEAL_BYTES < content->size; i++) {
        struct slice input = {content->data + i * SEAL_BYTES, content->size - i * SEAL_BYTES};
        if (take_seal(input, &seals[i], file->path, problem) == -ENOTSUP)
            return -ENOTSUP;
    }
    rc = load_blocks(file, buffer_slice(content), log, problem);

    file->next_seal = seals[1].size < seals[0].size;
    const struct seal *newer = &seals[1 - file->next_seal];
    file->sealed_bytes = newer->size;
    scan->sound_bytes = file->size;
    scan->seal_broken = seals[file->next_seal].size == 0;
    scan->damaged = newer->size == 0 || file->size < newer->size || file->last_index == 0;
    if (!scan->seal_broken && only_zeros_follow(buffer_slice(content), newer->size))
        scan->written = newer->last;
    return rc;
}

static void put_seal(struct buffer *output, uint64_t size, const struct quorum_log *log)
{
    struct codec codec = codec_encoder(output);
    size_t start = quorum_block_begin(output);
    code_seal(&codec, &(struct seal){size, quorum_log_last(log)});
    quorum_block_end(output, start);
}

static void put_entries_after(struct buffer *output, const struct quorum_log *log, uint64_t after)
{
    struct codec codec = codec_encoder(output);
    uint64_t last = quorum_log_last(log).index;
    for (uint64_t index = after + 1; index <= last; index++) {
        struct quorum_entry entry = *quorum_log_entry(log, index);
        size_t start = quorum_block_begin(output);
        code_indexed_entry(&codec, &index, &entry);
        quorum_block_end(output, start);
    }
}

/* Once the entries have used up the zeros, about doubles the file. On a full disk it does without.
 */
static void write_zeros_after(struct quorum_log_file *file, uint64_t end)
{
    if (end <= file->zeros_end || end < ZEROS_BYTES_MIN)
        return;
    size_t size = MIN(end, ZEROS_BYTES_MAX);
    uint8_t *zeros = memory_zeroed(size);
    file->disk->write_bulk(file->disk, file->fd, zeros, size, end);
    file->zeros_end = end + size;
    free(zeros);
}

/* Writes `tail` after the sealed bytes, syncs it, and only then seals it. */
static int extend(struct quorum_log_file *file, struct slice tail, const struct quorum_log *log)
{
    assert(file->fd >= 0 && file->sealed_bytes + tail.size > SEALS_BYTES);
    struct disk *disk = file->disk;
    int rc = 0;
    if (tail.size > 0)
        rc = disk->write(disk, file->fd, tail.data, tail.size, file->sealed_bytes);
    if (rc < 0)
        return rc;
    write_zeros_after(file, file->sealed_bytes + tail.size);
    rc = disk->sync(disk, file->fd);
    if (rc < 0)
        return rc;
    file->sealed_bytes += tail.size;
    file->size = file->sealed_bytes;
    file->last_index = quorum_log_last(log).index;

    struct buffer seal = {0};
    put_seal(&seal, file->size, log);
    rc = disk->write(disk, file->fd, seal.data, seal.size, file->next_seal * seal.size);
    buffer_free(&seal);
    file->next_seal = 1 - file->next_seal;
    file->seal_unsynced = true;
    return rc;
}

static int reopen(struct quorum_log_file *file)
{
    if (file->fd >= 0)
        file->disk->close(file->disk, file->fd);
    file->fd = file->disk->open(file->disk, file->path, DISK_WRITE);
    file->zeros_end = 0;
    return MIN(file->fd, 0);
}

static int outcome(const struct quorum_log_file *file, int rc, struct problem *problem)
{
    return rc < 0 ? quorum_disk_problem(problem, rc, "write", file->path) : 0;
}

int quorum_log_file_resume(struct quorum_log_file *file, struct slice content,
                           const struct quorum_log *log, struct problem *problem)
{
    assert(file->sealed_bytes <= file->size && file->size <= content.size);

    /* The last run may have ended on a failed sync, so what it left unsealed is written again. */
    struct slice tail = {content.data + file->sealed_bytes, file->size - file->sealed_bytes};
    int rc = reopen(file);
    if (rc == 0)
        rc = file->disk->truncate(file->disk, file->fd, file->size);
    if (rc == 0)
        rc = extend(file, tail, log);
    return rc < 0 ? outcome(file, rc, problem) : quorum_log_file_sync(file, problem);
}

int quorum_log_file_rewrite(struct quorum_log_file *file, const struct quorum_log *log,
                            struct problem *problem)
{
    struct buffer content = {0};
    struct codec codec = codec_encoder(&content);
    struct quorum_snapshot snapshot = log->snapshot;
    buffer_extend(&content, SEALS_BYTES);
    size_t start = quorum_block_begin(&content);
    quorum_code_snapshot(&codec, &snapshot, QUORUM_SNAPSHOT_BYTES_MAX);
    quorum_block_end(&content, start);
    put_entries_after(&content, log, snapshot.last.index);

    struct buffer seals = {0};
    for (size_t i = 0; i < SEAL_COUNT; i++)
        put_seal(&seals, content.size, log);
    memcpy(content.data, seals.data, SEALS_BYTES);
    buffer_free(&seals);

    int rc = disk_replace(file->disk, file->directory, FILE_NAME, buffer_slice(&content));
    if (rc == 0)
        rc = reopen(file);
    file->size = file->sealed_bytes = content.size;
    file->last_index = quorum_log_last(log).index;
    file->seal_unsynced = false;
    buffer_free(&content);
    return outcome(file, rc, problem);
}

int quorum_log_file_append(struct quorum_log_file *file, const struct quorum_log *log,
                           struct problem *problem)
{
    assert(file->size == file->sealed_bytes);
    assert(file->last_index <= quorum_log_last(log).index);
    struct buffer tail = {0};
    put_entries_after(&tail, log, file->last_index);
    int rc = extend(file, buffer_slice(&tail), log);
    buffer_free(&tail);
    return outcome(file, rc, problem);
}

int quorum_log_file_sync(struct quorum_log_file *file, struct problem *problem)
{
    file->seal_unsynced = false;
    return outcome(file, file->disk->sync(file->disk, file->fd), problem);
}

#include "replication/quorum/quorum_log_file.h"

#include <string.h>

#include "replication/quorum/quorum_block.h"

#define JOURNAL_NAME "journal"

enum {
    SEAL_COUNT = 2,
    SEAL_BYTES = QUORUM_BLOCK_HEADER_BYTES + 24,
    SEALS_BYTES = SEAL_COUNT * SEAL_BYTES,
    FILE_BYTES_MAX = 8 * QUORUM_SNAPSHOT_BYTES_MAX,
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

void quorum_log_file_init(struct quorum_log_file *journal, struct disk *disk, const char *directory)
{
    *journal = (struct quorum_log_file){
        .disk = disk,
        .directory = memory_string(directory),
        .path = memory_format("%s/" JOURNAL_NAME, directory),
        .fd = -1,
    };
}

void quorum_log_file_close(struct quorum_log_file *journal)
{
    if (journal->fd >= 0)
        journal->disk->close(journal->disk, journal->fd);
    free(journal->path);
    free(journal->directory);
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

/* Loads the blocks after the seals, and sets the journal's size to the end of the last good one. */
static int load_blocks(struct quorum_log_file *journal, struct slice content,
                       struct quorum_log *log, struct problem *problem)
{
    journal->size = MIN(content.size, SEALS_BYTES);
    for (bool first = true; journal->size < content.size; first = false) {
        struct slice input = {content.data + journal->size, content.size - journal->size};
        struct codec body;
        int rc = quorum_block_take(&input, &body, journal->path, problem);
        if (rc == -ENOTSUP)
            return rc;
        if (rc < 0 || !(first ? load_snapshot(&body, log) : load_entry(&body, log)))
            break;
        journal->size = content.size - input.size;
    }
    journal->last_index = quorum_log_last(log).index;
    return 0;
}

int quorum_log_file_read(struct quorum_log_file *journal, struct buffer *content,
                         struct quorum_log *log, struct quorum_survey *survey,
                         struct problem *problem)
{
    *survey = (struct quorum_survey){.damaged = true};
    int rc = disk_load(journal->disk, journal->path, FILE_BYTES_MAX, content);
    if (rc < 0)
        return quorum_disk_problem(problem, rc, "read", journal->path);

    struct seal seals[SEAL_COUNT] = {0};
    for (size_t i = 0; i < SEAL_COUNT && i * SEAL_BYTES < content->size; i++) {
        struct slice input = {content->data + i * SEAL_BYTES, content->size - i * SEAL_BYTES};
        if (take_seal(input, &seals[i], journal->path, problem) == -ENOTSUP)
            return -ENOTSUP;
    }
    rc = load_blocks(journal, buffer_slice(content), log, problem);

    journal->next_seal = seals[1].size < seals[0].size;
    const struct seal *newer = &seals[1 - journal->next_seal];
    journal->sealed_bytes = newer->size;
    survey->sound_bytes = journal->size;
    survey->seal_broken = seals[journal->next_seal].size == 0;
    survey->damaged = newer->size == 0 || journal->size < newer->size || journal->last_index == 0;
    if (!survey->seal_broken && newer->size == content->size)
        survey->written = newer->last;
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

/* Writes `tail` after the sealed bytes, syncs it, and only then seals it. */
static int extend(struct quorum_log_file *journal, struct slice tail, const struct quorum_log *log)
{
    struct disk *disk = journal->disk;
    int rc = 0;
    if (tail.size > 0)
        rc = disk->write(disk, journal->fd, tail.data, tail.size, journal->sealed_bytes);
    if (rc == 0)
        rc = disk->sync(disk, journal->fd);
    if (rc < 0)
        return rc;
    journal->sealed_bytes += tail.size;
    journal->size = journal->sealed_bytes;
    journal->last_index = quorum_log_last(log).index;

    struct buffer seal = {0};
    put_seal(&seal, journal->size, log);
    rc = disk->write(disk, journal->fd, seal.data, seal.size, journal->next_seal * seal.size);
    buffer_free(&seal);
    journal->next_seal = 1 - journal->next_seal;
    journal->seal_unsynced = true;
    return rc;
}

static int reopen(struct quorum_log_file *journal)
{
    if (journal->fd >= 0)
        journal->disk->close(journal->disk, journal->fd);
    journal->fd = journal->disk->open(journal->disk, journal->path, DISK_WRITE);
    return MIN(journal->fd, 0);
}

static int outcome(const struct quorum_log_file *journal, int rc, struct problem *problem)
{
    return rc < 0 ? quorum_disk_problem(problem, rc, "write", journal->path) : 0;
}

int quorum_log_file_resume(struct quorum_log_file *journal, struct slice content,
                           const struct quorum_log *log, struct problem *problem)
{
    /* The last run may have ended on a failed sync, so what it left unsealed is written again. */
    struct slice tail = {content.data + journal->sealed_bytes,
                         journal->size - journal->sealed_bytes};
    int rc = reopen(journal);
    if (rc == 0)
        rc = journal->disk->truncate(journal->disk, journal->fd, journal->size);
    if (rc == 0)
        rc = extend(journal, tail, log);
    return rc < 0 ? outcome(journal, rc, problem) : quorum_log_file_sync(journal, problem);
}

int quorum_log_file_rewrite(struct quorum_log_file *journal, const struct quorum_log *log,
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

    int rc = disk_replace(journal->disk, journal->directory, JOURNAL_NAME, buffer_slice(&content));
    if (rc == 0)
        rc = reopen(journal);
    journal->size = journal->sealed_bytes = content.size;
    journal->last_index = quorum_log_last(log).index;
    journal->seal_unsynced = false;
    buffer_free(&content);
    return outcome(journal, rc, problem);
}

int quorum_log_file_append(struct quorum_log_file *journal, const struct quorum_log *log,
                           struct problem *problem)
{
    struct buffer tail = {0};
    put_entries_after(&tail, log, journal->last_index);
    int rc = extend(journal, buffer_slice(&tail), log);
    buffer_free(&tail);
    return outcome(journal, rc, problem);
}

int quorum_log_file_sync(struct quorum_log_file *journal, struct problem *problem)
{
    journal->seal_unsynced = false;
    return outcome(journal, journal->disk->sync(journal->disk, journal->fd), problem);
}

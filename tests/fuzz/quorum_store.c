/* Opens a store that the input has edited. It starts from a sound one, and can mend the checksums
 * afterwards, so that the edits reach the decoders. A store that opens must then work, and must
 * open again.
 *
 *     flags, then edits of four bytes: operation and file, position (two bytes), value */
#include <endian.h>
#include <string.h>

#include "replication/base/checksum.h"
#include "replication/quorum/quorum_block.h"
#include "replication/quorum/quorum_store.h"
#include "tests/sim/disk.h"
#include "tests/unit/quorum_inline.h"

#define DIRECTORY "/quorum"

enum { MEND_CHECKSUMS = 1, SINGLE_NODE = 2, WITH_SNAPSHOT = 4, MAY_CREATE = 8, APPLIED_SHIFT = 4 };
enum { FILE_COUNT = 3, EDIT_BYTES = 4, EDITS_MAX = 256 };

static const char *const paths[FILE_COUNT] = {DIRECTORY "/journal", DIRECTORY "/vote.1",
                                              DIRECTORY "/vote.2"};

struct observer {
    uint64_t applied;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void on_event(void *context, const struct quorum_event *event)
{
    struct observer *observer = context;
    assert(event->kind != QUORUM_FAILURE);
    if (event->kind == QUORUM_APPLY || event->kind == QUORUM_RESTORE) {
        assert(event->index > observer->applied);
        observer->applied = event->index;
    }
}

static void make_store(struct quorum_options options, bool with_snapshot)
{
    struct slice text = {(const uint8_t *)"text", 4};
    struct quorum_members members = {.voters = (1U << options.node_count) - 1};
    const struct quorum_entry entries[] = {
        {.term = 2, .kind = QUORUM_ENTRY_BARRIER},
        {.term = 2, .kind = QUORUM_ENTRY_COMMAND, .command = text},
        {.term = 3, .kind = QUORUM_ENTRY_MEMBERS, .members = members},
        {.term = 3, .kind = QUORUM_ENTRY_COMMAND, .command = text},
    };
    struct quorum_store store;
    struct problem problem;
    options.create = true;
    int rc = quorum_store_open(&store, &options, &problem);
    rc |= quorum_store_vote(&store, 3, 1, &problem);
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        quorum_store_stage_entry(&store, i + 2, &entries[i]);
        if (with_snapshot && i == 1)
            quorum_store_stage_snapshot(&store, &(struct quorum_snapshot){{2, 2}, members, 1, text},
                                        0);
        rc |= quorum_store_flush(&store, &problem);
    }
    assert(rc == 0);
    quorum_store_close(&store);
}

static void edit(struct buffer *file, uint32_t operation, size_t position, uint8_t value)
{
    position %= file->size + 1;
    if (operation == 0) {
        file->size = position;
    } else if (operation == 1 || position == file->size) {
        buffer_extend(file, 1);
        memmove(file->data + position + 1, file->data + position, file->size - 1 - position);
        file->data[position] = value;
    } else {
        file->data[position] = value;
    }
}

static void mend_checksums(struct buffer *file)
{
    for (size_t start = 0; file->size - start >= QUORUM_BLOCK_HEADER_BYTES;) {
        uint8_t *block = file->data + start;
        uint32_t size;
        memcpy(&size, block + 4, sizeof size);
        size = le32toh(size);
        if (size > file->size - start - QUORUM_BLOCK_HEADER_BYTES)
            return;
        uint32_t crc =
            htole32(checksum(checksum(0, block, 8), block + QUORUM_BLOCK_HEADER_BYTES, size));
        memcpy(block + 8, &crc, sizeof crc);
        start += QUORUM_BLOCK_HEADER_BYTES + size;
    }
}

static void edit_store(struct disk *disk, struct slice edits, bool mend)
{
    for (size_t i = 0; i < FILE_COUNT; i++) {
        struct buffer file = {0};
        disk_load(disk, paths[i], MIB, &file);
        for (size_t at = 0; at + EDIT_BYTES <= edits.size; at += EDIT_BYTES) {
            const uint8_t *bytes = edits.data + at;
            if (bytes[0] % FILE_COUNT == i)
                edit(&file, bytes[0] >> 4, bytes[1] + 256 * (size_t)bytes[2], bytes[3]);
        }
        if (mend)
            mend_checksums(&file);
        if (file.size > 0)
            disk_replace(disk, DIRECTORY, strrchr(paths[i], '/') + 1, buffer_slice(&file));
        else
            disk->remove(disk, paths[i]);
        buffer_free(&file);
    }
}

static bool run(const struct quorum_options *options)
{
    *(struct observer *)options->output.context = (struct observer){0};
    struct quorum *quorum;
    struct problem problem = {0};
    if (quorum_open(options, 1, &quorum, &problem) < 0) {
        assert(strstr(problem.cause, DIRECTORY) && problem.remedy[0]);
        return false;
    }
    quorum_receive(quorum, &(struct quorum_event){.kind = QUORUM_PROPOSE}, 1);
    quorum_step_inline(quorum, 1000);
    quorum_close(quorum);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0 || size > (size_t)EDITS_MAX * EDIT_BYTES)
        return 0;
    struct sim_disk *disk = sim_disk_new(1);
    struct observer observer = {0};
    struct quorum_options options = {
        .disk = &disk->disk,
        .directory = DIRECTORY,
        .self = 1,
        .node_count = data[0] & SINGLE_NODE ? 1 : 3,
        .create = data[0] & MAY_CREATE,
        .output = {&observer, on_event},
    };
    make_store(options, data[0] & WITH_SNAPSHOT);
    edit_store(&disk->disk, (struct slice){data + 1, size - 1}, data[0] & MEND_CHECKSUMS);

    struct problem problem;
    quorum_inspect(&disk->disk, DIRECTORY, options.output, &problem);
    options.applied = data[0] >> APPLIED_SHIFT;
    if (run(&options)) {
        options.applied = observer.applied;
        bool reopened = run(&options);
        assert(reopened && observer.applied >= options.applied);
    }
    assert(disk->open_count == 0);
    sim_disk_free(disk);
    return 0;
}

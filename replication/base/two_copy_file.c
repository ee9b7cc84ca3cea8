#include "replication/base/two_copy_file.h"

#include <string.h>

enum { COPY_BYTES = 4 * KIB, COPIES = 2 };

static int choose_copy(struct two_copy_file *pair, struct slice file, struct slice *envelope)
{
    int rc = -EBADMSG;
    uint64_t highest = 0;
    for (size_t i = 0; i < COPIES; i++) {
        struct codec codec;
        int opened = storage_envelope_open(file, i * COPY_BYTES, &codec);
        if (opened == -EPROTONOSUPPORT)
            return opened;
        if (opened < 0)
            continue;

        const uint8_t *start = file.data + i * COPY_BYTES;
        size_t size = (size_t)(codec.input.data - start) + codec.input.size;
        uint64_t revision;
        codec_u64(&codec, &revision);
        if (!codec.failed && size <= COPY_BYTES && (rc < 0 || revision > highest)) {
            *envelope = (struct slice){start, size};
            highest = revision;
            pair->stale_copy = (i + 1) % COPIES;
            rc = 0;
        }
    }
    return rc;
}

int two_copy_file_read(struct two_copy_file *pair, struct buffer *envelope)
{
    char *path = memory_format("%s/%s", pair->directory, pair->name);
    struct buffer file = {0};
    struct slice chosen = {0};
    int rc = disk_load(pair->disk, path, (size_t)COPIES * COPY_BYTES, &file);
    if (rc == 0)
        rc = choose_copy(pair, buffer_slice(&file), &chosen);
    if (rc == 0)
        buffer_append(envelope, chosen.data, chosen.size);
    buffer_free(&file);
    free(path);
    return rc == -EFBIG ? -EBADMSG : rc;
}

int two_copy_file_create(const struct two_copy_file *pair, struct slice envelope)
{
    assert(envelope.size <= COPY_BYTES);
    uint8_t file[COPIES * COPY_BYTES] = {0};
    for (size_t i = 0; i < COPIES; i++)
        memcpy(file + i * COPY_BYTES, envelope.data, envelope.size);
    return disk_replace(pair->disk, pair->directory, pair->name, (struct slice){file, sizeof file});
}

static int write_copy(const struct two_copy_file *pair, size_t copy, struct slice envelope)
{
    assert(envelope.size <= COPY_BYTES);
    return storage_envelope_overwrite(pair->disk, pair->directory, pair->name, envelope,
                                      copy * COPY_BYTES);
}

int two_copy_file_resync(const struct two_copy_file *pair, struct slice envelope)
{
    return write_copy(pair, (pair->stale_copy + 1) % COPIES, envelope);
}

int two_copy_file_write(struct two_copy_file *pair, struct slice envelope)
{
    /* A copy is changed only while the other is sound. */
    for (size_t i = 0; i < COPIES; i++) {
        int rc = write_copy(pair, pair->stale_copy, envelope);
        if (rc < 0)
            return rc;
        pair->stale_copy = (pair->stale_copy + 1) % COPIES;
    }
    return 0;
}

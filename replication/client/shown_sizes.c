#include "replication/client/shown_sizes.h"

#include <string.h>

#include "replication/base/storage_envelope.h"

/* Each slot holds one size in a storage envelope, or zeros. */
enum { SLOT_BYTES = 64 };
static const uint8_t empty_slot[SLOT_BYTES];

static void code_size(struct codec *codec, struct shown_size *shown)
{
    codec_u64(codec, &shown->file);
    codec_u64(codec, &shown->size);
    codec_i64(codec, &shown->time_ms);
    codec_i32(codec, &shown->unclean_epoch);
}

static int write_slot(struct shown_sizes *sizes, uint32_t slot, const uint8_t *bytes)
{
    assert(slot >= 1 && slot <= sizes->slot_count);
    if (sizes->fd < 0)
        return sizes->fd;
    return sizes->disk->write(sizes->disk, sizes->fd, bytes, SLOT_BYTES,
                              (uint64_t)(slot - 1) * SLOT_BYTES);
}

/* Returns 0, -ENOENT for an empty slot, or -EBADMSG. */
static int decode_slot(struct slice file, uint32_t slot, struct shown_size *shown)
{
    size_t position = (size_t)(slot - 1) * SLOT_BYTES;
    if (memcmp(file.data + position, empty_slot, MIN(file.size - position, SLOT_BYTES)) == 0)
        return -ENOENT;
    struct codec codec;
    if (storage_envelope_open(file, position, &codec) < 0)
        return -EBADMSG;
    code_size(&codec, shown);
    return codec_complete(&codec) ? 0 : -EBADMSG;
}

void shown_sizes_open(struct shown_sizes *sizes, struct disk *disk, const char *directory,
                      bool (*visit)(void *context, uint32_t slot, const struct shown_size *shown),
                      void *context)
{
    char *path = memory_format("%s/sizes", directory);
    *sizes = (struct shown_sizes){.disk = disk, .fd = disk->open(disk, path, DISK_CREATE)};
    struct buffer file = {0};
    int rc = disk_load(disk, path, (size_t)2 * FILES_MAX * SLOT_BYTES, &file);
    if (rc < 0 && rc != -ENOENT) {
        visit(context, 0, NULL);
        if (sizes->fd >= 0)
            disk->truncate(disk, sizes->fd, 0);
    }

    sizes->slot_count = (uint32_t)howmany(file.size, SLOT_BYTES);
    for (uint32_t slot = 1; slot <= sizes->slot_count; slot++) {
        struct shown_size shown;
        rc = decode_slot(buffer_slice(&file), slot, &shown);
        if (rc == -EBADMSG) {
            visit(context, slot, NULL);
            shown_sizes_erase(sizes, slot);
        }
        if (rc < 0 || !visit(context, slot, &shown))
            shown_sizes_release(sizes, slot);
    }
    buffer_free(&file);
    free(path);
}

void shown_sizes_close(struct shown_sizes *sizes)
{
    if (sizes->disk && sizes->fd >= 0)
        sizes->disk->close(sizes->disk, sizes->fd);
    buffer_free(&sizes->free_slots);
}

int shown_sizes_write(struct shown_sizes *sizes, uint32_t *slot, struct shown_size shown)
{
    struct buffer *spare = &sizes->free_slots;
    if (!*slot && spare->size) {
        spare->size -= sizeof *slot;
        memcpy(slot, spare->data + spare->size, sizeof *slot);
    } else if (!*slot) {
        *slot = ++sizes->slot_count;
    }

    struct buffer encoded = {0};
    struct codec codec = storage_envelope_begin(&encoded);
    code_size(&codec, &shown);
    storage_envelope_finish(&encoded);
    buffer_append(&encoded, empty_slot, SLOT_BYTES - encoded.size);
    int rc = write_slot(sizes, *slot, encoded.data);
    buffer_free(&encoded);
    return rc;
}

void shown_sizes_erase(struct shown_sizes *sizes, uint32_t slot)
{
    /* If this fails, the next start is only more careful than it need be. */
    if (slot)
        write_slot(sizes, slot, empty_slot);
}

void shown_sizes_release(struct shown_sizes *sizes, uint32_t slot)
{
    if (slot)
        buffer_append(&sizes->free_slots, &slot, sizeof slot);
}

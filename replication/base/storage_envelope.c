#include "replication/base/storage_envelope.h"

#include <string.h>

#include "replication/base/checksum.h"

enum { STORAGE_ENVELOPE_VERSION = 1, HEAD_BYTES = 6 };

struct codec storage_envelope_begin(struct buffer *envelope)
{
    memset(buffer_extend(envelope, HEAD_BYTES), 0, HEAD_BYTES);
    struct codec codec = codec_encoder(envelope);
    codec_u8(&codec, &(uint8_t){STORAGE_ENVELOPE_VERSION});
    return codec;
}

void storage_envelope_finish(struct buffer *envelope)
{
    struct buffer head = {envelope->data, sizeof(uint32_t), HEAD_BYTES};
    struct codec codec = codec_encoder(&head);
    codec_u16(&codec, &(uint16_t){(uint16_t)(envelope->size - HEAD_BYTES)});
    uint32_t crc = checksum(0, envelope->data + sizeof crc, envelope->size - sizeof crc);
    head.size = 0;
    codec_u32(&codec, &crc);
}

int storage_envelope_open(struct slice file, size_t position, struct codec *codec)
{
    if (file.size < position + HEAD_BYTES)
        return -EBADMSG;
    *codec = codec_decoder((struct slice){file.data + position, file.size - position});
    uint32_t crc;
    uint16_t size;
    codec_u32(codec, &crc);
    codec_u16(codec, &size);
    if (size == 0 || size > codec->input.size ||
        crc != checksum(0, codec->input.data - sizeof size, sizeof size + size))
        return -EBADMSG;

    codec->input.size = size;
    uint8_t version;
    codec_u8(codec, &version);
    return version == STORAGE_ENVELOPE_VERSION ? 0 : -EPROTONOSUPPORT;
}

int storage_envelope_overwrite(struct disk *disk, const char *directory, const char *name,
                               struct slice envelope, uint64_t position)
{
    char *path = memory_format("%s/%s", directory, name);
    int fd = disk->open(disk, path, DISK_WRITE);
    free(path);
    if (fd < 0)
        return fd;

    int rc = disk->write(disk, fd, envelope.data, envelope.size, position);
    if (rc == 0)
        rc = disk->sync(disk, fd);
    disk->close(disk, fd);
    return rc;
}

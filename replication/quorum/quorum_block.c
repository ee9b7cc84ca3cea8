#include "replication/quorum/quorum_block.h"

#include <endian.h>
#include <string.h>

#include "replication/base/checksum.h"

struct header {
    uint32_t version;
    uint32_t size;
    uint32_t crc;
};

static_assert(sizeof(struct header) == QUORUM_BLOCK_HEADER_BYTES, "a header has no padding");

static uint32_t checksum_of(const struct header *header, const uint8_t *body)
{
    return checksum(checksum(0, header, offsetof(struct header, crc)), body, le32toh(header->size));
}

size_t quorum_block_begin(struct buffer *output)
{
    buffer_extend(output, sizeof(struct header));
    return output->size - sizeof(struct header);
}

void quorum_block_end(struct buffer *output, size_t start)
{
    struct header header = {
        .version = htole32(QUORUM_STORE_VERSION),
        .size = htole32((uint32_t)(output->size - start - sizeof header)),
    };
    header.crc = htole32(checksum_of(&header, output->data + start + sizeof header));
    memcpy(output->data + start, &header, sizeof header);
}

int quorum_block_take(struct slice *input, struct codec *body, const char *path,
                      struct problem *problem)
{
    struct header header;
    if (input->size < sizeof header)
        return -EBADMSG;
    memcpy(&header, input->data, sizeof header);

    struct slice content = {input->data + sizeof header, le32toh(header.size)};
    if (content.size > input->size - sizeof header ||
        le32toh(header.crc) != checksum_of(&header, content.data))
        return -EBADMSG;
    if (le32toh(header.version) != QUORUM_STORE_VERSION) {
        problem_set(problem, -ENOTSUP, "%s has format version %u, and this isrfs reads only %d",
                    path, le32toh(header.version), QUORUM_STORE_VERSION);
        return problem_remedy(problem, "run the version of isrfs that wrote it");
    }
    *body = codec_decoder(content);
    *input =
        (struct slice){content.data + content.size, input->size - sizeof header - content.size};
    return 0;
}

int quorum_disk_problem(struct problem *problem, int code, const char *verb, const char *path)
{
    problem_set(problem, code, "cannot %s %s: %s", verb, path, strerror(-code));
    return problem_remedy(problem, "%s, then start the node again",
                          code == -ENOSPC ? "free some space" : "check the disk and the file");
}

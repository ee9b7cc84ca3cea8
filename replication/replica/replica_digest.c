/* Replicas reach different offsets at any moment, and merge the entries of removed files as they
 * please. So a digest covers the offsets that are asked for, and leaves removed files out. */
#include "replication/replica/replica_digest.h"

#include <endian.h>

#include "replication/replica/replica.h"
#include "replication/replica/replica_walk.h"

enum { REQUEST_WEIGHT = 16 * MIB };

struct replica_digest {
    struct replica_walk walk;
    node_id requester;
    uint64_t request_id;
    struct sha256 *sha256;
    struct log_walk place;
    uint64_t end;

    /* The bytes of the latest entries, which follow each other in one file and share a read. */
    uint64_t file, position, unread;
};

static void end(struct replica_walk *walk, int rc)
{
    struct replica_digest *digest = CONTAINER_OF(walk, struct replica_digest, walk);
    struct verification answer = {.position = MIN(digest->place.offset, digest->end)};
    sha256_end(digest->sha256, answer.digest);
    replica_walk_reply(walk, rc, digest->requester, digest->request_id, &answer);
    free(digest);
}

static void add_entry(struct replica_digest *digest, const struct batch *batch)
{
    uint64_t fields[] = {
        batch->base_offset, batch->record_count, (uint64_t)batch->time_ms,
        batch->file,        batch->position,     batch->length,
        batch->flags,       batch->origin,
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = htole64(fields[i]);
    sha256_add(digest->sha256, (struct slice){(const uint8_t *)fields, sizeof fields});

    if (digest->unread == 0) {
        digest->file = batch->file;
        digest->position = batch->position;
    }
    digest->unread += batch->length;
}

/* A file that is removed meanwhile spoils the digest, and the requester asks again. */
static int add_bytes(struct replica_digest *digest)
{
    struct slice bytes;
    struct damage damage;
    size_t size = MIN(digest->unread, READ_BYTES_MAX);
    int rc =
        replica_walk_bytes(&digest->walk, digest->file, digest->position, size, &bytes, &damage);
    if (rc < 0)
        return rc;
    sha256_add(digest->sha256, bytes);
    digest->position += size;
    digest->unread -= size;
    return 0;
}

static bool shares_read(const struct replica_digest *digest, const struct batch *batch)
{
    return batch->file == digest->file && batch->position == digest->position + digest->unread &&
           digest->unread < READ_BYTES_MAX;
}

static int add_next(struct replica_walk *walk)
{
    struct replica_digest *digest = CONTAINER_OF(walk, struct replica_digest, walk);
    if (digest->place.offset >= digest->end)
        return digest->unread ? add_bytes(digest) : WALK_DONE;

    struct log_walk place = digest->place;
    struct batch batch;
    struct damage damage;
    int rc = replica_walk_entry(walk, &place, &batch, &damage);
    if (rc < 0)
        return rc;
    if (!(batch.flags & BATCH_REMOVED) && digest->unread > 0 && !shares_read(digest, &batch))
        return add_bytes(digest);

    if (!(batch.flags & BATCH_REMOVED))
        add_entry(digest, &batch);
    digest->place = place;
    if (walk->weight >= REQUEST_WEIGHT)
        digest->end = MIN(digest->end, place.offset);
    return 0;
}

void replica_digest_on_request(struct replica *replica, node_id from,
                               const struct request_message *request)
{
    struct replica_digest *digest = memory_resize(NULL, sizeof *digest);
    *digest = (struct replica_digest){
        .walk = {.replica = replica, .turn_weight = MIB, .next = add_next, .end = end},
        .requester = from,
        .request_id = request->id,
        .sha256 = sha256_begin(),
        .place.offset = request->position,
        .end = request->point.end,
    };
    replica_walk_start(&digest->walk);
}

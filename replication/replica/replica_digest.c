/* Replicas reach different offsets at any moment, and merge the entries of removed files as they
 * please. So a digest covers the offsets that are asked for, and leaves removed files out.
 *
 * It reads as any reader does, and yields the loop after each megabyte. */
#include "replication/replica/replica_digest.h"

#include <endian.h>

#include "replication/replica/replica.h"
#include "replication/wire/verification.h"

enum {
    WAIT_MS_MAX = 30000,

    /* Work is counted in bytes read, as in scrub.c. */
    REQUEST_WEIGHT = 16 * MIB,
    TURN_WEIGHT = MIB,
    ENTRY_WEIGHT = 512,
    READ_WEIGHT = 4 * KIB,
};

struct replica_digest {
    struct replica *replica;
    node_id requester;
    uint64_t request_id;
    struct sha256 *sha256;
    struct log_walk walk;
    uint64_t end;
    uint64_t weight;

    /* The bytes of the latest entries, which follow each other in one file and share a read. */
    uint64_t file, position, unread;

    bool prefetched;
    struct wait wait;
};

static void end(struct replica_digest *digest, enum error_code error)
{
    struct verification answer = {.position = MIN(digest->walk.offset, digest->end)};
    sha256_end(digest->sha256, answer.digest);
    struct buffer payload = {0};
    struct codec codec = codec_encoder(&payload);
    verification_code(&codec, &answer);
    struct message reply = {
        .type = MESSAGE_REPLY,
        .reply = {.id = digest->request_id, .error = error},
        .payload = buffer_slice(&payload),
    };
    partition_send(digest->replica->partition, digest->requester, &reply);
    buffer_free(&payload);
    local_partition_release(digest->replica->local);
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
static int add_bytes(struct replica_digest *digest, struct log *log, bool wait)
{
    struct slice bytes;
    struct damage damage;
    size_t size = MIN(digest->unread, READ_BYTES_MAX);
    int rc = log_read(log, digest->file, digest->position, size, wait, &bytes, &damage);
    if (rc < 0)
        return rc;
    sha256_add(digest->sha256, bytes);
    digest->position += size;
    digest->unread -= size;
    digest->weight += READ_WEIGHT + size;
    return 0;
}

static bool shares_read(const struct replica_digest *digest, const struct batch *batch)
{
    return batch->file == digest->file && batch->position == digest->position + digest->unread &&
           digest->unread < READ_BYTES_MAX;
}

static int add_next(struct replica_digest *digest)
{
    struct log *log = digest->replica->partition->log;
    bool wait = digest->prefetched && !log_prefetching(log);
    if (digest->walk.offset >= digest->end)
        return add_bytes(digest, log, wait);

    struct log_walk walk = digest->walk;
    struct batch batch;
    struct damage damage;
    int rc = log_walk_next(log, &walk, wait, &batch, &damage);
    if (rc < 0)
        return rc;
    bool removed = batch.flags & BATCH_REMOVED;
    if (!removed && digest->unread > 0 && !shares_read(digest, &batch))
        return add_bytes(digest, log, wait);

    if (!removed)
        add_entry(digest, &batch);
    digest->walk = walk;
    digest->weight += ENTRY_WEIGHT;
    if (digest->weight >= REQUEST_WEIGHT)
        digest->end = MIN(digest->end, walk.offset);
    return 0;
}

static bool log_ready(const struct wait *wait)
{
    const struct replica *replica = CONTAINER_OF(wait, struct replica_digest, wait)->replica;
    return !replica_readable(replica) || !log_prefetching(replica->partition->log);
}

static void take_turn(struct wait *wait, int rc)
{
    struct replica_digest *digest = CONTAINER_OF(wait, struct replica_digest, wait);
    struct runtime *runtime = digest->replica->runtime;
    rc = replica_readable(digest->replica) ? 0 : -EIO;
    for (uint64_t limit = digest->weight + TURN_WEIGHT; rc == 0 && digest->weight < limit;) {
        if (digest->walk.offset >= digest->end && digest->unread == 0) {
            end(digest, ERROR_NONE);
            return;
        }
        rc = add_next(digest);
        digest->prefetched = rc == -EAGAIN;
    }
    if (rc < 0 && rc != -EAGAIN) {
        end(digest, ERROR_LACKING);
        return;
    }
    *wait = (struct wait){
        .deadline_ms = runtime_now(runtime) + (digest->prefetched ? WAIT_MS_MAX : 1),
        .over = digest->prefetched ? log_ready : NULL,
        .done = take_turn,
    };
    wait_start(runtime, wait);
}

void replica_digest_on_request(struct replica *replica, node_id from,
                               const struct request_message *request)
{
    struct replica_digest *digest = memory_resize(NULL, sizeof *digest);
    *digest = (struct replica_digest){
        .replica = replica,
        .requester = from,
        .request_id = request->id,
        .sha256 = sha256_begin(),
        .walk.offset = request->position,
        .end = request->point.end,
    };
    local_partition_hold(replica->local);
    take_turn(&digest->wait, 0);
}

#include "replication/replica/scrub.h"

#include "replication/replica/repair.h"
#include "replication/replica/replica.h"
#include "replication/replica/replica_digest.h"

enum { REQUEST_MS = 500 };

static struct log *log_of(const struct scrub *scrub)
{
    return scrub->walk.replica->partition->log;
}

static uint64_t *files_of(const struct scrub *scrub, size_t *count)
{
    *count = scrub->files.size / sizeof(uint64_t);
    return (void *)scrub->files.data;
}

static int compare_descending(const void *left, const void *right)
{
    uint64_t first = *(const uint64_t *)left;
    uint64_t second = *(const uint64_t *)right;
    return (first < second) - (first > second);
}

static void list_files(struct scrub *scrub)
{
    log_list_files(log_of(scrub), &scrub->files);
    size_t count;
    uint64_t *ids = files_of(scrub, &count);
    if (count)
        qsort(ids, count, sizeof *ids, compare_descending);
    while (count && ids[count - 1] <= scrub->state.file)
        count--;
    scrub->files.size = count * sizeof *ids;
}

static void note_end(struct scrub *scrub)
{
    const struct log *log = log_of(scrub);
    scrub->end =
        scrub->state.file ? log_file_state(log, scrub->state.file).size : log_state(log)->hw;
}

static void next_file(struct scrub *scrub)
{
    size_t count;
    const uint64_t *ids = files_of(scrub, &count);
    scrub->state.finished = count == 0;
    if (count) {
        scrub->state.file = ids[count - 1];
        scrub->state.position = 0;
        scrub->files.size -= sizeof *ids;
        note_end(scrub);
    }
}

static int check_entry(struct scrub *scrub, struct damage *damage)
{
    struct batch batch;
    scrub->place.offset = scrub->state.position;
    int rc = replica_walk_entry(&scrub->walk, &scrub->place, &batch, damage);
    if (rc == -ENODATA) {
        scrub->end = scrub->state.position;
        return 0;
    }
    if (rc == 0) {
        scrub->entry_count++;
        scrub->state.records += scrub->place.offset - scrub->state.position;
        scrub->state.position = scrub->place.offset;
    }
    return rc;
}

static size_t read_size(const struct scrub *scrub)
{
    uint64_t left = scrub->end - MIN(scrub->end, scrub->state.position);
    return MIN(left, MIN(scrub->walk.turn_weight, READ_BYTES_MAX));
}

static void pass_bytes(struct scrub *scrub, uint64_t size)
{
    scrub->state.bytes += size;
    scrub->state.position += size;
}

static int check_bytes(struct scrub *scrub, struct damage *damage)
{
    struct slice bytes;
    int rc = replica_walk_bytes(&scrub->walk, scrub->state.file, scrub->state.position,
                                read_size(scrub), &bytes, damage);
    if (rc == 0 && bytes.size == 0)
        scrub->end = scrub->state.position; /* The file is removed, or cut. */
    if (rc == 0)
        pass_bytes(scrub, bytes.size);
    return rc;
}

static void skip_damage(struct scrub *scrub)
{
    scrub->state.unmended += scrub->stride == 0;
    if (scrub->state.file) {
        pass_bytes(scrub, read_size(scrub));
    } else {
        scrub->stride = 2 * scrub->stride + 1;
        scrub->state.position += scrub->stride;
    }
}

int scrub_next(struct scrub *scrub)
{
    struct replica_walk *walk = &scrub->walk;
    struct damage damage;
    int rc = scrub->state.file ? check_bytes(scrub, &damage) : check_entry(scrub, &damage);
    if (rc == -EAGAIN)
        return rc;
    if (rc < 0 && !walk->repairing && !scrub->stride) {
        repair_begin(walk->replica, &damage);
        walk->repairing = true;
        return -EAGAIN;
    }

    if (rc < 0) {
        skip_damage(scrub);
    } else {
        scrub->state.mended += walk->repairing;
        scrub->stride = 0;
    }
    walk->repairing = false;
    if (scrub->state.position >= scrub->end) {
        scrub->stride = 0;
        next_file(scrub);
    }
    return scrub->state.finished ? WALK_DONE : 0;
}

void scrub_start(struct scrub *scrub)
{
    assert(replica_readable(scrub->walk.replica));
    list_files(scrub);
    note_end(scrub);
    if (!scrub->state.file && !scrub->state.position)
        log_evict(log_of(scrub));
    replica_walk_start(&scrub->walk);
}

void scrub_free(struct scrub *scrub)
{
    buffer_free(&scrub->files);
}

/* A request. After REQUEST_MS it is answered with the place that it has reached, and the next goes
 * on from there. So the scrub stops by itself if the requester goes away. */

struct scrub_request {
    struct scrub scrub;
    node_id requester;
    uint64_t id;
    uint64_t end_ms; /* When to reply. Set after the first check, to ensure progress. */
};

static uint64_t bytes_left(const struct scrub *scrub)
{
    uint64_t size = log_file_state(log_of(scrub), scrub->state.file).size;
    uint64_t left = scrub->state.finished ? 0 : size - MIN(size, scrub->state.position);
    size_t count;
    const uint64_t *ids = files_of(scrub, &count);
    for (size_t i = 0; i < count; i++)
        left += log_file_state(log_of(scrub), ids[i]).size;
    return left;
}

static int next_for_request(struct replica_walk *walk)
{
    struct scrub_request *request = CONTAINER_OF(walk, struct scrub_request, scrub.walk);
    int rc = scrub_next(&request->scrub);
    if (rc != 0)
        return rc;
    uint64_t now_ms = runtime_now(walk->replica->runtime);
    if (!request->end_ms)
        request->end_ms = now_ms + REQUEST_MS;
    return now_ms >= request->end_ms && !request->scrub.stride ? WALK_DONE : 0;
}

static void end_request(struct replica_walk *walk, int rc)
{
    struct scrub_request *request = CONTAINER_OF(walk, struct scrub_request, scrub.walk);
    if (rc == WALK_DONE)
        request->scrub.state.bytes_left = bytes_left(&request->scrub);
    replica_walk_reply(walk, rc, request->requester, request->id, &request->scrub.state);
    scrub_free(&request->scrub);
    free(request);
}

void scrub_on_request(struct replica *replica, node_id from, const struct request_message *request)
{
    if (request->point.end) {
        replica_digest_on_request(replica, from, request);
        return;
    }
    struct scrub_request *own = memory_resize(NULL, sizeof *own);
    *own = (struct scrub_request){
        .scrub.walk = {.replica = replica,
                       .turn_weight = MIB,
                       .next = next_for_request,
                       .end = end_request},
        .scrub.state = {.file = request->file, .position = request->position},
        .requester = from,
        .id = request->id,
    };

    /* A new replica is opened once the node's former one has been deleted. */
    bool coming = replica->local->has_replica && !replica->replica_log.expected &&
                  replica->replica_log.suspicion == SUSPICION_NONE;
    if (replica_readable(replica))
        scrub_start(&own->scrub);
    else
        end_request(&own->scrub.walk, coming ? -EAGAIN : -EIO);
}

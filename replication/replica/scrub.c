/* A scrub checks the journal, and then each file in the order of their ids. It reads as any reader
 * does, so workers wait for the disk, and it yields the loop after each megabyte.
 *
 * After REQUEST_MS it replies with the place that it has reached, and the next request goes on from
 * there. So a scrub stops by itself if the requester goes away. */
#include "replication/replica/scrub.h"

#include "replication/log/state.h"
#include "replication/replica/repair.h"
#include "replication/replica/replica.h"
#include "replication/replica/replica_digest.h"
#include "replication/wire/verification.h"

enum {
    REQUEST_MS = 500,
    WAIT_MS_MAX = 30000, /* For the disk, or for a repair. */

    /* The work in one turn of the loop is limited, in bytes read. A journal entry and the overhead
     * of a read count as so many bytes. */
    TURN_WEIGHT = MIB,
    ENTRY_WEIGHT = 512,
    READ_WEIGHT = 16 * KIB,
};

struct scrub {
    struct replica *replica;
    node_id requester;
    uint64_t request_id;
    uint64_t end_ms; /* When to reply. Set after the first check, to ensure progress. */
    struct verification state;
    struct buffer files; /* The ids still to be checked, the next one last. */
    struct log_walk walk;
    uint64_t weight; /* Of this turn. */

    bool prefetched;
    bool repairing; /* The data at the present place was damaged, and is to be read again. */
    uint64_t stride; /* To skip a damaged entry of unknown length: 1, 3, 7... Else 0. */
    struct wait wait;
};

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
    log_list_files(scrub->replica->partition->log, &scrub->files);
    size_t count;
    uint64_t *ids = files_of(scrub, &count);
    if (count)
        qsort(ids, count, sizeof *ids, compare_descending);
    while (count && ids[count - 1] <= scrub->state.file)
        count--;
    scrub->files.size = count * sizeof *ids;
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
    }
}

static uint64_t bytes_left(const struct scrub *scrub)
{
    const struct log *log = scrub->replica->partition->log;
    uint64_t size = log_file_state(log, scrub->state.file).size;
    uint64_t left = size - MIN(size, scrub->state.position);
    size_t count;
    const uint64_t *ids = files_of(scrub, &count);
    for (size_t i = 0; i < count; i++)
        left += log_file_state(log, ids[i]).size;
    return left;
}

static void end(struct scrub *scrub, enum error_code error)
{
    struct buffer payload = {0};
    if (error == ERROR_NONE) {
        struct codec codec = codec_encoder(&payload);
        scrub->state.bytes_left = bytes_left(scrub);
        verification_code(&codec, &scrub->state);
    }
    struct message reply = {
        .type = MESSAGE_REPLY,
        .reply = {.id = scrub->request_id, .error = error},
        .payload = buffer_slice(&payload),
    };
    partition_send(scrub->replica->partition, scrub->requester, &reply);
    buffer_free(&payload);
    buffer_free(&scrub->files);
    local_partition_release(scrub->replica->local);
    free(scrub);
}

static int check_entry(struct scrub *scrub, bool wait, struct damage *damage)
{
    struct batch batch;
    scrub->walk.offset = scrub->state.position;
    int rc = log_walk_next(scrub->replica->partition->log, &scrub->walk, wait, &batch, damage);
    scrub->weight += ENTRY_WEIGHT;
    if (rc == -ENODATA) {
        next_file(scrub);
        return 0;
    }
    if (rc == 0) {
        scrub->state.records += scrub->walk.offset - scrub->state.position;
        scrub->state.position = scrub->walk.offset;
    }
    return rc;
}

static void pass_bytes(struct scrub *scrub, uint64_t size)
{
    scrub->state.bytes += size;
    scrub->state.position += size;
    if (size < READ_BYTES_MAX)
        next_file(scrub);
}

static int check_bytes(struct scrub *scrub, bool wait, struct damage *damage)
{
    struct slice bytes;
    int rc = log_read(scrub->replica->partition->log, scrub->state.file, scrub->state.position,
                      READ_BYTES_MAX, wait, &bytes, damage);
    scrub->weight += READ_WEIGHT + bytes.size;
    if (rc == 0)
        pass_bytes(scrub, bytes.size);
    return rc;
}

static void skip_damage(struct scrub *scrub)
{
    struct verification *state = &scrub->state;
    state->unmended += scrub->stride == 0;
    if (state->file) {
        uint64_t size = log_file_state(scrub->replica->partition->log, state->file).size;
        pass_bytes(scrub, MIN(size - state->position, READ_BYTES_MAX));
    } else {
        scrub->stride = 2 * scrub->stride + 1;
        state->position += scrub->stride;
    }
}

/* Checks the entry or the bytes at the present place. Returns false if that must wait for the
 * log. */
static bool check_next(struct scrub *scrub)
{
    struct damage damage;
    bool wait = scrub->prefetched && !log_prefetching(scrub->replica->partition->log);
    int rc =
        scrub->state.file ? check_bytes(scrub, wait, &damage) : check_entry(scrub, wait, &damage);
    if (rc == -EAGAIN) {
        scrub->prefetched = true;
        return false;
    }
    if (rc < 0 && !scrub->repairing && !scrub->stride) {
        repair_begin(scrub->replica, &damage);
        scrub->repairing = true;
        return false;
    }

    if (rc < 0) {
        skip_damage(scrub);
    } else {
        scrub->state.mended += scrub->repairing;
        scrub->stride = 0;
    }
    scrub->prefetched = scrub->repairing = false;
    if (!scrub->end_ms)
        scrub->end_ms = runtime_now(scrub->replica->runtime) + REQUEST_MS;
    return true;
}

static bool log_ready(const struct wait *wait)
{
    const struct scrub *scrub = CONTAINER_OF(wait, struct scrub, wait);
    const struct replica *replica = scrub->replica;
    bool repairing = scrub->repairing && (repair_worth_waiting(replica) || repair_pending(replica));
    return !replica_readable(replica) || !(log_prefetching(replica->partition->log) || repairing);
}

static void take_turn(struct wait *wait, int rc);

static void pause_until(struct scrub *scrub, bool (*over)(const struct wait *), uint64_t limit_ms)
{
    struct runtime *runtime = scrub->replica->runtime;
    scrub->wait = (struct wait){
        .deadline_ms = runtime_now(runtime) + limit_ms, .over = over, .done = take_turn};
    wait_start(runtime, &scrub->wait);
}

static void take_turn(struct wait *wait, int rc)
{
    (void)rc;
    struct scrub *scrub = CONTAINER_OF(wait, struct scrub, wait);
    if (!replica_readable(scrub->replica)) {
        end(scrub, ERROR_LACKING);
        return;
    }

    for (scrub->weight = 0; !scrub->state.finished && scrub->weight < TURN_WEIGHT;) {
        if (!check_next(scrub)) {
            pause_until(scrub, log_ready, WAIT_MS_MAX);
            return;
        }
        if (runtime_now(scrub->replica->runtime) >= scrub->end_ms && !scrub->stride) {
            end(scrub, ERROR_NONE);
            return;
        }
    }
    if (scrub->state.finished)
        end(scrub, ERROR_NONE);
    else
        pause_until(scrub, NULL, 1);
}

void scrub_on_request(struct replica *replica, node_id from, const struct request_message *request)
{
    if (request->point.end) {
        replica_digest_on_request(replica, from, request);
        return;
    }
    struct scrub *scrub = memory_zeroed(sizeof *scrub);
    scrub->replica = replica;
    scrub->requester = from;
    scrub->request_id = request->id;
    scrub->state = (struct verification){.file = request->file, .position = request->position};
    local_partition_hold(replica->local);
    if (!replica_readable(replica)) {
        /* A new replica is opened once the node's former one has been deleted. */
        bool coming = replica->local->has_replica && !replica->replica_log.expected &&
                      replica->replica_log.suspicion == SUSPICION_NONE;
        end(scrub, coming ? ERROR_RETRY : ERROR_LACKING);
        return;
    }

    list_files(scrub);
    if (!request->file && !request->position)
        log_evict(replica->partition->log);
    pause_until(scrub, log_ready, WAIT_MS_MAX);
}

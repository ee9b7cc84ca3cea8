#include "replication/partition/appender.h"

#include <utlist.h>

#include "replication/controller/lineage.h"
#include "replication/partition/partition.h"
#include "replication/partition/records.h"

enum {
    /* Under acks=close, writes gather into a batch for this long, or up to this size. */
    LINGER_MS = 2,
    GATHER_BYTES_MAX = 512 * KIB,

    NODE_KEPT_BYTES_MAX = 64 * MIB,
};

enum wait_kind {
    WAIT_WRITE, /* For its own parcel. */
    WAIT_FLUSH, /* For all parcels so far. */
    WAIT_ROOM, /* The same, or for the queue to shorten. */
};

struct appender_wait {
    struct appender_wait *prev, *next;
    struct appender *appender;
    struct call *call;
    enum wait_kind kind;
    uint64_t ticket;
};

struct appender *appender_open(struct partition *partition, uint64_t lineage)
{
    struct appender *appender = memory_resize(NULL, sizeof *appender);
    *appender = (struct appender){.partition = partition, .lineage = lineage, .references = 1};
    return appender;
}

static void unreference(struct appender *appender)
{
    if (--appender->references == 0 && !appender->parcels) {
        assert(!appender->waits && !appender->kept.data);
        free(appender);
    }
}

static void drop_kept(struct appender *appender)
{
    appender->partition->host->kept_bytes -= appender->kept.size;
    buffer_free(&appender->kept);
}

static struct parcel *newest_parcel(const struct appender *appender)
{
    assert(appender->parcels && appender->parcels->earlier);
    return appender->parcels->earlier; /* The head links back to the tail. */
}

static void remove_parcel(struct parcel *parcel)
{
    struct appender *appender = parcel->appender;
    DL_DELETE2(appender->parcels, parcel, earlier, later);
    producer_remove(appender->partition, parcel);
}

static struct call *take_wait(struct appender_wait **list, struct appender_wait *wait)
{
    struct call *call = wait->call;
    DL_DELETE(*list, wait);
    free(wait);
    return call;
}

static bool wait_over(const struct appender *appender, const struct appender_wait *wait)
{
    return !appender->parcels || appender->parcels->ticket > wait->ticket ||
           (wait->kind == WAIT_ROOM && !producer_crowded(appender->partition));
}

void appender_on_delivery(struct parcel *parcel, struct log_point point, bool earlier_lost)
{
    struct appender *appender = parcel->appender;

    /* After a change of `acks`, a parcel that waited for HW is answered after later ones. */
    if (parcel->ticket > appender->point_ticket) {
        appender->point = point;
        appender->point_ticket = parcel->ticket;
    }
    appender->lost |= earlier_lost;
    remove_parcel(parcel);

    appender->references++;
    while (appender->waits && wait_over(appender, appender->waits))
        call_finish(take_wait(&appender->waits, appender->waits), 0);
    unreference(appender);
}

static void report(const struct appender *appender, const struct problem *problem)
{
    struct partition *partition = appender->partition;
    const struct meta_file *file = lineage_live(partition->host->metadata, appender->lineage);
    partition->host->report(partition, file ? file->id : 0, problem);
}

static void poison(struct appender *appender, int code)
{
    /* Programs retry after EINTR, and would do so for ever. EROFS too says that nothing landed. */
    appender->failure = code == -EINTR ? -EROFS : code;
    drop_kept(appender);
}

void appender_fail(struct appender *appender, const struct problem *problem)
{
    bool fragile = appender->kept.size > 0;
    while (appender->parcels) {
        fragile |= appender->parcels->fragile;
        remove_parcel(appender->parcels);
    }
    if (fragile)
        poison(appender, problem->code);
    if (problem->code != -EINTR)
        report(appender, problem);

    /* Calls that begin while these end are not theirs to fail. */
    appender->references++;
    for (struct appender_wait *wait = appender->waits; wait; wait = wait->next)
        wait->call->interrupt = NULL;
    struct appender_wait *failed = appender->waits;
    appender->waits = NULL;
    while (failed)
        call_fail(take_wait(&failed, failed), problem);
    unreference(appender);
}

bool appender_may_be_stored(const struct appender *appender)
{
    for (const struct parcel *parcel = appender->parcels; parcel; parcel = parcel->later) {
        if (parcel->in_flight || parcel->strays)
            return true;
    }
    return false;
}

int appender_explain_removal(struct problem *problem)
{
    problem_set(problem, -ESTALE, "the file was removed");
    return problem_remedy(problem, "open it again by name");
}

int appender_explain_lost_lock(struct problem *problem)
{
    problem_set(problem, -EIO, "this descriptor lost its lock when its node was fenced");
    return problem_remedy(problem, "take the lock again, and see which lines are in the file");
}

void appender_set_locked(struct appender *appender, bool locked)
{
    if (!locked && !appender->fencing_token)
        return;
    const struct partition_host *host = appender->partition->host;
    const struct meta_node *self = host->metadata->nodes[host->self];
    uint64_t present = self ? self->fencing_token : 0;
    if (appender->fencing_token && appender->fencing_token != present) {
        drop_kept(appender);
        if (appender->failure == -EIO)
            appender->failure = 0;
    }
    appender->fencing_token = locked ? present : 0;
}

/* A write that is still all here is withdrawn. Anything else goes on without its caller. */
static void interrupt(struct call *call)
{
    struct appender_wait *wait = call->holder;
    struct appender *appender = wait->appender;
    const struct parcel *last = newest_parcel(appender);
    bool alone = wait->prev == wait && last == appender->parcels;
    struct problem problem;
    if (wait->kind == WAIT_WRITE && alone && !appender_may_be_stored(appender)) {
        problem_set(&problem, -EINTR, "the writer was interrupted");
        appender_fail(appender, &problem);
        return;
    }

    partition_explain_outage(appender->partition, -ETIMEDOUT, &problem);
    report(appender, &problem);
    if (appender->kept.size || last->fragile)
        poison(appender, -ETIMEDOUT);
    call_fail(take_wait(&appender->waits, wait), &problem);
}

static void await(struct appender *appender, enum wait_kind kind, struct call *call)
{
    struct appender_wait wait = {
        .appender = appender, .call = call, .kind = kind, .ticket = appender->last_ticket};
    if (wait_over(appender, &wait)) {
        call_finish(call, 0);
        return;
    }

    struct appender_wait *held = memory_copy(&wait, sizeof wait);
    DL_APPEND(appender->waits, held);
    call->holder = held;
    call->interrupt = interrupt;
    appender->partition->producer.hurry = true;
    appender->partition->host->wake(appender->partition);
}

static bool one_record_per_write(const struct appender *appender)
{
    return partition_setting(appender->partition, SETTING_FRAMING) == FRAMING_WRITE;
}

static bool writes_wait(const struct appender *appender)
{
    return partition_setting(appender->partition, SETTING_ACKS) != ACKS_CLOSE;
}

/* Rotation does not split a batch. */
static size_t gather_bytes_max(const struct appender *appender)
{
    uint64_t rotate_bytes = partition_setting(appender->partition, SETTING_ROTATE_BYTES);
    return rotate_bytes ? MIN(rotate_bytes / 4, GATHER_BYTES_MAX) : GATHER_BYTES_MAX;
}

/* The parcel that the next `size` bytes go into. */
static struct parcel *open_parcel(struct appender *appender, size_t size)
{
    struct partition *partition = appender->partition;
    bool gathers = !writes_wait(appender) && !one_record_per_write(appender);
    struct parcel *last = appender->parcels ? newest_parcel(appender) : NULL;
    if (gathers && last && last->linger_ms && !last->sequence) {
        if (!appender->mid_line && last->bytes.size + size <= gather_bytes_max(appender) &&
            last->fencing_token == appender->fencing_token)
            return last;
        last->linger_ms = 0;
    }

    bool flush_now = appender->syncs_each && appender->last_ticket == appender->synced_ticket;
    struct parcel *parcel = memory_resize(NULL, sizeof *parcel);
    *parcel = (struct parcel){
        .appender = appender,
        .ticket = ++appender->last_ticket,
        .fencing_token = appender->fencing_token,
        .one_record = one_record_per_write(appender),
        .await_commit = partition_setting(partition, SETTING_ACKS) != ACKS_LEADER,
        .flush_now = flush_now,
        .linger_ms =
            gathers && size < GATHER_BYTES_MAX / 2 ? partition_now(partition) + LINGER_MS : 0,
    };
    DL_APPEND2(appender->parcels, parcel, earlier, later);
    producer_enqueue(partition, parcel);
    return parcel;
}

/* Queues the kept-back piece, followed by `bytes`. */
static void queue(struct appender *appender, struct slice bytes)
{
    struct parcel *parcel = open_parcel(appender, appender->kept.size + bytes.size);
    parcel->fragile |= appender->kept.size || appender->mid_line || !writes_wait(appender);
    producer_fill(appender->partition, parcel, buffer_slice(&appender->kept));
    producer_fill(appender->partition, parcel, bytes);
    drop_kept(appender);

    appender->mid_line = !parcel->one_record && parcel->bytes.data[parcel->bytes.size - 1] != '\n';
    parcel->fragile |= appender->mid_line;
}

/* Says whether `sent` more bytes may be queued, and `kept` more kept back. */
static int admit(const struct appender *appender, size_t sent, size_t kept, struct problem *problem)
{
    const struct partition *partition = appender->partition;
    if (appender->failure) {
        problem_set(problem, appender->failure,
                    "an earlier write on this descriptor failed, and going on could splice a line");
        return problem_remedy(problem, "close the file and open it again");
    }
    if (!lineage_live(partition->host->metadata, appender->lineage))
        return appender_explain_removal(problem);
    if (kept && partition->host->kept_bytes + kept > NODE_KEPT_BYTES_MAX) {
        problem_set(problem, -ENOBUFS, "this node already keeps back 64 MiB of unfinished lines");
        return problem_remedy(problem, "have the writers end their lines, or use framing=write");
    }
    return sent || partition->producer.closed ? producer_admit(partition, problem) : 0;
}

void appender_write(struct appender *appender, struct slice bytes, struct call *call)
{
    assert(bytes.size <= WRITE_BYTES_MAX);
    struct partition *partition = appender->partition;
    size_t whole = one_record_per_write(appender) ? bytes.size : records_whole_size(bytes);
    bool splits_line = whole < bytes.size || appender->kept.size || appender->mid_line;
    if (whole == 0 && appender->kept.size + bytes.size >= PIECE_BYTES_MAX)
        whole = bytes.size;

    struct problem problem;
    if (admit(appender, whole, bytes.size - whole, &problem) < 0) {
        if (splits_line)
            poison(appender, problem.code);
        report(appender, &problem);
        call_fail(call, &problem);
        return;
    }

    if (whole)
        queue(appender, (struct slice){bytes.data, whole});
    if (whole < bytes.size) {
        buffer_append(&appender->kept, bytes.data + whole, bytes.size - whole);
        partition->host->kept_bytes += bytes.size - whole;
    }

    if (whole)
        await(appender, writes_wait(appender) ? WAIT_WRITE : WAIT_ROOM, call);
    else
        call_finish(call, 0);
}

static int send_kept(struct appender *appender, struct problem *problem)
{
    if (!appender->kept.size && !appender->failure)
        return 0;
    if (admit(appender, appender->kept.size, 0, problem) == 0) {
        queue(appender, (struct slice){0});
        return 0;
    }

    if (!appender->failure)
        report(appender, problem);
    poison(appender, problem->code);
    return problem->code;
}

void appender_flush(struct appender *appender, struct call *call)
{
    struct problem problem;
    if (send_kept(appender, &problem) < 0)
        call_fail(call, &problem);
    else
        await(appender, WAIT_FLUSH, call);
}

void appender_drain(struct appender *appender, struct call *call)
{
    await(appender, WAIT_FLUSH, call);
}

void appender_note_sync(struct appender *appender)
{
    appender->syncs_each = appender->last_ticket == appender->synced_ticket + 1;
    appender->synced_ticket = appender->last_ticket;
}

void appender_close(struct appender *appender)
{
    struct problem problem;
    send_kept(appender, &problem);
    unreference(appender);
}

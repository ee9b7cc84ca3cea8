#include "replication/runtime/link_scheduler.h"

#include <string.h>
#include <uthash.h>
#include <utlist.h>

enum {
    /* With this much of one kind of traffic held, further partitions wait to be admitted. They then
     * take turns by whole messages, which is less even, so commits may have more. */
    SHARE_BYTES_MAX = 8 * MIB,
    COMMIT_BYTES_MAX = 16 * MIB,

    /* A message up to this fraction of a turn is short. */
    SHORT_PER_TURN = 4,

    /* A queue that ran dry in the middle of its turn would lose the rest of that. */
    QUEUE_TURNS = 2,

    /* A copy at full speed takes the disks and processors from commits at both ends. While there
     * are commits, it gets this much and twice their bytes, so that it always gains on them. */
    CATCH_UP_BYTES_PER_MS = 64 * KIB,
    CATCH_UP_CREDIT_MAX = 2 * MIB,
    COMMITTING_MS = 200,

    SATURATED_AFTER_MS = 500,
    BREAK_MS_MIN = 100,
};

/* What a byte costs. With all kinds waiting, commits get 16 bytes for each of catching up. */
static const uint32_t cost[TRAFFIC_COUNT] = {[TRAFFIC_CALL] = 1,
                                             [TRAFFIC_COMMIT] = 1,
                                             [TRAFFIC_SHORT_READ] = 1,
                                             [TRAFFIC_READ] = 4,
                                             [TRAFFIC_CATCH_UP] = 16};

/* An encoded message, or the end of one. */
struct queued_frame {
    struct queued_frame *prev, *next;
    size_t size; /* Of the whole message. */
    struct slice unsent; /* It follows this structure. */
};

struct link_queue {
    uint64_t key;
    uint32_t partition;
    enum traffic traffic; /* Of its latest message. */
    struct queued_frame *frames;
    size_t bytes;
    size_t deficit; /* Left over from its last turn. */
    bool wanted; /* Its sender waits for it to shrink. */

    struct link_share *ready_in; /* NULL while it has no frames. */
    struct link_queue *prev, *next;
    struct link_share *waiting_in; /* Or NULL. */
    struct link_queue *waiting_prev, *waiting_next;
    UT_hash_handle hh;
};

static struct link_state state_of(const struct link_scheduler *scheduler)
{
    return scheduler->network->state(scheduler->network, scheduler->peer, LANE_DATA);
}

static uint64_t now(const struct link_scheduler *scheduler)
{
    return scheduler->clock->monotonic_ms(scheduler->clock);
}

static bool is_windowed(enum traffic traffic)
{
    return traffic == TRAFFIC_READ || traffic == TRAFFIC_CATCH_UP;
}

static void add_credit(struct link_scheduler *scheduler)
{
    const struct commit_meter *commits = scheduler->commits;
    uint64_t now_ms = now(scheduler);
    uint64_t earned = (now_ms - scheduler->credited_ms) * CATCH_UP_BYTES_PER_MS +
                      2 * (commits->bytes - scheduler->credited_bytes);
    scheduler->catch_up_credit =
        now_ms >= commits->latest_ms + COMMITTING_MS
            ? CATCH_UP_CREDIT_MAX
            : MIN(scheduler->catch_up_credit + (int64_t)earned, CATCH_UP_CREDIT_MAX);
    scheduler->credited_ms = now_ms;
    scheduler->credited_bytes = commits->bytes;
}

static bool may_go(struct link_scheduler *scheduler, enum traffic traffic)
{
    if (traffic == TRAFFIC_CATCH_UP && scheduler->catch_up_credit <= 0)
        add_credit(scheduler);
    if (traffic == TRAFFIC_CATCH_UP && scheduler->catch_up_credit <= 0)
        return false;
    return !is_windowed(traffic) || !link_window_full(&scheduler->window);
}

static size_t quantum_for(struct link_scheduler *scheduler, enum traffic traffic, size_t capacity)
{
    return is_windowed(traffic) ? link_window_quantum(&scheduler->window, capacity, now(scheduler))
                                : capacity;
}

/* Queues */

static enum traffic order_of(enum traffic traffic)
{
    return traffic == TRAFFIC_CATCH_UP ? TRAFFIC_COMMIT : traffic;
}

static uint64_t key_of(uint32_t partition, enum traffic traffic)
{
    return (uint64_t)partition * TRAFFIC_COUNT + order_of(traffic) + 1;
}

static struct link_queue *find_queue(const struct link_scheduler *scheduler, uint64_t key)
{
    struct link_queue *queue;
    HASH_FIND(hh, scheduler->queues, &key, sizeof key, queue);
    return queue;
}

static struct link_queue *get_queue(struct link_scheduler *scheduler, uint32_t partition,
                                    enum traffic traffic)
{
    struct link_queue *queue = find_queue(scheduler, key_of(partition, traffic));
    if (!queue) {
        queue = memory_zeroed(sizeof *queue);
        queue->key = key_of(partition, traffic);
        queue->partition = partition;
        HASH_ADD(hh, scheduler->queues, key, sizeof queue->key, queue);
    }
    return queue;
}

static void free_if_unused(struct link_scheduler *scheduler, struct link_queue *queue)
{
    if (queue->frames || queue->waiting_in)
        return;
    HASH_DELETE(hh, scheduler->queues, queue);
    free(queue);
}

static void join_round(struct link_scheduler *scheduler, struct link_queue *queue,
                       enum traffic traffic)
{
    struct link_share *share = &scheduler->shares[traffic];
    DL_APPEND(share->ready, queue);
    share->ready_count++;
    queue->ready_in = share;
}

static void leave_round(struct link_queue *queue)
{
    DL_DELETE(queue->ready_in->ready, queue);
    queue->ready_in->ready_count--;
    queue->ready_in = NULL;
}

static struct link_share *next_share(struct link_scheduler *scheduler)
{
    struct link_share *next = NULL;
    for (enum traffic traffic = 0; traffic < TRAFFIC_COUNT; traffic++) {
        struct link_share *share = &scheduler->shares[traffic];

        /* A share saves nothing up while it has nothing to send, or may not. */
        share->served = MAX(share->served, scheduler->served);
        if (share->ready && may_go(scheduler, traffic) && (!next || share->served < next->served))
            next = share;
    }
    return next;
}

/* Sending */

static void count_in_window(struct link_scheduler *scheduler, size_t size)
{
    struct message message = {.type = MESSAGE_MARK};
    if (!link_window_on_sent(&scheduler->window, size, now(scheduler), &message.mark))
        return;
    struct buffer head = {0};
    message_encode(&message, &head);
    scheduler->network->send(scheduler->network, scheduler->peer, LANE_DATA, buffer_slice(&head),
                             (struct slice){0});
    buffer_free(&head);
}

/* `head` and `body` are the next bytes of a message that has `size` in all. */
static void emit(struct link_scheduler *scheduler, uint32_t partition, enum traffic traffic,
                 size_t size, struct slice head, struct slice body)
{
    struct buffer piece_head = {0};
    if (head.size + body.size < size) {
        struct message piece = {.type = MESSAGE_PIECE,
                                .partition = partition,
                                .piece = {order_of(traffic), (uint32_t)size},
                                .payload = body};
        message_encode(&piece, &piece_head);
        buffer_append(&piece_head, head.data, head.size);
        head = buffer_slice(&piece_head);
    }
    scheduler->network->send(scheduler->network, scheduler->peer, LANE_DATA, head, body);
    buffer_free(&piece_head);
    if (traffic == TRAFFIC_CATCH_UP)
        scheduler->catch_up_credit -= (int64_t)(head.size + body.size);
    if (is_windowed(traffic))
        count_in_window(scheduler, head.size + body.size);
}

static void enqueue(struct link_scheduler *scheduler, const struct message *message, size_t size,
                    struct slice head, struct slice body)
{
    struct queued_frame *frame = memory_resize(NULL, sizeof *frame + head.size + body.size);
    uint8_t *bytes = (uint8_t *)(frame + 1);
    *frame = (struct queued_frame){.size = size, .unsent = {bytes, head.size + body.size}};
    if (head.size)
        memcpy(bytes, head.data, head.size);
    if (body.size)
        memcpy(bytes + head.size, body.data, body.size);

    enum traffic traffic = message_traffic(message);
    struct link_queue *queue = get_queue(scheduler, message->partition, traffic);
    DL_APPEND(queue->frames, frame);
    scheduler->shares[queue->traffic].bytes -= queue->bytes;
    queue->bytes += frame->unsent.size;
    scheduler->shares[traffic].bytes += queue->bytes;

    /* A partition with little to send has its first turn among the calls, so that a line does not
     * wait for a whole round of bulk writers. */
    bool is_short = size <= state_of(scheduler).capacity / SHORT_PER_TURN;
    if (queue->ready_in && queue->traffic != traffic)
        leave_round(queue);
    if (!queue->ready_in)
        join_round(scheduler, queue, is_short && queue->frames == frame ? TRAFFIC_CALL : traffic);
    queue->traffic = traffic;
}

void link_scheduler_send(struct link_scheduler *scheduler, const struct message *message,
                         struct slice head)
{
    struct link_state link = state_of(scheduler);
    struct slice body = message->payload;
    size_t size = head.size + body.size;
    enum traffic traffic = message_traffic(message);
    if (traffic == TRAFFIC_COMMIT && body.size)
        *scheduler->commits =
            (struct commit_meter){scheduler->commits->bytes + size, now(scheduler)};
    if (link.backlog >= link.capacity || !may_go(scheduler, traffic) || next_share(scheduler) ||
        find_queue(scheduler, key_of(message->partition, traffic))) {
        enqueue(scheduler, message, size, head, body);
        return;
    }

    size_t first = MIN(body.size, quantum_for(scheduler, traffic, link.capacity));
    emit(scheduler, message->partition, traffic, size, head, (struct slice){body.data, first});
    if (first < body.size)
        enqueue(scheduler, message, size, (struct slice){0},
                (struct slice){body.data + first, body.size - first});
}

/* Sends the first `size` bytes that the queue holds. */
static void dequeue(struct link_scheduler *scheduler, struct link_queue *queue, size_t size)
{
    struct queued_frame *frame = queue->frames;
    emit(scheduler, queue->partition, queue->traffic, frame->size, (struct slice){0},
         (struct slice){frame->unsent.data, size});
    frame->unsent = (struct slice){frame->unsent.data + size, frame->unsent.size - size};
    queue->bytes -= size;
    scheduler->shares[queue->traffic].bytes -= size;
    if (frame->unsent.size == 0) {
        DL_DELETE(queue->frames, frame);
        free(frame);
    }
}

static void take_turn(struct link_scheduler *scheduler, struct link_share *share, size_t capacity)
{
    struct link_queue *queue = share->ready;
    size_t quantum = quantum_for(scheduler, queue->traffic, capacity);
    bool visiting = share != &scheduler->shares[queue->traffic];
    scheduler->served = share->served;
    queue->deficit = MIN(queue->deficit, quantum) + (visiting ? quantum / SHORT_PER_TURN : quantum);
    while (queue->frames && MIN(queue->frames->unsent.size, quantum) <= queue->deficit) {
        size_t size = MIN(queue->frames->unsent.size, quantum);
        dequeue(scheduler, queue, size);
        queue->deficit -= size;
        share->served += size * cost[share - scheduler->shares];
    }

    leave_round(queue);
    if (queue->frames)
        join_round(scheduler, queue, queue->traffic);
    else
        queue->deficit = 0;
    if (queue->wanted && queue->bytes < QUEUE_TURNS * quantum) {
        queue->wanted = false;
        scheduler->wake(scheduler->context, queue->partition);
    }
    free_if_unused(scheduler, queue);
}

void link_scheduler_transmit(struct link_scheduler *scheduler)
{
    for (struct link_share *share; (share = next_share(scheduler));) {
        struct link_state link = state_of(scheduler);
        if (link.backlog >= link.capacity)
            return;
        take_turn(scheduler, share, link.capacity);
    }
}

/* Admission */

static size_t bytes_max_of(enum traffic traffic)
{
    return traffic == TRAFFIC_COMMIT ? COMMIT_BYTES_MAX : SHARE_BYTES_MAX;
}

/* Even a crowded share takes a message that is no more than an equal part of it. */
static bool has_room(const struct link_share *share, size_t bytes_max, size_t size, size_t quantum)
{
    if (share->bytes < bytes_max && !share->waiting)
        return true;
    if (share->bytes < 2 * bytes_max)
        return size <= bytes_max / MAX(share->ready_count, 1) / SHORT_PER_TURN;
    return size <= MIN(quantum, LINK_CAPACITY_MIN) / SHORT_PER_TURN;
}

bool link_scheduler_congested(struct link_scheduler *scheduler, uint32_t partition,
                              enum traffic traffic, size_t size)
{
    if (!scheduler->queues)
        return false;
    struct link_share *share = &scheduler->shares[traffic];
    uint64_t key = key_of(partition, traffic);
    struct link_queue *queue = find_queue(scheduler, key);
    size_t quantum = quantum_for(scheduler, traffic, state_of(scheduler).capacity);
    if ((!queue || queue->bytes < QUEUE_TURNS * quantum) &&
        (share->admitted == key || has_room(share, bytes_max_of(traffic), size, quantum)))
        return false;

    queue = get_queue(scheduler, partition, traffic);
    if (queue->waiting_in && queue->waiting_in != share) {
        DL_DELETE2(queue->waiting_in->waiting, queue, waiting_prev, waiting_next);
        queue->waiting_in = NULL;
    }
    queue->wanted = queue->frames != NULL;
    if (!queue->frames && !queue->waiting_in) {
        DL_APPEND2(share->waiting, queue, waiting_prev, waiting_next);
        queue->waiting_in = share;
    }
    return true;
}

static void admit(struct link_scheduler *scheduler, enum traffic traffic)
{
    struct link_share *share = &scheduler->shares[traffic];
    struct link_queue *queue = share->bytes < bytes_max_of(traffic) ? share->waiting : NULL;
    share->admitted = queue ? queue->key : 0;
    if (!queue)
        return;
    DL_DELETE2(share->waiting, queue, waiting_prev, waiting_next);
    queue->waiting_in = NULL;
    scheduler->wake(scheduler->context, queue->partition);
    free_if_unused(scheduler, queue);
}

bool link_scheduler_step(struct link_scheduler *scheduler)
{
    uint64_t now_ms = now(scheduler);
    const struct link_share *commits = &scheduler->shares[TRAFFIC_COMMIT];
    size_t commit_bytes = commits->bytes;
    if (commit_bytes && !scheduler->busy && now_ms >= scheduler->busy_until_ms + BREAK_MS_MIN)
        scheduler->busy_since_ms = now_ms;
    if (commit_bytes)
        scheduler->busy_until_ms = now_ms;

    link_scheduler_transmit(scheduler);
    for (enum traffic traffic = 0; traffic < TRAFFIC_COUNT; traffic++)
        admit(scheduler, traffic);
    scheduler->busy = commits->bytes > 0;
    return commits->bytes < commit_bytes && now_ms >= scheduler->busy_since_ms + SATURATED_AFTER_MS;
}

uint64_t link_scheduler_deadline(const struct link_scheduler *scheduler)
{
    if (!scheduler->shares[TRAFFIC_CATCH_UP].ready || scheduler->catch_up_credit > 0)
        return NEVER;
    return scheduler->credited_ms + (uint64_t)-scheduler->catch_up_credit / CATCH_UP_BYTES_PER_MS +
           1;
}

void link_scheduler_clear(struct link_scheduler *scheduler)
{
    struct link_queue *queue = scheduler->queues;
    HASH_CLEAR(hh, scheduler->queues);
    for (struct link_queue *next; queue; queue = next) {
        next = queue->hh.next;
        struct queued_frame *frame;
        struct queued_frame *later;
        DL_FOREACH_SAFE(queue->frames, frame, later)
            free(frame);
        if (queue->wanted || queue->waiting_in)
            scheduler->wake(scheduler->context, queue->partition);
        free(queue);
    }
    memset(scheduler->shares, 0, sizeof scheduler->shares);
    scheduler->busy = false;
    scheduler->window = (struct link_window){0};
}

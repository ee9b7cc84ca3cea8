#include "replication/client/cursors/consumer.h"

#include <stdio.h>
#include <string.h>
#include <utlist.h>

#include "replication/base/text.h"
#include "replication/client/locks/locks.h"
#include "replication/client/state.h"
#include "replication/runtime/metadata_barrier.h"

struct consumer {
    struct consumer *prev, *next;
    struct client *client;
    struct consumer_options options; /* Its names are owned. */
    uint64_t id; /* The cursor's, once there is a lock on it. */
    struct lock *lock;
    uint64_t fencing_token; /* The metadata index when it took the cursor. */

    struct call *call; /* The caller's, while one is under way. */
    struct call step; /* What that call waits for now. */
    bool block;
    bool closed; /* It is freed when its call ends. */
};

struct consumer *consumer_open(struct client *client, const struct consumer_options *options)
{
    struct consumer *consumer = memory_zeroed(sizeof *consumer);
    consumer->client = client;
    consumer->options = *options;
    consumer->options.cursor = memory_string(options->cursor);
    consumer->options.file_name = memory_string(options->file_name);
    DL_APPEND(client->consumers, consumer);
    return consumer;
}

void consumer_close(struct consumer *consumer)
{
    if (consumer->lock)
        lock_close(consumer->lock);
    consumer->lock = NULL;
    consumer->closed = true;
    if (consumer->call)
        return;
    DL_DELETE(consumer->client->consumers, consumer);
    free((void *)consumer->options.cursor);
    free((void *)consumer->options.file_name);
    free(consumer);
}

void consumers_free(struct client *client)
{
    struct consumer *consumer;
    struct consumer *next;
    DL_FOREACH_SAFE(client->consumers, consumer, next)
        consumer_close(consumer);
}

static void open_lock(struct consumer *consumer)
{
    consumer->lock = lock_open(consumer->client, consumer->id);
    lock_set_id(consumer->lock, consumer->options.lock_id);
    if (!consumer->options.administrator)
        lock_set_share_holder(consumer->lock, consumer->options.uid);
    lock_watch(consumer->lock, consumer->options.changed, consumer->options.context);
}

static void code(struct codec *codec, struct consumer *consumer)
{
    struct consumer_options *options = &consumer->options;
    codec_u64(codec, &options->lock_id);
    codec_u32(codec, &options->partition);
    codec_string(codec, (char *)options->cursor, FILE_NAME_BYTES_MAX + 1);
    codec_string(codec, (char *)options->file_name, FILE_NAME_BYTES_MAX + 1);
    codec_u32(codec, &options->uid);
    codec_bool(codec, &options->administrator);
    codec_u64(codec, &consumer->id);
    codec_u64(codec, &consumer->fencing_token);
    codec_bool(codec, &consumer->block);
}

void consumer_encode(struct codec *codec, struct consumer *consumer)
{
    code(codec, consumer);
}

struct consumer *consumer_decode(struct codec *codec, struct client *client,
                                 void (*changed)(void *context), void *context)
{
    char cursor[FILE_NAME_BYTES_MAX + 1];
    char file_name[FILE_NAME_BYTES_MAX + 1];
    struct consumer saved = {
        .options = {
            .cursor = cursor, .file_name = file_name, .changed = changed, .context = context}};
    code(codec, &saved);
    if (codec->failed)
        return NULL;
    struct consumer *consumer = consumer_open(client, &saved.options);
    consumer->id = saved.id;
    consumer->fencing_token = saved.fencing_token;
    consumer->block = saved.block;
    if (consumer->id)
        open_lock(consumer);
    return consumer;
}

const struct meta_cursor *consumer_cursor(const struct consumer *consumer)
{
    return cursor_table_find(consumer->client->runtime->metadata, consumer->id);
}

static bool holds(const struct consumer *consumer)
{
    const struct client *client = consumer->client;
    const struct meta_cursor *cursor = consumer_cursor(consumer);
    return cursor && consumer->lock && lock_held(consumer->lock) == LOCK_EXCLUSIVE &&
           cursor_table_held(client->runtime->metadata, cursor, client->options.lock_holder,
                             consumer->fencing_token);
}

bool consumer_current(const struct consumer *consumer)
{
    return holds(consumer) && consumer_cursor(consumer)->files_index <= consumer->fencing_token;
}

/* Calls */

static void interrupt(struct call *call)
{
    struct consumer *consumer = call->holder;
    call_interrupt(&consumer->step);
}

/* Returns false if the call has been refused. */
static bool begin(struct consumer *consumer, struct call *call)
{
    if (consumer->call) {
        call_finish(call, -EBUSY);
        return false;
    }
    consumer->call = call;
    call->holder = consumer;
    call->interrupt = interrupt;
    return true;
}

static struct call *next_step(struct consumer *consumer, void (*done)(struct call *, int))
{
    consumer->step = (struct call){.done = done, .unique = consumer->call->unique};
    return &consumer->step;
}

/* `problem` is NULL on success, or if `rc` says it all. */
static void end(struct consumer *consumer, int rc, const struct problem *problem)
{
    struct call *call = consumer->call;
    assert(call);
    bool closed = consumer->closed;
    consumer->call = NULL;
    if (closed)
        consumer_close(consumer);
    if (problem && !closed)
        call_fail(call, problem);
    else
        call_finish(call, closed ? -EBADF : rc);
}

static void on_last_step(struct call *step, int rc)
{
    end(CONTAINER_OF(step, struct consumer, step), rc, step->problem);
}

static void refuse(struct consumer *consumer, const struct problem *problem)
{
    errors_add(consumer->client->runtime, consumer->options.partition, consumer->options.file_name,
               problem);
    end(consumer, problem->code, problem);
}

static void refuse_as_removed(struct consumer *consumer)
{
    struct problem problem;
    problem_set(&problem, -ENOENT, "the cursor '%s' does not exist, or was deleted",
                text_escape(consumer->options.cursor).text);
    refuse(consumer, &problem);
}

/* Taking */

static void on_locked(struct call *step, int rc)
{
    struct consumer *consumer = CONTAINER_OF(step, struct consumer, step);
    consumer->fencing_token = consumer->client->runtime->metadata->index;
    if (rc == 0 && !consumer_cursor(consumer))
        refuse_as_removed(consumer);
    else
        on_last_step(step, rc);
}

static int check_access(const struct consumer *consumer, const struct meta_cursor *cursor,
                        struct problem *problem)
{
    const struct consumer_options *options = &consumer->options;
    const char *followed = cursor_table_file_name(consumer->client->runtime->metadata, cursor);
    if (strcmp(followed, options->file_name) != 0) {
        problem_set(problem, -EINVAL, "the cursor '%s' belongs to another file, %s", cursor->name,
                    text_escape(followed).text);
    } else if (cursor->owner != options->uid && !options->administrator) {
        problem_set(problem, -EACCES, "the cursor '%s' belongs to user %u", cursor->name,
                    cursor->owner);
    } else {
        return 0;
    }
    return problem_remedy(problem, "choose another name, or write 'CURSOR delete' to the "
                                   "partition's .state/cursors");
}

static void attach(struct consumer *consumer, const struct meta_cursor *cursor)
{
    struct problem problem;
    if (check_access(consumer, cursor, &problem) < 0) {
        refuse(consumer, &problem);
        return;
    }
    consumer->id = cursor->id;
    open_lock(consumer);
    lock_set(consumer->lock, LOCK_EXCLUSIVE, consumer->block, next_step(consumer, on_locked));
}

void consumer_take(struct consumer *consumer, bool block, struct call *call)
{
    if (!begin(consumer, call))
        return;
    consumer->block = block;
    const struct meta_partition *partition =
        metadata_partition(consumer->client->runtime->metadata, consumer->options.partition);
    const struct meta_cursor *cursor =
        partition ? cursor_table_named(partition, consumer->options.cursor) : NULL;

    if (!cursor || (consumer->lock && cursor->id != consumer->id))
        refuse_as_removed(consumer);
    else if (consumer->lock)
        lock_set(consumer->lock, LOCK_EXCLUSIVE, block, next_step(consumer, on_locked));
    else
        attach(consumer, cursor);
}

/* Moving and releasing */

static void on_moved(struct call *step, int rc)
{
    struct consumer *consumer = CONTAINER_OF(step, struct consumer, step);
    if (rc < 0 && rc != -EINTR)
        refuse(consumer, step->problem);
    else
        on_last_step(step, rc);
}

void consumer_move(struct consumer *consumer, uint64_t offset, int32_t epoch, struct call *call)
{
    if (!begin(consumer, call))
        return;
    if (!holds(consumer)) {
        struct problem problem;
        refusal_explain(REFUSAL_DEPOSED, &problem);
        refuse(consumer, &problem);
        return;
    }
    struct command command = {
        .type = COMMAND_MOVE_CURSOR,
        .partition = consumer->options.partition,
        .fencing_token = consumer->fencing_token,
        .offset = offset,
        .epoch = epoch,
    };
    snprintf(command.name, sizeof command.name, "%s", consumer->options.cursor);
    if (consumer->block && !consumer->client->runtime->closing)
        proposals_submit(consumer->client->runtime, &command, next_step(consumer, on_moved));
    else
        proposals_submit_bounded(consumer->client->runtime, &command,
                                 next_step(consumer, on_moved));
}

static void on_released(struct call *step, int rc)
{
    struct consumer *consumer = CONTAINER_OF(step, struct consumer, step);
    if (rc < 0)
        on_last_step(step, rc);
    else
        metadata_barrier_start(consumer->client->runtime, next_step(consumer, on_last_step));
}

void consumer_release(struct consumer *consumer, struct call *call)
{
    if (!begin(consumer, call))
        return;
    if (consumer->lock)
        lock_set(consumer->lock, LOCK_NONE, false, next_step(consumer, on_released));
    else
        end(consumer, 0, NULL);
}

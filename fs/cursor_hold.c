#include "fs/cursor_hold.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "fs/cursor_ioctl.h"
#include "fs/file.h"
#include "replication/controller/lineage.h"
#include "replication/node/claims/consumer.h"

struct cursor_hold {
    struct fs *fs;
    struct consumer *consumer;
    struct fuse_pollhandle *poller; /* NULL unless the kernel wants to hear of a change. */
};

static void set_poller(struct cursor_hold *hold, struct fuse_pollhandle *poller)
{
    if (hold->poller)
        fuse_pollhandle_destroy(hold->poller);
    hold->poller = poller;
}

static void on_changed(void *context)
{
    struct cursor_hold *hold = context;
    if (hold->poller && hold->fs->serving)
        fuse_lowlevel_notify_poll(hold->poller);
    set_poller(hold, NULL);
}

void cursor_hold_poll(fuse_req_t fuse, struct fuse_file_info *info, struct fuse_pollhandle *poller)
{
    struct cursor_hold *hold = file_descriptor(session_opened(info))->cursor_hold;
    if (hold && poller)
        set_poller(hold, poller);
    else if (poller)
        fuse_pollhandle_destroy(poller);

    unsigned events = POLLIN | POLLRDNORM | POLLOUT | POLLWRNORM;
    fuse_reply_poll(fuse, hold && !consumer_current(hold->consumer) ? events | POLLPRI : events);
}

void cursor_hold_close(struct cursor_hold *hold)
{
    if (!hold)
        return;
    if (hold->fs->node) /* A node that is closed frees its consumers. */
        consumer_close(hold->consumer);
    set_poller(hold, NULL);
    free(hold);
}

static void reply_outcome(struct request *request, struct cursor_exchange *answer)
{
    const struct problem *problem = request->call.problem;
    if (problem) {
        /* Field by field, so that no stray byte of ours reaches the caller. */
        problem_set(&answer->problem, problem->code, "%s", problem->cause);
        problem_remedy(&answer->problem, "%s", problem->remedy);
    } else if (request->rc < 0) {
        problem_set(&answer->problem, request->rc, "%s", strerror(-request->rc));
    }
    fuse_reply_ioctl(request_end(request), 0, answer, sizeof *answer);
}

static void on_done(struct request *request)
{
    reply_outcome(request, &(struct cursor_exchange){0});
}

static void on_taken(struct request *request)
{
    struct cursor_exchange answer = {0};
    if (request->rc == 0) {
        const struct cursor_hold *hold = file_descriptor(request->opened)->cursor_hold;
        const struct meta_cursor *cursor = consumer_cursor(hold->consumer);
        answer.offset = cursor->offset;
        answer.epoch = cursor->epoch;
        answer.shaken = cursor->shaken;
        snprintf(answer.file, sizeof answer.file, "%s",
                 lineage_live(session_metadata(request->fs), cursor->lineage)->name);
    }
    reply_outcome(request, &answer);
}

static void begin_hold(struct request *request, const char *cursor)
{
    struct descriptor *descriptor = file_descriptor(request->opened);
    struct cursor_hold *hold = memory_zeroed(sizeof *hold);
    uid_t caller = fuse_req_ctx(request->fuse)->uid;
    struct consumer_options options = {
        .lineage = descriptor->lineage,
        .cursor = cursor,
        .uid = caller,
        .administrator = caller == 0 || caller == request->fs->uid,
        .changed = on_changed,
        .context = hold,
    };
    hold->fs = request->fs;
    hold->consumer = consumer_open(request->fs->node, &options);
    descriptor->cursor_hold = hold;
    handle_forgo_reading(descriptor->handle);
}

static void run(struct request *request, unsigned int operation, struct cursor_exchange *exchange)
{
    const struct descriptor *descriptor = file_descriptor(request->opened);
    exchange->cursor[sizeof exchange->cursor - 1] = '\0';
    if (!descriptor->cursor_hold)
        begin_hold(request, exchange->cursor);

    struct consumer *consumer = descriptor->cursor_hold->consumer;
    if (operation == CURSOR_TAKE) {
        request->restartable = true;
        consumer_take(consumer, exchange->block, request_finally(request, on_taken));
    } else if (operation == CURSOR_MOVE) {
        consumer_move(consumer, exchange->offset, exchange->epoch,
                      request_finally(request, on_done));
    } else {
        consumer_release(consumer, request_finally(request, on_done));
    }
}

void cursor_hold_ioctl(fuse_req_t fuse, fuse_ino_t number, unsigned int operation, void *address,
                       struct fuse_file_info *info, unsigned flags, const void *input,
                       size_t input_size, size_t output_size)
{
    (void)address, (void)flags;
    struct cursor_exchange exchange;
    bool ours = operation == CURSOR_TAKE || operation == CURSOR_MOVE || operation == CURSOR_RELEASE;
    if (!ours || inode_from_number(number).kind != INODE_FILE || input_size != sizeof exchange ||
        output_size != sizeof exchange) {
        fuse_reply_err(fuse, ENOTTY);
        return;
    }
    if (!file_descriptor(session_opened(info))->read_only) {
        fuse_reply_err(fuse, EBADF);
        return;
    }

    struct request *request = request_begin(fuse, number);
    request->opened = session_opened(info);
    memcpy(&exchange, input, sizeof exchange);
    run(request, operation, &exchange);
}

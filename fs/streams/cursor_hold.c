#include "fs/streams/cursor_hold.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "fs/open_file.h"
#include "fs/streams/cursor_ioctl.h"
#include "replication/client/cursors/consumer.h"
#include "replication/metadata/cursor_files.h"
#include "replication/metadata/rotation_chain.h"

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
    struct cursor_hold *hold = fh_of(fuse, info)->cursor_hold;
    if (poller)
        set_poller(hold, poller);

    unsigned events = POLLIN | POLLRDNORM | POLLOUT | POLLWRNORM;
    fuse_reply_poll(fuse, consumer_current(hold->consumer) ? events : events | POLLPRI);
}

static void encode(struct codec *codec, void *consumer)
{
    consumer_encode(codec, consumer);
}

bool cursor_hold_restore(struct fs *fs, uint64_t id, struct codec *codec)
{
    struct fh *fh = fh_find(fs, id);
    struct cursor_hold *hold = memory_zeroed(sizeof *hold);
    hold->fs = fs;
    hold->consumer = fh ? consumer_decode(codec, fs->client, on_changed, hold) : NULL;
    if (!hold->consumer) {
        free(hold);
        return false;
    }
    fh->cursor_hold = hold;
    return true;
}

void cursor_hold_close(struct fh *fh)
{
    struct cursor_hold *hold = fh->cursor_hold;
    if (!hold)
        return;
    ledger_remove(hold->fs->ledger, SAVED_CURSOR_HOLD, fh->id);
    if (hold->fs->client) /* A node that is closed frees its consumers. */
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

/* Making a cursor */

static void on_made(struct request *request)
{
    struct cursor_exchange answer = {0};
    snprintf(answer.file, sizeof answer.file, "%s", request->name);
    if (request->rc == -EEXIST) {
        request->rc = 0;
        request->call.problem = NULL;
    }
    reply_outcome(request, &answer);
}

static void make(struct request *request, const struct cursor_exchange *exchange)
{
    const struct metadata *metadata = session_metadata(request->fs);
    const struct meta_file *file = metadata_file(metadata, request->inode.file);
    snprintf(request->name, sizeof request->name, "%s", exchange->file);
    if (!file) {
        request->rc = -ENOENT;
        on_made(request);
        return;
    }

    /* The name is the caller's, since the file may have been renamed after it was opened. */
    const struct meta_cursor *cursor = cursor_table_named(file->partition, exchange->cursor);
    const struct meta_file *live = rotation_chain_live(metadata, file->chain);
    bool followed = cursor && strcmp(cursor_table_file_name(metadata, cursor), request->name) == 0;
    if (file->rotated && live && !followed)
        snprintf(request->name, sizeof request->name, "%s", live->name);
    if (cursor) {
        on_made(request);
        return;
    }

    struct command command = {
        .type = COMMAND_CREATE_CURSOR,
        .share_holder = request_share_holder(request),
        .partition = file->partition->id,
        .file = file->chain,
        .attributes.uid = fuse_req_ctx(request->fuse)->uid,
    };
    snprintf(command.name, sizeof command.name, "%s", exchange->cursor);
    snprintf(command.new_name, sizeof command.new_name, "%s", request->name);
    client_submit(request->fs->client, &command, request_finally(request, on_made));
}

static void name_queue(const struct metadata *metadata, const struct meta_file *file,
                       struct cursor_location *location)
{
    const struct meta_file *live = rotation_chain_live(metadata, file->chain);
    const struct meta_cursor *cursor = cursor_table_named(file->partition, location->cursor);
    file = live ? live : file;
    bool delivered = cursor && cursor_files_from(cursor, file) != NEVER;
    snprintf(location->file, sizeof location->file, "%s",
             delivered ? cursor_table_file_name(metadata, cursor) : file->name);
    location->partition = file->partition->id;
}

static void locate(struct request *request, const void *input)
{
    const struct metadata *metadata = session_metadata(request->fs);
    const struct meta_file *file = metadata_file(metadata, request->inode.file);
    struct cursor_location location;
    memcpy(&location, input, sizeof location);
    location.cursor[sizeof location.cursor - 1] = '\0';
    location.partition = request->inode.partition;
    snprintf(location.cluster, sizeof location.cluster, "%s",
             client_cluster_id(request->fs->client));
    if (file)
        name_queue(metadata, file, &location);
    fuse_reply_ioctl(request_end(request), 0, &location, sizeof location);
}

/* Holding it */

static void on_taken(struct request *request)
{
    struct consumer *consumer = request->fh->cursor_hold->consumer;
    ledger_encode(request->fs->ledger, SAVED_CURSOR_HOLD, request->fh->id, encode, consumer);
    struct cursor_exchange answer = {0};
    if (request->rc == 0) {
        const struct meta_cursor *cursor = consumer_cursor(consumer);
        answer.id = cursor->id;
        answer.offset = cursor->offset;
        answer.epoch = cursor->epoch;
        answer.shaken = cursor->shaken;
        answer.overflowed = cursor->overflowed;
    }
    reply_outcome(request, &answer);
}

static void begin_hold(struct request *request, const struct cursor_exchange *exchange)
{
    struct cursor_hold *hold = memory_zeroed(sizeof *hold);
    uid_t caller = fuse_req_ctx(request->fuse)->uid;
    struct consumer_options options = {
        .lock_id = request->fh->id,
        .partition = request->inode.partition,
        .cursor = exchange->cursor,
        .file_name = exchange->file,
        .uid = caller,
        .administrator = caller == 0 || caller == request->fs->uid,
        .changed = on_changed,
        .context = hold,
    };
    hold->fs = request->fs;
    hold->consumer = consumer_open(request->fs->client, &options);
    request->fh->cursor_hold = hold;
}

static void run(struct request *request, unsigned int operation,
                const struct cursor_exchange *exchange)
{
    if (!request->fh->cursor_hold)
        begin_hold(request, exchange);

    struct consumer *consumer = request->fh->cursor_hold->consumer;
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

static bool accepts_ioctl(enum inode_kind kind, unsigned int operation)
{
    if (operation == CURSOR_TAKE || operation == CURSOR_MOVE || operation == CURSOR_RELEASE)
        return kind == INODE_STATE_FILE;
    if (operation == CURSOR_LOCATE)
        return kind == INODE_STATE_FILE || kind == INODE_FILE;
    return operation == CURSOR_MAKE && kind == INODE_FILE;
}

void cursor_hold_ioctl(struct request *request, unsigned int operation, struct slice argument)
{
    if (!accepts_ioctl(request->inode.kind, operation) || argument.size != _IOC_SIZE(operation)) {
        request_reply(request, -ENOTTY);
        return;
    }
    if (!request_admit(request))
        return;
    if (operation == CURSOR_LOCATE) {
        locate(request, argument.data);
        return;
    }
    if (operation == CURSOR_MAKE && !open_file_of(request->fh)->read_only) {
        request_reply(request, -EBADF);
        return;
    }

    struct cursor_exchange exchange;
    memcpy(&exchange, argument.data, sizeof exchange);
    exchange.cursor[sizeof exchange.cursor - 1] = exchange.file[sizeof exchange.file - 1] = '\0';
    if (operation == CURSOR_MAKE)
        make(request, &exchange);
    else
        run(request, operation, &exchange);
}

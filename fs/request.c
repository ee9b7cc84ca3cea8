#include "fs/request.h"

#include <event2/event.h>
#include <string.h>
#include <utlist.h>

#include "fs/caller.h"
#include "fs/inode_alias.h"
#include "fs/tree.h"

enum {
    SPARE_REQUESTS_MAX = 64,

    /* A path to a virtual file has at most two such waits, then half a second for its leader. */
    BRIEF_WAIT_MS = 200,

    WATCH_INTERVAL_MS = 100,

    /* Each look at a caller reads /proc. A crowd of them takes turns, this far apart. */
    WATCH_SPACING_MS = 2,

    /* A caller that handles Ctrl-C wants to be released, and one that we cannot see may be dying.
     * But either may live to see the error, so only a call that is stuck for this long fails. */
    STUCK_MS = 2000,
};

static void set_timer(struct request *request, int ms)
{
    struct timeval delay = {ms / 1000, (suseconds_t)(ms % 1000) * 1000};
    evtimer_add(&request->timer, &delay);
}

static void release_room(struct request *request, enum budget_kind kind)
{
    budget_remove(&request->fs->budgets[kind], request->user, request->reserved[kind]);
    request->reserved[kind] = 0;
}

static void recycle(struct request *request)
{
    struct fs *fs = request->fs;
    release_room(request, BUDGET_REQUESTS);
    if (fs->spare_request_count == SPARE_REQUESTS_MAX) {
        free(request);
        return;
    }
    LL_PREPEND2(fs->spare_requests, request, next_spare);
    fs->spare_request_count++;
}

void request_free_spares(struct fs *fs)
{
    while (fs->spare_requests) {
        struct request *request = fs->spare_requests;
        fs->spare_requests = request->next_spare;
        free(request);
    }
}

static void take_step(struct request *request, int rc)
{
    struct pending *pending = &request->fs->pending;
    uint64_t outer = pending_work_on(pending, request->unique);
    request->rc = rc;
    if (!request->fs->serving)
        request_reply(request, -ENOTCONN);
    else if (rc < 0 && !request->step_takes_failure)
        request_reply(request, rc);
    else
        request->step(request);
    pending_work_on(pending, outer);
}

static void on_call_done(struct call *call, int rc)
{
    struct request *request = CONTAINER_OF(call, struct request, call);
    bool awaited = !request->given_up;
    request->brief = request->given_up = false;
    if (awaited)
        take_step(request, rc);
    else if (!request->fuse)
        recycle(request); /* It was answered without waiting for this. */
}

/* A caller that has just been interrupted does not wait for a crowd's turns: until it gets one, its
 * intervals only double. */
static void watch_again(struct request *request)
{
    struct fs *fs = request->fs;
    int64_t now_ms = session_now_ms();
    int64_t turn_ms = MAX(now_ms + WATCH_INTERVAL_MS, fs->last_watch_ms + WATCH_SPACING_MS);
    int64_t delay_ms = MIN(turn_ms - now_ms, MAX(request->interrupted_ms, WATCH_INTERVAL_MS));
    if (now_ms + delay_ms == turn_ms)
        fs->last_watch_ms = turn_ms;
    request->interrupted_ms = (uint32_t)MIN(request->interrupted_ms + delay_ms, INT32_MAX);
    set_timer(request, (int)delay_ms);
}

/* A signal alone ends no wait: a caller that handles it would take EINTR as a reason to write the
 * same bytes again. So after an INTERRUPT we look at the caller until it leaves or is answered. */
static void watch_caller(struct request *request)
{
    pid_t thread = fuse_req_ctx(request->fuse)->pid;
    enum caller_state state = caller_inspect(thread);
    bool long_interrupted = request->interrupted_ms >= STUCK_MS;
    if (fuse_req_interrupted(request->fuse))
        watch_again(request);

    /* FUSE cannot restart a read, so stopping, tracing or freezing a reader must not end it. */
    bool handled = request->interruptible && (state == CALLER_HIDDEN || caller_has_signal(thread));
    bool stuck = state != CALLER_WAITING && long_interrupted;
    if (state == CALLER_LEAVING || handled || stuck)
        call_interrupt(&request->call);
}

static void end_pause(struct request *request)
{
    DL_DELETE2(request->fs->paused_requests, request, paused_prev, paused_next);
    request->paused_prev = NULL;
    if (fuse_req_interrupted(request->fuse))
        set_timer(request, WATCH_INTERVAL_MS);
    take_step(request, 0);
}

static void give_up(struct request *request)
{
    request->brief = false;
    request->given_up = true;
    take_step(request, 0);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct request *request = context;
    if (request->paused_prev)
        end_pause(request);
    else if (request->brief)
        give_up(request);
    else if (request->restartable)
        call_interrupt(&request->call);
    else
        watch_caller(request);
}

/* libfuse holds a lock of the request here, so the work is left to the timer. */
static void on_interrupt(fuse_req_t fuse, void *context)
{
    (void)fuse;
    struct request *request = context;
    if (!request->brief)
        set_timer(request, 0);
}

struct request *request_begin(fuse_req_t fuse, fuse_ino_t number)
{
    struct fs *fs = fuse_req_userdata(fuse);
    struct request *request = fs->spare_requests;
    if (request) {
        fs->spare_requests = request->next_spare;
        fs->spare_request_count--;
    } else {
        request = memory_resize(NULL, sizeof *request);
    }
    memset(request, 0, offsetof(struct request, name));
    request->fs = fs;
    request->fuse = fuse;
    request->unique = fs->pending.arriving ? fs->pending.arriving->request.unique : 0;
    request->user = fuse_req_ctx(fuse)->uid;
    request->alias = inode_alias_find(fs, number);
    request->inode = request->alias ? request->alias->target : inode_from_number(number);
    evtimer_assign(&request->timer, fs->options.events, on_timer, request);
    fuse_req_interrupt_func(fuse, on_interrupt, request);
    return request;
}

int request_try_reserve(struct request *request, enum budget_kind kind, uint32_t amount,
                        struct problem *problem)
{
    struct budget *budget = &request->fs->budgets[kind];
    if (budget_admit(budget, request->user, amount, problem) < 0)
        return problem->code;
    budget_add(budget, request->user, amount);
    request->reserved[kind] += amount;
    return 0;
}

bool request_reserve(struct request *request, enum budget_kind kind, uint32_t amount)
{
    struct problem problem;
    if (request_try_reserve(request, kind, amount, &problem) == 0)
        return true;
    request_refuse_with(request, NULL, &problem);
    return false;
}

struct call *request_then(struct request *request, request_step *step)
{
    request->step = step;
    request->step_takes_failure = false;
    request->call = (struct call){.done = on_call_done, .unique = request->unique};
    return &request->call;
}

struct call *request_finally(struct request *request, request_step *step)
{
    struct call *call = request_then(request, step);
    request->step_takes_failure = true;
    return call;
}

struct call *request_briefly(struct request *request, request_step *step)
{
    request->brief = true;
    set_timer(request, BRIEF_WAIT_MS);
    return request_finally(request, step);
}

void request_await_names_briefly(struct request *request, request_step *step)
{
    client_await_names(request->fs->client, request_briefly(request, step));
}

void request_pause(struct request *request, int ms, request_step *step)
{
    assert(!request->paused_prev);
    request->step = step;
    DL_APPEND2(request->fs->paused_requests, request, paused_prev, paused_next);
    set_timer(request, ms);
}

void request_end_pauses(struct fs *fs)
{
    assert(!fs->serving);
    struct request *request;
    struct request *next;
    DL_FOREACH_SAFE2(fs->paused_requests, request, next, paused_next)
        request_reply(request, -ENOTCONN);
    fs->paused_requests = NULL;
}

void request_watch_for_exit(struct request *request)
{
    set_timer(request, WATCH_INTERVAL_MS);
}

fuse_req_t request_end(struct request *request)
{
    fuse_req_t fuse = request->fuse;
    assert(fuse); /* A request is answered once. */
    request->fuse = NULL;
    evtimer_del(&request->timer);
    free(request->copy);
    alias_content_free(request->content);
    release_room(request, BUDGET_WRITES);
    release_room(request, BUDGET_BUFFERS);
    release_room(request, BUDGET_DESCRIPTORS);
    if (!request->given_up)
        recycle(request);
    return fuse;
}

void request_reply(struct request *request, int rc)
{
    fuse_reply_err(request_end(request), -rc);
}

void request_succeed(struct request *request)
{
    request_reply(request, 0);
}

void request_reply_bytes(struct request *request)
{
    struct slice bytes = request->call.bytes;
    fuse_reply_buf(request_end(request), (const char *)bytes.data, bytes.size);
}

size_t request_reply_from(struct request *request, const struct buffer *text, uint64_t position)
{
    size_t size = position < text->size ? MIN(request->size, text->size - position) : 0;
    fuse_reply_buf(request_end(request), size ? (const char *)text->data + position : NULL, size);
    return size;
}

void request_refuse(struct request *request, const char *name, int code, const char *cause,
                    const char *remedy)
{
    struct problem problem;
    problem_set(&problem, code, "%s", cause);
    problem_remedy(&problem, "%s", remedy);
    request_refuse_with(request, name, &problem);
}

void request_refuse_with(struct request *request, const char *name, const struct problem *problem)
{
    uint32_t partition;
    char *path = tree_path(session_metadata(request->fs), request->inode, name, &partition);
    client_report(request->fs->client, partition, path, problem);
    free(path);
    request_reply(request, problem->code);
}

bool request_has_right(struct request *request, uint32_t partition, uint32_t rights)
{
    struct problem problem;
    if (!metadata_partition(session_metadata(request->fs), partition) ||
        client_check_rights(request->fs->client, partition, rights, &problem) == 0)
        return true;
    request_refuse_with(request, NULL, &problem);
    return false;
}

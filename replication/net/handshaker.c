#include "replication/net/handshaker.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <utlist.h>

#include "replication/base/memory.h"

enum { WAITING_STEPS_MAX = 8 };

struct handshaker {
    struct workers *workers;
    struct job job;
    struct handshake_step *running; /* The job's, while there are any. */
    struct handshake_step *waiting;
    uint32_t waiting_count;
    bool freed;
};

static void run(struct job *job)
{
    struct handshake_step *step;
    DL_FOREACH(CONTAINER_OF(job, struct handshaker, job)->running, step) {
        step->result = SSL_do_handshake(step->session);
        step->error = ERR_peek_error();
        ERR_clear_error();
    }
}

static void start(struct handshaker *handshaker)
{
    handshaker->running = handshaker->waiting;
    handshaker->waiting = NULL;
    handshaker->waiting_count = 0;
    if (handshaker->running)
        handshaker->workers->submit(handshaker->workers, &handshaker->job);
    else if (handshaker->freed)
        free(handshaker);
}

static void done(struct job *job)
{
    struct handshaker *handshaker = CONTAINER_OF(job, struct handshaker, job);
    struct handshake_step *step;
    struct handshake_step *next;
    DL_FOREACH_SAFE(handshaker->running, step, next) {
        if (step->error)
            ERR_raise(ERR_GET_LIB(step->error), ERR_GET_REASON(step->error));
        step->done(step, step->result);
        ERR_clear_error();
    }
    start(handshaker);
}

/* The job is urgent so that it never waits behind a slow disk. */
struct handshaker *handshaker_new(struct workers *workers)
{
    struct handshaker *handshaker = memory_zeroed(sizeof *handshaker);
    handshaker->workers = workers;
    handshaker->job = (struct job){.run = run, .done = done, .urgent = true};
    return handshaker;
}

void handshaker_free(struct handshaker *handshaker)
{
    handshaker->freed = true;
    if (!handshaker->running)
        free(handshaker);
}

void handshaker_submit(struct handshaker *handshaker, struct handshake_step *step)
{
    DL_APPEND(handshaker->waiting, step);
    handshaker->waiting_count++;
    if (!handshaker->running)
        start(handshaker);
}

bool handshaker_is_behind(const struct handshaker *handshaker)
{
    return handshaker->waiting_count >= WAITING_STEPS_MAX;
}

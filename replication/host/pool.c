#include "replication/host/pool.h"

#include <utlist.h>

#include "replication/base/memory.h"
#include "replication/base/thread.h"
#include "replication/host/wakeup.h"
#include "replication/net/events.h"

struct pool {
    struct workers workers;

    /* The loop's alone. */
    pthread_t threads[POOL_THREADS_MAX];
    uint32_t thread_count;
    uint32_t unfinished; /* Submitted, and done() not yet called. */

    pthread_mutex_t lock;
    pthread_cond_t work;
    pthread_cond_t progress; /* Takes the wakeup's place once `closing`. */
    struct job *waiting;
    struct job *finished;
    uint32_t load; /* Jobs that wait or run. */
    bool closing;
    bool dismissed;
    struct wakeup wakeup;
};

static void *work(void *context)
{
    struct pool *pool = context;
    pthread_mutex_lock(&pool->lock);
    while (!pool->dismissed) {
        struct job *job = pool->waiting;
        if (!job) {
            pthread_cond_wait(&pool->work, &pool->lock);
            continue;
        }
        DL_DELETE(pool->waiting, job);
        pthread_mutex_unlock(&pool->lock);
        job->run(job);
        pthread_mutex_lock(&pool->lock);

        if (pool->closing)
            pthread_cond_signal(&pool->progress);
        else if (!pool->finished)
            wakeup_signal(&pool->wakeup);
        DL_APPEND(pool->finished, job);
        pool->load--;
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static int add_thread(struct pool *pool)
{
    int rc = thread_start(&pool->threads[pool->thread_count], "isrfs-worker", work, pool);
    if (rc == 0)
        pool->thread_count++;
    return rc;
}

static void submit(struct workers *workers, struct job *job)
{
    struct pool *pool = CONTAINER_OF(workers, struct pool, workers);
    pool->unfinished++;
    pthread_mutex_lock(&pool->lock);
    DL_APPEND(pool->waiting, job);
    uint32_t load = ++pool->load;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->work);

    /* If the host has no thread to spare, the job waits for one of those that there are. */
    if (load > pool->thread_count && pool->thread_count < POOL_THREADS_MAX)
        add_thread(pool);
}

static void collect(void *context)
{
    struct pool *pool = context;
    pthread_mutex_lock(&pool->lock);
    struct job *job = pool->finished;
    pool->finished = NULL;
    pthread_mutex_unlock(&pool->lock);

    for (struct job *next; job; job = next) {
        next = job->next;
        pool->unfinished--;
        job->done(job);
    }
}

int pool_open(struct event_base *events, struct pool **out)
{
    struct pool *pool = memory_zeroed(sizeof *pool);
    *pool = (struct pool){
        .workers.submit = submit,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .work = PTHREAD_COND_INITIALIZER,
    };
    int rc = wakeup_open(&pool->wakeup, events, collect, pool);
    if (rc < 0) {
        free(pool);
        return rc;
    }
    thread_condition_init(&pool->progress);
    rc = add_thread(pool);
    if (rc < 0)
        pool_close(pool, NEVER);
    else
        *out = pool;
    return rc;
}

struct workers *pool_workers(struct pool *pool)
{
    return &pool->workers;
}

static bool await_finished(struct pool *pool, uint64_t deadline_ms)
{
    pthread_mutex_lock(&pool->lock);
    while (!pool->finished && events_now_ms() < deadline_ms)
        thread_wait_until(&pool->progress, &pool->lock, deadline_ms);
    bool finished = pool->finished != NULL;
    pthread_mutex_unlock(&pool->lock);
    return finished;
}

bool pool_close(struct pool *pool, uint64_t deadline_ms)
{
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_mutex_unlock(&pool->lock);
    wakeup_close(&pool->wakeup);

    while (pool->unfinished > 0 && await_finished(pool, deadline_ms))
        collect(pool);

    pthread_mutex_lock(&pool->lock);
    pool->dismissed = true;
    pthread_cond_broadcast(&pool->work);
    pthread_mutex_unlock(&pool->lock);

    bool stuck = pool->unfinished > 0;
    for (uint32_t i = 0; i < pool->thread_count; i++) {
        if (stuck)
            pthread_detach(pool->threads[i]);
        else
            pthread_join(pool->threads[i], NULL);
    }
    if (!stuck)
        free(pool);
    return !stuck;
}

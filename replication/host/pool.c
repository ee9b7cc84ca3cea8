#include "replication/host/pool.h"

#include <semaphore.h>
#include <utlist.h>

#include "replication/base/memory.h"
#include "replication/base/thread.h"
#include "replication/host/wakeup.h"
#include "replication/net/events.h"

struct worker {
    struct pool *pool;
    pthread_t thread;
    sem_t woken;
    struct worker *next_idle;
};

struct pool {
    struct workers workers;

    /* The loop's alone. */
    struct worker threads[POOL_THREADS_MAX];
    uint32_t thread_count;
    uint32_t unfinished; /* Submitted, and done() not yet called. */
    uint32_t ordinary_count; /* Of the jobs that the threads have been given. */
    struct job *deferred; /* Ordinary jobs beyond their limit. */

    pthread_mutex_t lock;
    pthread_cond_t progress; /* Takes the wakeup's place once that is closed. */
    struct worker *idle; /* The latest first, for its caches are warm. */
    struct job *waiting;
    struct job *finished;
    bool dismissed;

    /* A lock of its own, so that the loop does not wake only to wait for `lock`. */
    pthread_mutex_t wakeup_lock;
    struct wakeup wakeup;
    bool wakeup_closed;
};

static void wake_loop(struct pool *pool)
{
    pthread_cond_signal(&pool->progress);
    pthread_mutex_lock(&pool->wakeup_lock);
    if (!pool->wakeup_closed)
        wakeup_signal(&pool->wakeup);
    pthread_mutex_unlock(&pool->wakeup_lock);
}

/* Hands in the job that has run, if any, and takes the next. With none, the worker is idle before
 * the loop can hear of it, so a job that follows from this one comes to the same thread. */
static struct job *exchange_job(struct worker *worker, struct job *ran, bool *dismissed)
{
    struct pool *pool = worker->pool;
    pthread_mutex_lock(&pool->lock);
    bool first = ran && !pool->finished;
    if (ran)
        DL_APPEND(pool->finished, ran);
    *dismissed = pool->dismissed;
    struct job *job = *dismissed ? NULL : pool->waiting;
    if (job)
        DL_DELETE(pool->waiting, job);
    else
        LL_PREPEND2(pool->idle, worker, next_idle);
    pthread_mutex_unlock(&pool->lock);

    if (first)
        wake_loop(pool);
    return job;
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct job *job = NULL;
    for (bool dismissed = false; !dismissed;) {
        job = exchange_job(worker, job, &dismissed);
        if (job)
            job->run(job);
        while (!job && !dismissed && sem_wait(&worker->woken) < 0)
            assert(errno == EINTR);
    }
    return NULL;
}

static int add_thread(struct pool *pool)
{
    struct worker *worker = &pool->threads[pool->thread_count];
    worker->pool = pool;
    sem_init(&worker->woken, 0, 0);
    int rc = thread_start(&worker->thread, "isrfs-worker", work, worker);
    if (rc == 0)
        pool->thread_count++;
    return rc;
}

static void give_to_threads(struct pool *pool, struct job *job)
{
    pool->ordinary_count += !job->urgent;
    pthread_mutex_lock(&pool->lock);
    DL_APPEND(pool->waiting, job);
    struct worker *worker = pool->idle;
    if (worker)
        pool->idle = worker->next_idle;
    pthread_mutex_unlock(&pool->lock);

    /* If the host has no thread to spare, the job waits for one of those that there are. */
    if (worker)
        sem_post(&worker->woken);
    else if (pool->thread_count < POOL_THREADS_MAX)
        add_thread(pool);
}

static void submit(struct workers *workers, struct job *job)
{
    struct pool *pool = CONTAINER_OF(workers, struct pool, workers);
    pool->unfinished++;
    if (job->urgent || pool->ordinary_count < POOL_ORDINARY_JOBS_MAX)
        give_to_threads(pool, job);
    else
        DL_APPEND(pool->deferred, job);
}

static void end_ordinary_job(struct pool *pool)
{
    struct job *next = pool->deferred;
    pool->ordinary_count--;
    if (next) {
        DL_DELETE(pool->deferred, next);
        give_to_threads(pool, next);
    }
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
        if (!job->urgent)
            end_ordinary_job(pool);
        job->done(job);
    }
}

int pool_open(struct event_base *events, struct pool **out)
{
    struct pool *pool = memory_zeroed(sizeof *pool);
    *pool = (struct pool){
        .workers.submit = submit,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wakeup_lock = PTHREAD_MUTEX_INITIALIZER,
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
    pthread_mutex_lock(&pool->wakeup_lock);
    pool->wakeup_closed = true;
    pthread_mutex_unlock(&pool->wakeup_lock);
    wakeup_close(&pool->wakeup);

    while (pool->unfinished > 0 && await_finished(pool, deadline_ms))
        collect(pool);

    pthread_mutex_lock(&pool->lock);
    pool->dismissed = true;
    pthread_mutex_unlock(&pool->lock);

    bool stuck = pool->unfinished > 0;
    for (uint32_t i = 0; i < pool->thread_count; i++) {
        sem_post(&pool->threads[i].woken);
        if (stuck)
            pthread_detach(pool->threads[i].thread);
        else
            pthread_join(pool->threads[i].thread, NULL);
    }
    if (!stuck)
        free(pool);
    return !stuck;
}

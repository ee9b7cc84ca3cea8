#include "replication/host/pool.h"

#include <pthread.h>
#include <semaphore.h>

#include "replication/net/events.h"
#include "tests/unit/words.h"

enum { TIMEOUT_MS = 60000 };

struct fixture {
    struct event_base *events;
    struct pool *pool;
    pthread_t loop;
    uint32_t finished;
    pthread_barrier_t meeting;
    sem_t disk;
};

struct task {
    struct job job;
    struct fixture *fixture;
    pthread_t ran_on;
    uint32_t repeats;
};

static int setup(void **state)
{
    static struct fixture fixture;
    fixture = (struct fixture){.events = event_base_new(), .loop = pthread_self()};
    *state = &fixture;
    return pool_open(fixture.events, &fixture.pool);
}

static int teardown(void **state)
{
    event_base_free(((struct fixture *)*state)->events);
    return 0;
}

static void note_thread(struct job *job)
{
    CONTAINER_OF(job, struct task, job)->ran_on = pthread_self();
}

static void meet_the_others(struct job *job)
{
    note_thread(job);
    pthread_barrier_wait(&CONTAINER_OF(job, struct task, job)->fixture->meeting);
}

static void hang(struct job *job)
{
    sem_wait(&CONTAINER_OF(job, struct task, job)->fixture->disk);
}

static void finish(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    struct workers *workers = pool_workers(task->fixture->pool);
    assert_true(pthread_equal(pthread_self(), task->fixture->loop));
    assert_false(pthread_equal(task->ran_on, task->fixture->loop));
    task->fixture->finished++;
    if (task->repeats-- > 0)
        workers->submit(workers, job);
}

static void submit(struct fixture *fixture, struct task *task, void (*run)(struct job *),
                   uint32_t repeats)
{
    *task =
        (struct task){.job = {.run = run, .done = finish}, .fixture = fixture, .repeats = repeats};
    struct workers *workers = pool_workers(fixture->pool);
    workers->submit(workers, &task->job);
}

static void await_finished(struct fixture *fixture, uint32_t count)
{
    event_base_loopexit(fixture->events, &(struct timeval){.tv_sec = TIMEOUT_MS / 1000});
    while (fixture->finished < count && !event_base_got_exit(fixture->events))
        event_base_loop(fixture->events, EVLOOP_ONCE);
    assert_int_equal(fixture->finished, count);
}

static void jobs_run_elsewhere_and_finish_on_the_loop(void **state)
{
    struct fixture *fixture = *state;
    static struct task tasks[100];
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        submit(fixture, &tasks[i], note_thread, 99);
    assert_int_equal(fixture->finished, 0);
    await_finished(fixture, 100 * COUNT_OF(tasks));
    assert_true(pool_close(fixture->pool, NEVER));
}

static void slow_jobs_do_not_wait_for_each_other(void **state)
{
    struct fixture *fixture = *state;
    static struct task tasks[POOL_ORDINARY_JOBS_MAX];
    pthread_barrier_init(&fixture->meeting, NULL, POOL_ORDINARY_JOBS_MAX);
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        submit(fixture, &tasks[i], meet_the_others, 0);
    await_finished(fixture, POOL_ORDINARY_JOBS_MAX);
    assert_true(pool_close(fixture->pool, NEVER));
}

static void an_urgent_job_passes_any_number_of_slow_ones(void **state)
{
    struct fixture *fixture = *state;
    static struct task tasks[2 * POOL_THREADS_MAX];
    sem_init(&fixture->disk, 0, 0);
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        submit(fixture, &tasks[i], hang, 0);

    struct task commit = {{.run = note_thread, .done = finish, .urgent = true}, .fixture = fixture};
    pool_workers(fixture->pool)->submit(pool_workers(fixture->pool), &commit.job);
    await_finished(fixture, 1);

    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        sem_post(&fixture->disk);
    await_finished(fixture, 1 + COUNT_OF(tasks));
    assert_true(pool_close(fixture->pool, NEVER));
}

static void closing_finishes_every_job_and_those_that_it_causes(void **state)
{
    struct fixture *fixture = *state;
    static struct task tasks[20];
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        submit(fixture, &tasks[i], note_thread, 2);
    assert_true(pool_close(fixture->pool, events_now_ms() + TIMEOUT_MS));
    assert_int_equal(fixture->finished, 3 * COUNT_OF(tasks));
}

/* It comes last, as it leaves the pool behind. */
static void closing_gives_up_on_a_hung_job(void **state)
{
    struct fixture *fixture = *state;
    static struct task task;
    sem_init(&fixture->disk, 0, 0);
    submit(fixture, &task, hang, 0);
    assert_false(pool_close(fixture->pool, events_now_ms() + 50));
    assert_int_equal(fixture->finished, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(jobs_run_elsewhere_and_finish_on_the_loop),
        TEST(slow_jobs_do_not_wait_for_each_other),
        TEST(an_urgent_job_passes_any_number_of_slow_ones),
        TEST(closing_finishes_every_job_and_those_that_it_causes),
        TEST(closing_gives_up_on_a_hung_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

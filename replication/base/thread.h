/* Background threads, each with a small stack and every signal blocked. */
#pragma once

#include <pthread.h>
#include <stdint.h>

/* Returns 0 or a negative errno. `name`, of 15 bytes at most, shows in ps and top. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context);

/* A condition whose deadlines are on the monotonic clock. */
void thread_condition_init(pthread_cond_t *condition);

/* As pthread_cond_wait(), but not beyond a time in milliseconds, which may be NEVER. */
void thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ms);

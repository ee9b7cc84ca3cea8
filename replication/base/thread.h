/* Threads that stay out of the way: a small stack, and every signal blocked. */
#pragma once

#include <pthread.h>

/* Returns 0 or a negative errno. `name`, of 15 bytes at most, shows in ps and top. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context);

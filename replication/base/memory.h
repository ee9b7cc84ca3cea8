/* Allocation that cannot fail. Every size is bounded before it gets here, so a failure means that
 * the host has no memory. The process aborts, which the protocol survives like any crash. */
#pragma once

#include <stdlib.h>

#include "replication/base/base.h"

/* All of these are released with free(). */
__attribute__((returns_nonnull, malloc)) void *memory_zeroed(size_t size);
__attribute__((returns_nonnull)) void *memory_resize(void *block, size_t size);
__attribute__((returns_nonnull, malloc)) void *memory_copy(const void *data, size_t size);
__attribute__((returns_nonnull, malloc)) char *memory_string(const char *text);
__attribute__((returns_nonnull, malloc)) char *memory_format(const char *format, ...)
    PRINTF_LIKE(1, 2);

/* Bytes that grow at the end. A zeroed buffer is empty. */
struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

/* Adds `size` uninitialised bytes and returns the first. It may move the earlier bytes. */
uint8_t *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *data, size_t size);

/* Appends text, and keeps a NUL after it that `size` does not count. */
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

/* Releases the bytes and leaves the buffer empty. */
void buffer_free(struct buffer *buffer);

/* For a buffer that holds an array, which must not grow meanwhile. `each` points to an item. */
#define BUFFER_FOREACH(type, each, buffer)                                                         \
    for (__typeof__(type) *(each) = (void *)(buffer)->data;                                        \
         (each) && (const uint8_t *)(each) < (buffer)->data + (buffer)->size; (each)++)

static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){buffer->data, buffer->size};
}

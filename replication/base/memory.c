#include "replication/base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Most buffers grow by a few bytes at a time, and would otherwise move five times to get here. */
enum { BUFFER_BYTES_MIN = 64 };

static void *checked(void *block)
{
    if (!block) {
        fputs("isrfs: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *memory_zeroed(size_t size)
{
    return checked(calloc(1, MAX(size, 1)));
}

void *memory_resize(void *block, size_t size)
{
    return checked(realloc(block, MAX(size, 1)));
}

void *memory_copy(const void *data, size_t size)
{
    void *copy = memory_resize(NULL, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *memory_string(const char *text)
{
    return checked(strdup(text));
}

__attribute__((format(printf, 1, 0))) static char *format_list(const char *format, va_list list)
{
    char *text;
    return checked(vasprintf(&text, format, list) < 0 ? NULL : text);
}

char *memory_format(const char *format, ...)
{
    va_list list;
    va_start(list, format);
    char *text = format_list(format, list);
    va_end(list);
    return text;
}

uint8_t *buffer_extend(struct buffer *buffer, size_t size)
{
    if (!buffer->data || size > buffer->capacity - buffer->size) {
        size_t doubled = buffer->capacity ? 2 * buffer->capacity : BUFFER_BYTES_MIN;
        buffer->capacity = MAX(buffer->size + size, doubled);
        buffer->data = memory_resize(buffer->data, buffer->capacity);
    }
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size)
        memcpy(buffer_extend(buffer, size), data, size);
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    va_list list;
    va_start(list, format);
    char *text = format_list(format, list);
    va_end(list);

    buffer_append(buffer, text, strlen(text) + 1);
    buffer->size--;
    free(text);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

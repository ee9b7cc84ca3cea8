/* What clang-tidy sees in place of uthash.h. Its analyzer spends seconds on each expansion of the
 * real macros and, not knowing a table's invariants, reports every delete-and-free loop. Here the
 * three basic operations are calls that it cannot look into; the code around them is checked. */
#pragma once

#include_next <uthash.h>

void *uthash_find(const void *head, const void *key, size_t key_size);
void *uthash_add(void *head, const void *key, size_t key_size, void *item)
    __attribute__((returns_nonnull));
void *uthash_delete(void *head, void *item) __attribute__((nonnull(2)));

#undef HASH_FIND
#undef HASH_ADD
#undef HASH_ADD_KEYPTR
#undef HASH_DELETE

#define HASH_FIND(hh, head, key, size, out) ((out) = uthash_find(head, key, size))
#define HASH_ADD(hh, head, field, size, item) HASH_ADD_KEYPTR(hh, head, &(item)->field, size, item)
#define HASH_ADD_KEYPTR(hh, head, key, size, item) ((head) = uthash_add(head, key, size, item))
#define HASH_DELETE(hh, head, item) ((head) = uthash_delete(head, item))

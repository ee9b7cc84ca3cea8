#include "replication/client/inotify/name_diff.h"

#include <string.h>
#include <utlist.h>

#include "replication/base/memory.h"

struct name_change {
    struct notified_inode file;
    char *old_name;
    char *new_name;

    struct name_change *blocker; /* Its old name is this one's new name, so it goes first. */
    struct name_change *next_in_chain;
    bool placed; /* In the series. */
    UT_hash_handle by_file, by_old_name;
};

void name_diff_add(struct name_diff *diff, struct notified_inode file, const char *old_name,
                   const char *new_name)
{
    struct name_change *change;
    HASH_FIND(by_file, diff->changes, &file.id, sizeof file.id, change);
    if (!change) {
        change = memory_zeroed(sizeof *change);
        change->file.id = file.id;
        change->old_name = old_name ? memory_string(old_name) : NULL;
        HASH_ADD(by_file, diff->changes, file.id, sizeof file.id, change);
    }
    change->file = file;
    free(change->new_name);
    change->new_name = new_name ? memory_string(new_name) : NULL;
}

static bool is_rename(const struct name_change *change)
{
    return change->old_name && change->new_name && strcmp(change->old_name, change->new_name) != 0;
}

static bool is_removal(const struct name_change *change)
{
    return change->old_name && !change->new_name;
}

static void find_blockers(struct name_change *changes)
{
    struct name_change *by_old_name = NULL;
    for (struct name_change *each = changes; each; each = each->by_file.next) {
        if (each->old_name)
            HASH_ADD_KEYPTR(by_old_name, by_old_name, each->old_name, strlen(each->old_name), each);
    }
    for (struct name_change *each = changes; each; each = each->by_file.next) {
        if (is_rename(each))
            HASH_FIND(by_old_name, by_old_name, each->new_name, strlen(each->new_name),
                      each->blocker);
        if (each->blocker && is_removal(each->blocker))
            each->blocker->placed = true; /* The rename replaces it. */
    }
    HASH_CLEAR(by_old_name, by_old_name);
}

/* For log -> log.1 -> log.2, the last rename goes first. In a circle such as a -> b -> a, the
 * second rename moves away the name that the first gave, so a CREATE of that name follows. */
static void place_renames(struct notification **series, struct name_change *first)
{
    struct name_change *chain = NULL;
    for (struct name_change *each = first; each && !each->placed; each = each->blocker) {
        each->placed = true;
        LL_PREPEND2(chain, each, next_in_chain);
    }
    for (const struct name_change *each = chain; each; each = each->next_in_chain) {
        struct notification *move = notification_append(series, NOTIFICATION_MOVE, each->file,
                                                        each->old_name, each->new_name);
        if (each->blocker && is_removal(each->blocker))
            move->replaced = each->blocker->file;
    }
    if (chain && chain->blocker == first)
        notification_append(series, NOTIFICATION_CREATE, chain->file, chain->new_name, NULL);
}

struct notification *name_diff_finish(struct name_diff *diff)
{
    struct notification *series = NULL;
    struct name_change *changes = diff->changes;
    find_blockers(changes);
    for (const struct name_change *each = changes; each; each = each->by_file.next) {
        if (is_removal(each) && !each->placed)
            notification_append(&series, NOTIFICATION_DELETE, each->file, each->old_name, NULL);
    }
    for (struct name_change *each = changes; each; each = each->by_file.next) {
        if (is_rename(each))
            place_renames(&series, each);
    }

    HASH_CLEAR(by_file, diff->changes);
    for (struct name_change *each = changes, *next; each; each = next) {
        if (!each->old_name && each->new_name)
            notification_append(&series, NOTIFICATION_CREATE, each->file, each->new_name, NULL);
        next = each->by_file.next;
        free(each->old_name);
        free(each->new_name);
        free(each);
    }
    return series;
}

#include "replication/log/marks.h"

#include "replication/log/flush_scheduler.h"
#include "replication/log/state.h"
#include "replication/log/store.h"

static const struct disk_file SUSPECT = {.kind = DISK_FILE_SUSPECT};
static const struct disk_file STRICT = {.kind = DISK_FILE_STRICT};

struct marks {
    bool suspect_stored; /* The mark is known to be durable. */
    bool strict_wanted; /* state.strict is true whenever this is. */
    bool strict_stored; /* The mark exists, if perhaps not durably. */
    bool strict_changing; /* What the last log_set_strict() asked for is not durable yet. */
    bool changed_in_flush; /* The flush under way began before the last log_set_strict(). */
};

void marks_open(struct log *log)
{
    log->marks = memory_zeroed(sizeof *log->marks);
}

void marks_close(struct log *log)
{
    free(log->marks);
    log->marks = NULL;
}

void marks_load(struct log *log, const struct listing *listing)
{
    log->state.suspect = listing_has(listing, SUSPECT);
    log->state.strict = listing_has(listing, STRICT);
    log->marks->strict_wanted = log->marks->strict_stored = log->state.strict;
}

int log_mark_suspect(struct log *log)
{
    struct disk *disk = log->store->disk;
    log->state.suspect = true;
    if (log->marks->suspect_stored)
        return 0;

    int rc = log_dir_touch(&log->dir, SUSPECT);
    if (rc == 0)
        rc = log_dir_sync(&log->dir);
    if (rc == 0 && log->state.awaits_first_flush)
        rc = disk->sync_directory(disk, log->store->directory);
    log->marks->suspect_stored = rc == 0;
    return rc;
}

int log_clear_suspect(struct log *log)
{
    if (!log->state.suspect)
        return 0;
    log->state.suspect = false;
    log->marks->suspect_stored = false;
    int rc = log_dir_remove(&log->dir, SUSPECT);
    if (rc == 0)
        flush_scheduler_flush_files(log);
    return rc;
}

void log_set_strict(struct log *log, bool strict)
{
    if (strict == log->marks->strict_wanted)
        return;
    log->marks->strict_wanted = strict;
    log->marks->strict_changing = true;
    log->state.strict = true;

    if (!strict) {
        int rc = log_dir_remove(&log->dir, STRICT);
        if (rc < 0)
            log_fail(log, rc, "remove the strict mark");
        log->marks->strict_stored = false;
    }
    log->dir.dirty = true;
    log->marks->changed_in_flush = log->awaited.files;
    flush_scheduler_flush_files(log);
}

bool marks_changing(const struct log *log)
{
    return log->marks->strict_changing;
}

void marks_on_flush(struct log *log)
{
    struct marks *marks = log->marks;
    assert(log->state.strict || !marks->strict_wanted);
    if (marks->changed_in_flush) {
        marks->changed_in_flush = false;
        return;
    }
    log->state.strict = marks->strict_wanted;
    marks->strict_changing = marks->strict_wanted && !marks->strict_stored;
    if (!marks->strict_changing)
        return;

    /* Without the mark a reboot only makes the log suspect, so a failure can wait for the next
     * flush. */
    marks->strict_stored = log_dir_touch(&log->dir, STRICT) == 0;
    if (marks->strict_stored)
        flush_scheduler_flush_files(log);
}

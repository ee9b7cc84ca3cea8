/* The suspect and strict marks. Each is an empty file, so there is nothing in it to damage. */
#include "replication/log/internal.h"

static const struct part SUSPECT = {.kind = PART_SUSPECT};
static const struct part STRICT = {.kind = PART_STRICT};

int log_mark_suspect(struct log *log)
{
    struct disk *disk = log->store->disk;
    log->state.suspect = true;
    if (log->suspect_stored)
        return 0;

    int rc = log_dir_touch(&log->dir, SUSPECT);
    if (rc == 0)
        rc = log_dir_sync(&log->dir);
    if (rc == 0 && log->state.inherited)
        rc = disk->sync_directory(disk, log->store->directory);
    log->suspect_stored = rc == 0;
    return rc;
}

int log_clear_suspect(struct log *log)
{
    if (!log->state.suspect)
        return 0;
    log->state.suspect = false;
    log->suspect_stored = false;
    int rc = log_dir_remove(&log->dir, SUSPECT);
    return rc < 0 ? rc : log_dir_sync(&log->dir);
}

void log_set_strict(struct log *log, bool strict)
{
    if (strict == log->strict_wanted)
        return;
    log->strict_wanted = strict;
    log->state.strict = true;

    if (!strict) {
        int rc = log_dir_remove(&log->dir, STRICT);
        if (rc < 0)
            log_fail(log, rc, "remove the strict mark");
        log->strict_stored = false;
    }
    log->dir.dirty = true;
    flush_note_strict(log);
    log_flush(log);
}

void marks_settle_strict(struct log *log)
{
    log->state.strict = log->strict_wanted;
    if (!log->strict_wanted || log->strict_stored)
        return;

    /* Without the mark a reboot only makes the log suspect, so a failure can wait for the next
     * flush. */
    log->strict_stored = log_dir_touch(&log->dir, STRICT) == 0;
    log->flush_wanted |= log->strict_stored;
}

/* What the client keeps in its ledger, so that a successor can go on where it stopped. */
#pragma once

#include "replication/base/ledger.h"

/* fs/ has the kinds from 32 on. */
enum client_ledger_kind {
    SAVED_MOUNT = 1, /* The mount's id. Its key is 0. */
    SAVED_PRODUCER, /* By partition. */
    SAVED_APPENDER, /* By its serial. */
    SAVED_KEPT_LINE, /* Likewise. */
    SAVED_HELD_WRITE, /* Likewise. */
    SAVED_BATCH, /* By its serial. */
    SAVED_BATCH_BYTES, /* Likewise. */
    SAVED_LOSS, /* What is on its way to lost+found, by its serial. */

    SAVED_PIN = 13, /* A removed file that is still open, by its id. */
    SAVED_SPOOL_RUN, /* Whose segments the next kind is about. Its key is 0. */
    SAVED_SPOOL_END, /* The last segment's serial and size, by partition. */

    SAVED_COMMAND = 16, /* In the order of their submission. */
    SAVED_LOCK, /* By the id that its owner gave it. */
    SAVED_NOTIFIER, /* That inotify events are wanted. It is empty, and its key is 0. */
    SAVED_EVENT, /* An inotify event that has yet to be raised, in their order. */
    SAVED_WATCH, /* By partition. */
    SAVED_VIEW_FILE, /* What node/view_file.c cannot put on the disk. Its key is 0. */
};

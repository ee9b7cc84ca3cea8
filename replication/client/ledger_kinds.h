/* What the client keeps in its ledger, so that a successor can go on where it stopped. */
#pragma once

#include "replication/base/ledger.h"

enum client_ledger_kind {
    SAVED_MOUNT = 1, /* The mount's id. Its key is 0. */
    SAVED_PRODUCER, /* By partition. */
    SAVED_APPENDER, /* By the id of its handle. */
    SAVED_KEPT_LINE, /* Likewise. */
    SAVED_HELD_WRITE, /* Likewise. */
    SAVED_BATCH, /* By its serial. */
    SAVED_BATCH_BYTES, /* Likewise. */
};

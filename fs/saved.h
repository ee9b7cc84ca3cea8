/* What fs/ keeps in the ledger (base/ledger.h), so that the next node can resume the mount.
 *
 * A module saves a thing whenever it changes, and removes it when it ends. device.c commits. To add
 * a kind, give it a number here, and a row in resume.c with the function that restores it. Raise
 * LEDGER_VERSION when the encoding of a kind changes between releases. */
#pragma once

#include <limits.h>
#include <string.h>

#include "replication/base/ledger.h"

/* Lower numbers are the client's. */
enum saved_kind {
    SAVED_FIRST = 32,
    SAVED_INIT = SAVED_FIRST, /* The INIT request, under the key 0. */

    /* By inode number. */
    SAVED_STREAM_NAME,
    SAVED_ALIAS,

    /* File handles, by id. */
    SAVED_FILE,
    SAVED_LISTING,
    SAVED_VIEW,
    SAVED_CONTROL_FILE,
    SAVED_FROM_FILE,
    SAVED_STREAM,

    /* What hangs on a file handle, by its id. */
    SAVED_CURSOR_HOLD,
    SAVED_POLLER,

    SAVED_RANGES, /* One owner's fcntl() locks on one file, by the request that began them. */

    SAVED_TRANSFER_FILE, /* A file handle, by id. */
};

/* A string that its owner frees. */
static inline void saved_code_text(struct codec *codec, char **text)
{
    struct slice bytes = {(const uint8_t *)*text, codec_decoding(codec) ? 0 : strlen(*text)};
    codec_slice(codec, &bytes, PATH_MAX);
    if (codec_decoding(codec))
        *text = memory_format("%.*s", (int)bytes.size, bytes.size ? (const char *)bytes.data : "");
}

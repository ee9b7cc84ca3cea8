/* Writes the stream of copy.h into a partition, for `isrfs mirror` and `restore`. It keeps nothing
 * of its own: the target says how far it has come, so any run goes on where any other stopped. */
#pragma once

#include "tools/lib/copy.h"
#include "tools/lib/import_names.h"
#include "tools/lib/import_window.h"

struct importer {
    struct copy copy;
    struct transfer_link link;
    struct import_names names;
    struct import_window window;
    bool mirror;
    bool attached; /* The target has been made, or found to be a copy of this source. */
    bool passing; /* The target is already past this round, or whole. */
    uint64_t settled_ms; /* When the last IMPORT_SETTLE was taken, or 0; */
    uint64_t settled_step_count; /* and how many steps had been by then. */

    /* A restore has left retention off, which was this. */
    struct settings_patch withheld;
};

/* Nothing is left to close after a failure. */
int importer_open(struct importer *importer, const char *path, bool mirror,
                  struct problem *problem);
void importer_close(struct importer *importer);

/* Makes the target, or checks that it is a copy of this source. The first round does this itself.
 * `window.end` and `names.target.head.import` then say what the target has. */
int importer_attach(struct importer *importer, const struct manifest *source,
                    struct problem *problem);

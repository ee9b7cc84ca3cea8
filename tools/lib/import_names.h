/* Brings a target's files, cursors and clients into line with a source's manifest, for importer.c.
 * It compares the two and sends the steps that differ, so it can begin again from any state.
 *
 * After -EAGAIN from any of these, load the target again and repeat the call. */
#pragma once

#include "tools/lib/transfer_link.h"

/* The caller sets the first two, and zeroes the rest. */
struct import_names {
    struct transfer_link *link;
    const struct manifest *source;

    struct manifest target; /* As it was loaded. Its files are in the tables instead. */
    struct target_file *by_source, *by_name;
    struct source_chain *chains;
    uint64_t step_count; /* Of those that were taken. */
    size_t kept_count; /* Files that retention.lock kept, at the last removal. */
};

int import_names_load(struct import_names *names, struct problem *problem);
void import_names_free(struct import_names *names);

/* Sends a step that comes from the source's manifest. The rest is as for transfer_link_submit(). */
int import_names_submit(struct import_names *names, struct import_step *step, const char *name,
                        uint64_t *file, struct problem *problem);

/* Before a round's records: makes, rotates and renames files. One that the source has removed
 * stays, under another name if need be, so that what replaces it is there before it goes. */
int import_names_put_files(struct import_names *names, struct problem *problem);

/* Gives the batches the target's ids of their files, and makes their origins known there. */
int import_names_translate(struct import_names *names, struct fetch_result *records,
                           struct problem *problem);

/* The name of a file of the source that the target, as loaded, does not have whole; or NULL. */
const char *import_names_find_difference(const struct import_names *names);

/* After the records: moves the cursors, and removes what the source has removed. */
int import_names_finish(struct import_names *names, struct problem *problem);

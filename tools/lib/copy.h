/* The stream of a partition, which `isrfs mirror`, `backup` and `restore` all pass on:
 *
 *     exporter.c --+--> archive.c (a file) --+--> importer.c
 *                  +-------------------------+
 *
 * It goes in rounds. Each is a manifest, and then the records up to that manifest's end, from where
 * the last round stopped. If a file is removed before its records have been read, another round
 * follows without it. After a round that has lost nothing comes the end: the copy is then whole, as
 * of that manifest's moment. A mirror goes on with further rounds and ends. */
#pragma once

#include "replication/metadata/manifest.h"
#include "replication/wire/fetch_result.h"
#include "tools/lib/meter.h"

/* Takes a stream. Its owner embeds it, and sets the three functions. */
struct copy {
    /* The manifest lasts until the next one, or the end. */
    int (*begin_round)(struct copy *copy, const struct manifest *manifest, struct problem *problem);

    /* It may change the records. Offsets without a batch are those of removed files. */
    int (*add_records)(struct copy *copy, uint64_t from, struct fetch_result *records,
                       struct problem *problem);
    int (*end)(struct copy *copy, struct problem *problem);

    uint64_t offset; /* How far it has come, */
    uint64_t end_offset; /* and where this round ends. */
    uint64_t bytes; /* Of the records that it has passed. */
    bool logged; /* A long round shows its progress even without a terminal. */
    struct meter meter;
    uint64_t round_ms; /* When this round began. */
    uint64_t shown_ms;
};

/* These call the three functions, and show progress if standard error is a terminal. */
int copy_begin_round(struct copy *copy, const struct manifest *manifest, struct problem *problem);
int copy_add_records(struct copy *copy, struct fetch_result *records, struct problem *problem);
int copy_end(struct copy *copy, struct problem *problem);

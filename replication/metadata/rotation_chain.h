/* A rotation chain is a file together with the files that rotation has made of it, oldest first.
 * Writers, streams and locks name a chain, so that they outlast a rotation.
 *
 *     app.log.20260301T120000.000Z -> app.log.20260301T130000.000Z -> app.log
 *
 * Its id is that of its first file, and outlasts that file. File ids and offsets both rise along
 * it. Only the newest file can be live, that is, not rotated; it takes every append.
 *
 * mv changes a name and nothing else: a live file's next rotation starts from its new name, and a
 * rotated file keeps its place. rm of a rotated file leaves a gap. rm of the live file ends the
 * chain: writers get ESTALE, the rotated files stay, and a new file of that name starts anew. */
#pragma once

#include "replication/metadata/metadata.h"

/* The last millisecond of the year 9999, for a rotation's time. */
#define STAMP_MS_MAX INT64_C(253402300799999)

/* Each returns NULL if there is none, and costs a lookup or two. */
struct meta_file *rotation_chain_oldest(const struct metadata *metadata, uint64_t chain);
struct meta_file *rotation_chain_newest(const struct metadata *metadata, uint64_t chain);
struct meta_file *rotation_chain_live(const struct metadata *metadata, uint64_t chain);

/* The offset below which the chain's records have been removed; 0 if its first file remains. A gap
 * further on shows as a `start_offset` above the predecessor's `rotation.end_offset`. */
uint64_t rotation_chain_kept_from(const struct metadata *metadata, uint64_t chain);

/* Whether a rotated file's size and end offset still hold. An unclean election may have cut it,
 * and an import may have yet to bring its records. */
bool rotation_chain_intact(const struct meta_file *file);

/* For the state machine and snapshots. */

/* Makes a live file a rotated one, and does no more. */
void rotation_chain_close(struct metadata *metadata, struct meta_file *file,
                          struct rotation rotation);

/* Renames a live file after the time of its rotation, and returns the new file with its name. */
struct meta_file *rotation_chain_rotate(struct metadata *metadata, struct meta_file *file,
                                        struct rotation rotation);

/* A leader was elected that is only sure to have the records below `hw`. Offsets above that may be
 * used again, by any file. */
void rotation_chain_on_recovery(struct meta_partition *partition, uint64_t hw);

/* Whether a file from a snapshot can come next in its chain. */
bool rotation_chain_admits(const struct metadata *metadata, const struct meta_file *file);

/* Puts each partition's rotated files in order, once a snapshot's are all there. */
void rotation_chain_sort_rotated(struct metadata *metadata);

/* For metadata.c, as a file comes and goes. */
void rotation_chain_link(struct metadata *metadata, struct meta_file *file);
void rotation_chain_unlink(struct metadata *metadata, struct meta_file *file);

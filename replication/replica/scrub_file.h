/* The file `scrub`, by which periodic_scrub.c goes on after a restart. It has the bookmark, and the
 * places that repair.c could not mend. A start checks those first, or it would call the node
 * healthy until the next pass. */
#pragma once

#include "replication/replica/periodic_scrub.h"

/* Only the first call does anything. */
void scrub_file_load(struct replica_manager *manager);

/* It is not synced, and errors are ignored: the scrub only does some work twice, or later. */
void scrub_file_save(struct replica_manager *manager);

/* For damage of which no replica that answers has a good copy, whoever found it. */
void scrub_file_note_unmended(struct replica *replica, const struct damage *damage);

/* Removes it from the list, and from the file at the next save. */
struct unmended_place scrub_file_take_place(struct periodic_scrub *periodic, uint32_t index);

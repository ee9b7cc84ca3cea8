/* A record as a line of .all.json, for formatter.c. No I/O.
 *
 *     {"offset":7,"time":"2026-03-01T12:00:00.000Z","file":"log","origin":"node 2","line":"paid"}
 *
 * A JSON library would need the whole text in memory, which for one record can be 12 MiB. Here it
 * is made a piece at a time. */
#pragma once

#include "replication/base/memory.h"

/* Appends the members that all the records of a batch share. `name` is its file's. */
void json_record_label(struct buffer *label, int64_t time_ms, const char *name, const char *origin);

/* Appends all that comes before the record's bytes. Returns whether they need base64. */
bool json_record_begin(struct buffer *text, uint64_t offset, struct slice label,
                       struct slice record);

/* Takes some bytes off what is left of the record, and appends them. The last ends the line. */
void json_record_continue(struct buffer *text, struct slice *rest, bool base64);

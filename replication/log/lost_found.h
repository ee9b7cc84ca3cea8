/* Saves bytes that truncate.c is about to cut, as lost+found/NAME.ID/OFFSET-FILEID.COPY-FILENAME.
 */
#pragma once

struct log;

/* Copies what the files in the summary's `changed` list hold beyond its LEO, and blocks until the
 * copies are durable. */
int log_save_cut_bytes(struct log *log);

/* NAME/.from/START/FILE, for stream.c and operations.c. It is the end of one file followed by the
 * files that rotation has put after that. So unlike other streams it has a size, and can be read at
 * any position. Only START has to be searched for. The list of extents is an alias's content.
 *
 *     app.log.20260301T120000.000Z   app.log.20260301T130000.000Z   app.log
 *     [............|=============]   [==========================]   [=========|....
 *                  START                                                      its size at open()
 */
#pragma once

#include "fs/request.h"

/* For a GETATTR: finds the extents as `request->content`, and ends in attributes_reply_alias(). */
void from_file_measure(struct request *request);

/* `reader` is copied. */
void from_file_open(struct request *request, const struct credentials *reader);
void from_file_read(struct request *request);

/* For resume.c. */
bool from_file_restore(struct fs *fs, uint64_t id, struct codec *codec);

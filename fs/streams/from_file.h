/* A file's .from, as a snapshot. It is the end of one file followed by the files that rotation has
 * put after that, so it is read as those are, at any position. Only START has to be searched for.
 *
 *     app.log.20260301T120000.000Z   app.log.20260301T130000.000Z   app.log
 *     [............|=============]   [==========================]   [=========|....
 *                  START                                                      its size at open()
 */
#pragma once

#include "fs/request.h"

/* Makes `request->content`, and goes on to attributes_reply_alias(). */
void from_file_measure(struct request *request);

/* `reader` is copied. */
void from_file_open(struct request *request, const struct credentials *reader);
void from_file_read(struct request *request);

/* A file's .from, as a snapshot. It is the end of one file followed by the files that rotation has
 * put after that, so it is read as those are, at any position. Only START has to be searched for.
 *
 *     app.log.20260301T120000.000Z   app.log.20260301T130000.000Z   app.log
 *     [............|=============]   [==========================]   [=========|....
 *                  START                                                      its size at open()
 */
#pragma once

#include "fs/request.h"

/* Makes `request->content`, and goes on to snapshot_on_content(). */
void replay_measure(struct request *request);

/* `reader` is copied. */
void replay_open(struct request *request, const struct credentials *reader);
void replay_read(struct request *request);

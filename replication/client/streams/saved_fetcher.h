/* A fetcher's progress as bytes, for reader.c to save and to go back to. It holds no record, so it
 * is small: a fetcher that is set to it fetches again the batch that it was in the middle of. */
#pragma once

#include "replication/client/streams/fetcher.h"

/* START must have been found. Decoding replaces the progress of a fetcher with the same options. */
void saved_fetcher_code(struct codec *codec, struct fetcher *fetcher);

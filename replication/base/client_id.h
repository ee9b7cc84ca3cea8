/* Who a client is. Its certificate holds a name, for people, and an id. The id is drawn at random
 * by `isrfs client add`, so a name that is used again is another client.
 *
 * The *origin* of a record or a command is a node's number or a client's id. The two never overlap.
 */
#pragma once

#include <string.h>

#include "replication/base/base.h"

/* 0 for none. */
typedef uint32_t client_id;

#define CLIENT_ID_MIN ((client_id)1 << 31)

/* With the id, it fits the 64 bytes of a certificate's common name. */
enum { CLIENT_NAME_BYTES_MAX = 40 };

#define CLIENT_NAME_REMEDY "use up to 40 letters, digits, '.', '_' and '-', not starting with a dot"

static inline bool client_name_valid(const char *name)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return size > 0 && size <= CLIENT_NAME_BYTES_MAX && !name[size] && name[0] != '.';
}

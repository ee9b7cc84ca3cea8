/* How the isrfs command reaches a running node: through two unlisted files in .cluster.
 *
 * Anyone may read `layout`, in which a leader of 0 is none, "hosts" are the nodes that could take a
 * replica now, and "target" is empty unless the partition is being moved:
 *
 *     {"version": 1, "hosts": [1,2,3], "partitions": [
 *     {"name": "p", "leader": 2, "leader_epoch": 1, "ar": [2,1,3], "isr": [1,2], "elr": [],
 *      "target": [3,1]}]}
 *
 * Root and the mounting user may write a control request to `control`, then read its answer:
 *
 *     {"version": 1, "command": "create", "names": ["p"], "replicas": [2, 1], "mode": 493,
 *      "settings": "acks=1\n"}
 *     {"version": 1, "command": "elect", "names": ["p"], "leader": 0, "unclean": false}
 *     {"version": 1, "command": "reassign", "names": ["p"], "replicas": [3, 1], "balancing": false}
 *     {"version": 1, "command": "await-move", "names": ["p"]}         for a second at most
 *     {"version": 1, "command": "verify", "names": ["p"], "node": 2, "file": 0, "position": 0}
 *
 *     {"version": 1, "results": [{"name": "p", "leader": 2, "leo": 7}]}
 *
 * The result of "verify" also has the members of struct verification. If the request has a
 * "digest_end", the result has "position" and "digest" instead.
 *
 * There is a result for each name that was tried. It has "leo" only after an election that may
 * have lost records. A result that failed has a "problem", and so has the answer if the request was
 * refused or cut short: {"errno": 17, "cause": "...", "remedy": "..."}. A "warning" in
 * a result has the same form.
 *
 * The requests about nodes and clients are all answered with the members as they then are:
 *
 *     {"version": 1, "command": "members"}
 *     {"version": 1, "command": "add-node", "node": 4, "address": "d:7420", "replaced": 0,
 *      "witness": false}
 *     {"version": 1, "command": "remove-node", "node": 3}             waits for a second at most
 *     {"version": 1, "command": "move-node", "node": 3, "address": "e:7420"}
 *     {"version": 1, "command": "add-client", "name": "web", "rules": "a:read b*:append",
 *      "id": 2147483648, "expiry": 2000000000}
 *     {"version": 1, "command": "set-client", "name": "web", "rules": "a:read"}
 *     {"version": 1, "command": "remove-client", "name": "web"}
 *
 *     {"version": 1, "cluster": "ID", "last_id": 4, "removed": false, "members": [
 *     {"id": 3, "address": "c:7420", "awaited": false, "lost": false, "heir": 0, "replicas": 2,
 *      "witness": false, "obstacle": "p has no leader"}]} */
#pragma once

#include "replication/metadata/metadata.h"

#define LAYOUT_NAME "layout"
#define CONTROL_NAME "control"

enum {
    CONTROL_VERSION = 1,
    CONTROL_REQUEST_BYTES_MAX = PARTITIONS_MAX * (PARTITION_NAME_BYTES_MAX + 4) + 64 * KIB,
};

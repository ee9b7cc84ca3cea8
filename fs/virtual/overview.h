/* An unlisted file in .cluster, from which `isrfs health` and `isrfs top` learn how the cluster is.
 * Anyone may read it. A controller or leader of 0 is none, and times are in ms since 1970.
 *
 *     {"version": 1, "node": 1, "controller": 2,
 *      "nodes": [{"id": 1, "up": true, "disk_percent": 41}, {"id": 3, "up": false}],
 *      "causes": [{"kind": "out-of-sync", "cause": "...", "remedy": "...", "nodes": [3],
 *                  "partition_count": 1, "partitions": ["p"]}],
 *      "changes": [{"time": 1772366400000, "name": "p", "old_leader": 1, "new_leader": 1,
 *                   "old_isr": "1,2,3", "new_isr": "1,2"}]}
 */
#pragma once

#define OVERVIEW_NAME "overview"

struct buffer;
struct view_context;

void overview_render(struct buffer *text, const struct view_context *context);

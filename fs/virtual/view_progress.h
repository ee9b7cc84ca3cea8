/* An unlisted file in .cluster, from which `isrfs top` learns of all partitions at once. It has
 * what `top` needs of each one's status.json, under the same keys.
 *
 *     {"version": 1, "partitions": [
 *     {"name": "p", "leader": 1, "leader_epoch": 0, "hw": 7,
 *      "config": {"min.insync.replicas": "2"},
 *      "replicas": [{"node": 1, "role": "leader", "leo": 9, "lag_ms": 0},
 *                   {"node": 2, "role": "out-of-sync"}]}]}
 */
#pragma once

#define PROGRESS_NAME "progress"

struct buffer;
struct view_context;

struct view_iterator *view_progress_begin(struct buffer *text, const struct view_context *context);

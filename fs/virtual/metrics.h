/* .cluster/metrics, in Prometheus's text format. It asks no other node, so it never waits. */
#pragma once

struct buffer;
struct view_context;

/* Each partition's figures are of one moment, however slowly they are read. */
struct view_iterator *metrics_begin(struct buffer *text, const struct view_context *context);

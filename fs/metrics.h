/* .cluster/metrics, in Prometheus's text format. It asks no other node, so it never waits. */
#pragma once

struct buffer;
struct scene;

/* Each partition's figures are of one moment, however slowly they are read. */
struct sequel *metrics_begin(struct buffer *text, const struct scene *scene);

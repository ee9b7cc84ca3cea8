/* .cluster/metrics, in Prometheus's text format. It asks no other node, so it never waits. */
#pragma once

struct buffer;
struct scene;

void metrics_draw(struct buffer *text, const struct scene *scene);

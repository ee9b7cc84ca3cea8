/* Any cluster.json is refused with a cause, or survives being written and read again. */
#include <string.h>

#include "replication/host/cluster_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(struct slice text)
{
    static struct cluster cluster;
    node_id self;
    struct problem problem;
    if (cluster_file_parse(text, &cluster, &self, &problem) < 0) {
        assert(problem.cause[0] && problem.remedy[0]);
        return;
    }
    assert(cluster.node_count >= 1 && cluster.node_count <= NODES_MAX);
    static struct roster roster;
    cluster_roster(&cluster, &roster);
    assert(!self || nodeset_has(roster.members, self));

    struct buffer first = {0};
    struct buffer second = {0};
    cluster_file_format(&first, &cluster, self);
    int rc = cluster_file_parse(buffer_slice(&first), &cluster, &self, &problem);
    assert(rc == 0);
    cluster_file_format(&second, &cluster, self);
    assert(strcmp((char *)first.data, (char *)second.data) == 0);
    buffer_free(&first);
    buffer_free(&second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check((struct slice){data, size});

    /* Chance would never spell a whole description, so the input is also spliced into a good one,
     * at the place and over the length that its first two bytes give. */
    static const char good[] = "{\"version\":1,\"cluster\":\"0123456789abcdef0123456789abcdef\","
                               "\"founded_ns\":5,\"node\":3,\"addresses\":[\"a:1\",\"[::1]:2\"],"
                               "\"defaults\":[\"acks=1\"],\"joined\":[\"a:1\",null,\"c:3\"],"
                               "\"home\":\"/c\"}";
    if (size < 2)
        return 0;
    size_t start = data[0] % sizeof good;
    size_t end = MIN(start + data[1], strlen(good));
    struct buffer spliced = {0};
    buffer_append(&spliced, good, start);
    buffer_append(&spliced, data + 2, size - 2);
    buffer_append(&spliced, good + end, strlen(good) - end);
    check(buffer_slice(&spliced));
    buffer_free(&spliced);
    return 0;
}

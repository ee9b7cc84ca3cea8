#include "replication/base/node_numbers.h"

#include <stdio.h>

node_id node_numbers_take_first(const struct node_numbers *numbers, nodeset *set)
{
    node_id first = nodeset_first(*set);
    NODESET_FOREACH(id, *set)
        first = numbers->laps[id] < numbers->laps[first] ? id : first;
    *set &= ~nodeset_of(first);
    return first;
}

node_number node_numbers_highest(const struct node_numbers *numbers, nodeset set)
{
    node_number highest = 0;
    NODESET_FOREACH(id, set)
        highest = MAX(highest, node_numbers_get(numbers, id));
    return highest;
}

node_number node_number_after(node_number last, nodeset taken)
{
    for (node_number number = last + 1; number <= MIN(last + NODES_MAX, NODE_NUMBER_MAX);
         number++) {
        if (!nodeset_has(taken, node_id_of(number)))
            return number;
    }
    return 0;
}

struct numbers_text node_numbers_text(const struct node_numbers *numbers, nodeset set)
{
    struct numbers_text out = {""};
    size_t size = 0;
    for (node_id id; (id = node_numbers_take_first(numbers, &set));)
        size += (size_t)snprintf(out.text + size, sizeof out.text - size, size ? ",%u" : "%u",
                                 node_numbers_get(numbers, id));
    return out;
}

void node_lap_code(struct codec *codec, uint32_t *lap)
{
    codec_u32(codec, lap);
    if (!codec_require(codec, *lap <= LAP_MAX) && codec_decoding(codec))
        *lap = 0;
}

void node_numbers_code(struct codec *codec, struct node_numbers *numbers)
{
    nodeset reused = 0;
    for (node_id id = 1; id <= NODES_MAX; id++)
        reused |= numbers->laps[id] ? nodeset_of(id) : 0;
    codec_u64(codec, &reused);
    NODESET_FOREACH(id, reused) {
        node_lap_code(codec, &numbers->laps[id]);
        codec_require(codec, numbers->laps[id] > 0);
    }
}

#include "tests/unit/quorum_group.h"

#include <string.h>
#include <utlist.h>

#include "replication/base/checksum.h"
#include "tests/unit/quorum_inline.h"

enum { STATE_BYTES = 12, DUPLICATE_MS_MAX = 1500 };

struct group_packet {
    node_id from, to;
    uint64_t arrival_ms;
    struct buffer bytes;
    struct group_packet *prev, *next;
};

/* Element `index` of an array that grows with zeros. */
static void *element(struct buffer *array, uint64_t index, size_t size)
{
    while (array->size <= index * size)
        memset(buffer_extend(array, size), 0, size);
    return array->data + index * size;
}

static void check_history(struct group_node *node)
{
    uint64_t *digest = element(&node->group->digests, node->applied, sizeof *digest);
    if (*digest == 0)
        *digest = 1 + (uint64_t)node->digest;
    assert_int_equal(*digest, 1 + (uint64_t)node->digest);
}

static void code_state(struct codec *codec, struct group_node *node)
{
    codec_u64(codec, &node->commands);
    codec_u32(codec, &node->digest);
}

static uint8_t padding_at(const struct group_node *node, size_t position)
{
    return (uint8_t)(node->digest + position % 251);
}

static void restore(struct group_node *node, const struct quorum_event *event)
{
    assert_true(event->index > node->applied);
    struct codec codec = codec_decoder(event->bytes);
    code_state(&codec, node);
    assert_int_equal(event->bytes.size, STATE_BYTES + node->group->snapshot_padding_bytes);
    size_t same = 0;
    while (same < codec.input.size && codec.input.data[same] == padding_at(node, same))
        same++;
    assert_int_equal(same, codec.input.size);
    node->applied = event->index;
    node->restores++;
    check_history(node);
}

static void follow_voters(struct group *group, const struct quorum_event *event)
{
    if (!event->voters || event->index <= group->voters_index)
        return;
    assert_true(!group->voters || nodeset_count(group->voters ^ event->voters) <= 1);
    group->voters = event->voters;
    group->voters_index = event->index;
}

static void apply(struct group_node *node, const struct quorum_event *event)
{
    assert_int_equal(event->index, ++node->applied);
    follow_voters(node->group, event);
    if (event->bytes.size > 0) {
        node->commands++;
        node->digest = checksum(node->digest, event->bytes.data, event->bytes.size);
    }
    check_history(node);
}

static void enqueue(struct group_node *node, const struct quorum_event *event, uint64_t delay_ms)
{
    struct group_packet *packet = memory_zeroed(sizeof *packet);
    packet->from = node->id;
    packet->to = event->peer;
    packet->arrival_ms = node->group->now_ms + delay_ms;
    buffer_append(&packet->bytes, event->bytes.data, event->bytes.size);
    DL_APPEND(node->group->packets, packet);
}

static void transmit(struct group_node *node, const struct quorum_event *event)
{
    struct group *group = node->group;
    struct quorum_message message;
    struct quorum_entry entries[QUORUM_MESSAGE_ENTRIES_MAX];
    assert_int_equal(quorum_message_decode(event->bytes, &message, entries), 0);
    assert_int_not_equal(event->peer, node->id);
    if (message.kind == QUORUM_APPEND) {
        uint8_t *leader = element(&group->term_leaders, message.term, 1);
        assert_true(*leader == 0 || *leader == node->id);
        *leader = (uint8_t)node->id;
    }
    node->sent[message.kind].size = 0;
    buffer_append(&node->sent[message.kind], event->bytes.data, event->bytes.size);
    group->traffic_digest = checksum(group->traffic_digest, &group->now_ms, sizeof group->now_ms);
    group->traffic_digest = checksum(group->traffic_digest, event->bytes.data, event->bytes.size);

    uint64_t now_us = group->now_ms * 1000;
    node->sent_bytes += event->bytes.size;
    node->busy_until_us = MAX(node->busy_until_us, now_us);
    if (group->bytes_per_ms)
        node->busy_until_us += event->bytes.size * 1000 / group->bytes_per_ms;
    if (!random_percent(&group->random, group->loss_percent))
        enqueue(node, event, 1 + group->latency_ms + (node->busy_until_us - now_us) / 1000);
    if (random_percent(&group->random, group->duplicate_percent))
        enqueue(node, event, random_between(&group->random, 2, DUPLICATE_MS_MAX));
}

static void on_event(void *context, const struct quorum_event *event)
{
    struct group_node *node = context;
    assert_false(node->failed);
    if (event->kind == QUORUM_MESSAGE) {
        transmit(node, event);
    } else if (event->kind == QUORUM_APPLY) {
        apply(node, event);
    } else if (event->kind == QUORUM_RESTORE) {
        restore(node, event);
    } else if (event->kind == QUORUM_WANT_SNAPSHOT) {
        node->wants_snapshot = true;
    } else if (event->kind == QUORUM_LEADER) {
        assert_int_not_equal(event->peer, node->leader);
        node->leader = event->peer;
    } else {
        assert_true(event->kind == QUORUM_WARNING || event->kind == QUORUM_FAILURE);
        node->warnings += event->kind == QUORUM_WARNING;
        node->failed = event->kind == QUORUM_FAILURE;
        node->problem = *event->problem;
    }
}

struct group *group_new(uint32_t size, uint64_t seed)
{
    assert(size <= GROUP_NODES_MAX);
    struct group *group = memory_zeroed(sizeof *group);
    group->size = group->founder_count = size;
    group->now_ms = 1;
    group->random.state = seed;
    for (node_id id = 1; id <= size; id++) {
        group->nodes[id] = (struct group_node){
            .group = group, .id = id, .disk = sim_disk_new(random_next(&group->random))};
    }
    return group;
}

static void free_packet(struct group *group, struct group_packet *packet)
{
    DL_DELETE(group->packets, packet);
    buffer_free(&packet->bytes);
    free(packet);
}

void group_free(struct group *group)
{
    for (node_id id = 1; id <= group->size; id++) {
        group_vanish(group, id);
        sim_disk_free(group->nodes[id].disk);
        for (size_t kind = 0; kind < COUNT_OF(group->nodes[id].sent); kind++)
            buffer_free(&group->nodes[id].sent[kind]);
    }
    while (group->packets)
        free_packet(group, group->packets);
    buffer_free(&group->digests);
    buffer_free(&group->term_leaders);
    free(group);
}

void group_tell(struct group *group, node_id id, struct quorum_event event)
{
    struct group_node *node = &group->nodes[id];
    if (node->quorum)
        quorum_receive(node->quorum, &event, group->now_ms);
    node->due_ms = 0;
}

int group_open(struct group *group, node_id id)
{
    struct group_node *node = &group->nodes[id];
    assert_null(node->quorum);
    node->applied = node->commands = node->due_ms = 0;
    node->digest = node->leader = node->restores = node->warnings = 0;
    node->failed = node->wants_snapshot = false;

    struct quorum_options options = {
        .disk = &node->disk->disk,
        .directory = GROUP_DIRECTORY,
        .self = id,
        .node_count = group->founder_count,
        .create = !node->founded,
        .applied = node->known_applied,
        .newcomer = node->newcomer,
        .snapshot_entries = group->snapshot_entries,
        .seed = (uint32_t)random_next(&group->random),
        .output = {node, on_event},
    };
    int rc = quorum_open(&options, group->now_ms, &node->quorum, &node->problem);
    if (rc < 0) {
        assert_int_equal(node->disk->open_count, 0);
        return rc;
    }
    node->founded = true;
    for (node_id peer = 1; peer <= group->size; peer++) {
        if (peer != id && group->nodes[peer].quorum) {
            group_tell(group, peer, (struct quorum_event){.kind = QUORUM_PEER_BACK, .peer = id});
            group_tell(group, id, (struct quorum_event){.kind = QUORUM_PEER_BACK, .peer = peer});
        }
    }
    return 0;
}

node_id group_start(struct group *group)
{
    for (node_id id = 1; id <= group->size; id++) {
        if (!group->nodes[id].quorum)
            assert_int_equal(group_open(group, id), 0);
    }
    return group_agree(group, GROUP_ALL);
}

void group_vanish(struct group *group, node_id id)
{
    struct group_node *node = &group->nodes[id];
    quorum_close(node->quorum);
    node->quorum = NULL;
    node->leader = 0;
    assert_int_equal(node->disk->open_count, 0);
}

void group_kill(struct group *group, node_id id)
{
    group_vanish(group, id);
    struct group_packet *packet, *next;
    DL_FOREACH_SAFE(group->packets, packet, next) {
        if (packet->from == id)
            free_packet(group, packet);
    }
    for (node_id peer = 1; peer <= group->size; peer++)
        group_tell(group, peer, (struct quorum_event){.kind = QUORUM_PEER_GONE, .peer = id});
}

void group_split(struct group *group, nodeset side)
{
    for (node_id id = 1; id <= group->size; id++)
        group->nodes[id].deaf_to = nodeset_has(side, id) ? ~side : side;
}

void group_propose(struct group *group, node_id id, size_t size)
{
    uint8_t *command = memory_zeroed(size);
    uint64_t unique = random_next(&group->random);
    memcpy(command, &unique, MIN(size, sizeof unique));
    group_tell(group, id, (struct quorum_event){.kind = QUORUM_PROPOSE, .bytes = {command, size}});
    free(command);
}

static void answer_with_snapshot(struct group_node *node)
{
    struct buffer state = {0};
    struct codec codec = codec_encoder(&state);
    code_state(&codec, node);
    uint8_t *padding = buffer_extend(&state, node->group->snapshot_padding_bytes);
    for (size_t i = 0; i < node->group->snapshot_padding_bytes; i++)
        padding[i] = padding_at(node, i);

    node->wants_snapshot = false;
    group_tell(node->group, node->id,
               (struct quorum_event){
                   .kind = QUORUM_SNAPSHOT, .index = node->applied, .bytes = buffer_slice(&state)});
    buffer_free(&state);
}

static void step(struct group_node *node)
{
    struct group *group = node->group;
    struct quorum_event plan = {.kind = QUORUM_PLAN, .index = node->applied, .plan = group->plan};
    if (group->plan.members && node->leader == node->id)
        group_tell(group, node->id, plan);
    node->step_count++;
    node->due_ms = quorum_step_inline(node->quorum, node->group->now_ms);
    assert_true(node->due_ms > node->group->now_ms);
    if (node->wants_snapshot)
        answer_with_snapshot(node);
}

static void deliver(struct group *group, node_id from, node_id to, const struct buffer *bytes)
{
    group_tell(group, to,
               (struct quorum_event){.kind = QUORUM_MESSAGE,
                                     .peer = from,
                                     .bytes = buffer_slice(bytes),
                                     .uncounted = nodeset_has(group->nodes[to].uncounted, from)});
}

void group_inject(struct group *group, node_id from, node_id to, struct quorum_message message)
{
    struct buffer bytes = {0};
    quorum_message_encode(&message, &bytes);
    deliver(group, from, to, &bytes);
    buffer_free(&bytes);
    step(&group->nodes[to]);
}

struct quorum_message group_sent(struct group *group, node_id id, enum quorum_message_kind kind)
{
    struct quorum_message message = {0};
    struct buffer *bytes = &group->nodes[id].sent[kind];
    if (bytes->size > 0)
        assert_int_equal(quorum_message_decode(buffer_slice(bytes), &message, group->entries), 0);
    bytes->size = 0;
    return message;
}

static void tick(struct group *group)
{
    group->now_ms++;
    struct group_packet *packet, *next;
    DL_FOREACH_SAFE(group->packets, packet, next) {
        if (packet->arrival_ms > group->now_ms)
            continue;
        if (packet->to <= group->size &&
            !nodeset_has(group->nodes[packet->to].deaf_to, packet->from))
            deliver(group, packet->from, packet->to, &packet->bytes);
        free_packet(group, packet);
    }
    for (node_id id = 1; id <= group->size; id++) {
        if (group->nodes[id].quorum && group->nodes[id].due_ms <= group->now_ms)
            step(&group->nodes[id]);
    }
}

void group_run(struct group *group, uint64_t duration_ms)
{
    for (uint64_t i = 0; i < duration_ms; i++)
        tick(group);
}

static node_id agreed_leader(const struct group *group, nodeset nodes)
{
    const struct group_node *first = NULL;
    for (node_id id = 1; id <= group->size; id++) {
        const struct group_node *node = &group->nodes[id];
        if (!node->quorum || !nodeset_has(nodes, id))
            continue;
        first = first ? first : node;
        if (node->leader != first->leader || node->applied != first->applied)
            return 0;
    }
    bool sound = first && nodeset_has(nodes, first->leader) && group->nodes[first->leader].quorum;
    return sound ? first->leader : 0;
}

node_id group_agree(struct group *group, nodeset nodes)
{
    uint64_t deadline_ms = group->now_ms + GROUP_TIMEOUT_MS;
    while (!agreed_leader(group, nodes) && group->now_ms < deadline_ms)
        tick(group);
    assert_int_not_equal(agreed_leader(group, nodes), 0);
    return agreed_leader(group, nodes);
}

void group_commit(struct group *group, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        struct group_node *leader = &group->nodes[group_agree(group, GROUP_ALL)];
        uint64_t before = leader->commands;
        uint64_t deadline_ms = group->now_ms + GROUP_TIMEOUT_MS;
        group_propose(group, leader->id, sizeof(uint64_t));
        while (leader->commands == before && group->now_ms < deadline_ms)
            tick(group);
        assert_true(leader->commands > before);
    }
    group_agree(group, GROUP_ALL);
}

#include "tests/sim/intruder.h"

#include <stdio.h>

#include "replication/client/locks/locks.h"
#include "replication/metadata/client_table.h"
#include "replication/metadata/cursor_table.h"
#include "replication/metadata/snapshot.h"
#include "replication/runtime/peer_inbox.h"
#include "tests/sim/script.h"

enum { ANSWER_MS = 60 };

static const char *const names[PLACE_COUNT] = {"drop", "news", "payroll"};

/* The first and the last are what it must never be sent. */
static const char *const lines[PLACE_COUNT] = {"confidential\n", "public\n", "salaries\n"};

static bool holds(struct slice frame, const void *bytes, size_t size)
{
    return memmem(frame.data, frame.size, bytes, size);
}

static void check_secrets(const struct intruder *intruder, struct slice frame)
{
    const char *const words[] = {lines[PLACE_DROP], lines[PLACE_PAYROLL], "payroll", "unseen"};
    struct world *world = intruder->world;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        REQUIRE(world, !holds(frame, words[i], strlen(words[i])), "it is sent '%s'", words[i]);

    /* A reply to a batch repeats the id that it was given. */
    uint64_t ids[] = {client_mount_id(node_client(intruder->victim->node)),
                      world->oracle->metadata->nodes[1]->mount_id};
    for (size_t i = 0; i < COUNT_OF(ids) && frame.data[0] != MESSAGE_PRODUCED; i++)
        REQUIRE(world, !holds(frame, &ids[i], sizeof ids[i]), "it is sent another's producer id");
}

static void on_frame(struct client_wire *wire, struct slice frame)
{
    struct intruder *intruder = wire->context;
    struct message message;
    struct buffer whole = {0};
    REQUIRE(wire->world, message_decode(frame, &message) == 0, "a node sends nonsense");
    if (message.type == MESSAGE_PIECE && peer_inbox_join(intruder->inbox, &message, &whole) == 0) {
        frame = buffer_slice(&whole);
        message_decode(frame, &message);
    }
    check_secrets(intruder, frame);
    intruder->heard[message.type]++;
    if (message.type == MESSAGE_REPLY || message.type == MESSAGE_PRODUCED)
        intruder->error =
            message.type == MESSAGE_REPLY ? message.reply.error : message.produce.error;
    buffer_free(&whole);
}

/* All that it has no right to change. */
static void describe_guarded(const struct intruder *intruder, struct buffer *text)
{
    struct world *world = intruder->world;
    const struct metadata *metadata = world->oracle->metadata;
    struct codec codec = codec_encoder(text);
    snapshot_encode_leaders(&codec, metadata, NULL, NULL);
    command_code_attributes(&codec, &(struct attributes){.mode = metadata->root.mode});
    codec_raw(&codec, (void *)&metadata->defaults, sizeof metadata->defaults);
    for (const struct meta_client *each = metadata->clients; each; each = each->hh.next)
        buffer_format(text, "%s %s\n", each->name, each->rules.text);
    for (const struct meta_file *each = metadata->files; each; each = each->by_id.next) {
        if (each->client == intruder->wire.client &&
            each->partition->id == intruder->partitions[PLACE_DROP])
            continue;
        buffer_format(text, "%s/%s %o", each->partition->name, each->name,
                      each->partition->attributes.mode);
        command_code_attributes(&codec, (struct attributes *)&each->attributes);
    }
    for (size_t place = PLACE_NEWS; place < PLACE_COUNT; place++)
        codec_u64(&codec, &(uint64_t){script_state(world, 1, intruder->partitions[place])->leo});

    struct lock_holder victim = {intruder->victim_id,
                                 client_mount_id(node_client(intruder->victim->node))};
    const struct meta_cursor *cursor = cursor_table_find(metadata, intruder->victim_cursor);
    buffer_format(text, "%d %d %d %d",
                  lock_table_held(lock_table_find(metadata, intruder->files[PLACE_DROP]), victim),
                  cursor ? (int)cursor->offset : -1,
                  !!lock_table_find(metadata, intruder->victim_cursor),
                  !!lock_table_find(metadata, intruder->files[PLACE_PAYROLL]));
}

void intruder_check(struct intruder *intruder)
{
    world_run(intruder->world, ANSWER_MS);
    struct buffer now = {0};
    describe_guarded(intruder, &now);
    REQUIRE(intruder->world,
            now.size == intruder->guarded.size &&
                !memcmp(now.data, intruder->guarded.data, now.size),
            "it has changed something without the right");
    buffer_free(&now);
}

void intruder_propose(struct intruder *intruder, struct command command)
{
    command.client = command.client ? command.client : intruder->wire.client;
    command.incarnation = MAX(command.incarnation, 1);
    command.serial = ++intruder->serial;
    command.session_token = command.session_token ? command.session_token : intruder->session_token;
    struct buffer bytes = {0};
    command_encode(&command, &bytes);
    client_wire_send_message(&intruder->wire, &(struct message){.type = MESSAGE_PROPOSE,
                                                                .payload = buffer_slice(&bytes)});
    buffer_free(&bytes);
}

static const struct meta_session *session_of(const struct intruder *intruder)
{
    return client_table_session(intruder->world->oracle->metadata, intruder->wire.client,
                                INTRUDER_MOUNT_ID);
}

void intruder_connect(struct intruder *intruder)
{
    if (!intruder->wire.peer) {
        peer_inbox_clear(intruder->inbox);
        REQUIRE(intruder->world, client_wire_connect(&intruder->wire), "node 1 has gone");
    }
    struct message poll = {.type = MESSAGE_POLL,
                           .poll = {.mount_id = INTRUDER_MOUNT_ID, .subscription = 1}};
    client_wire_send_message(&intruder->wire, &poll);
    if (!session_of(intruder)) {
        intruder_propose(intruder,
                         (struct command){.type = COMMAND_REGISTER, .lock_grace_ms = 60000});
        AWAIT(intruder->world, session_of(intruder));
        world_run(intruder->world, ANSWER_MS);
    }
    intruder->session_token = session_of(intruder)->fencing_token;
}

static void mount_victim(struct intruder *intruder)
{
    struct world *world = intruder->world;
    intruder->victim_id = fleet_add_client(world, "victim", "*:append,read");
    intruder->victim = fleet_mount(world, intruder->victim_id);

    struct call call = {0};
    lock_set(lock_open(fleet_enter(intruder->victim), intruder->files[PLACE_DROP]), LOCK_EXCLUSIVE,
             false, call_begin(&call, NULL));
    AWAIT(world, !call.pending);
    struct command cursor = {.type = COMMAND_CREATE_CURSOR,
                             .partition = intruder->partitions[PLACE_NEWS],
                             .file = intruder->files[PLACE_NEWS],
                             .name = "bookmark",
                             .new_name = "f"};
    client_submit(fleet_enter(intruder->victim), &cursor, call_begin(&call, NULL));
    AWAIT(world, !call.pending);
    intruder->victim_cursor = call.id;
    REQUIRE(world, call.id && world->oracle->metadata->locks,
            "the victim lacks its lock or cursor");

    /* The right to read shows a partition's cursors. The right to append does not. */
    cursor.partition = intruder->partitions[PLACE_DROP];
    cursor.file = intruder->files[PLACE_DROP];
    snprintf(cursor.name, sizeof cursor.name, "unseen");
    client_submit(fleet_enter(intruder->victim), &cursor, call_begin(&call, NULL));
    AWAIT(world, !call.pending);
}

struct intruder *intruder_new(uint32_t node_count)
{
    struct intruder *intruder = memory_zeroed(sizeof *intruder);
    struct world *world = intruder->world = script_begin(node_count);
    world->intruded = true;
    for (size_t place = 0; place < PLACE_COUNT; place++) {
        intruder->partitions[place] =
            script_partition(world, names[place], node_count == 1 ? "1" : "1,2,3", "");
        intruder->files[place] = script_file(world, intruder->partitions[place], "f");
        script_write_text(script_open(world, 1, intruder->files[place]), lines[place]);
    }
    mount_victim(intruder);
    intruder->inbox = memory_zeroed(sizeof *intruder->inbox);
    intruder->wire =
        (struct client_wire){.world = world,
                             .client = fleet_add_client(world, "intruder", "drop:append news:read"),
                             .node = 1,
                             .on_frame = on_frame,
                             .context = intruder};
    describe_guarded(intruder, &intruder->guarded);
    intruder_connect(intruder);
    return intruder;
}

void intruder_free(struct intruder *intruder)
{
    client_wire_close(&intruder->wire);
    fleet_free(intruder->victim);
    world_free(intruder->world);
    peer_inbox_clear(intruder->inbox);
    free(intruder->inbox);
    buffer_free(&intruder->guarded);
    free(intruder);
}

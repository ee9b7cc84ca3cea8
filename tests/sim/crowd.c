#include "tests/sim/crowd.h"

#include <stdio.h>
#include <string.h>

#include "replication/base/settings_text.h"
#include "tests/sim/client.h"
#include "tests/sim/oracle.h"

enum { CALLS_MAX = 500, TIMEOUT_MS = 120000 };

/* Calls that are under way together. */
struct wave {
    struct world *world;
    struct sim_client *clients[CALLS_MAX];
    uint32_t count;
};

static void await_wave(struct wave *wave)
{
    struct world *world = wave->world;
    uint64_t limit_ms = world_now_ms(world) + TIMEOUT_MS;
    for (uint32_t i = 0; i < wave->count; i++) {
        struct sim_client *client = wave->clients[i];
        while (client->busy)
            REQUIRE(world, world_step(world, limit_ms), "a crowd gets no answer");
        REQUIRE(world, client->rc == 0, "a crowd is refused: %s", client->problem.cause);
        if (client->handle)
            sim_client_close(client);
        sim_client_free(client);
    }
    wave->count = 0;
}

static struct sim_client *join(struct wave *wave, node_id id)
{
    if (wave->count == CALLS_MAX)
        await_wave(wave);
    return wave->clients[wave->count++] = sim_client_new(wave->world, id);
}

static void submit_named(struct world *world, struct command *command, const char *prefix,
                         uint32_t count)
{
    struct wave wave = {.world = world};
    for (uint32_t i = 0; i < count; i++) {
        snprintf(command->name, sizeof command->name, "%s%u", prefix, i);
        sim_client_submit(join(&wave, 1), command);
    }
    await_wave(&wave);
}

uint32_t crowd_partitions(struct world *world, const char *prefix, uint32_t count,
                          const char *settings)
{
    struct command command = {.type = COMMAND_CREATE_PARTITION, .attributes.mode = 0755};
    struct problem problem;
    struct slice text = {(const uint8_t *)settings, strlen(settings)};
    REQUIRE(world, settings_parse(text, &command.patch, NULL, &problem) == 0, "%s", problem.cause);
    uint32_t first = world->oracle->metadata->next_partition_id;
    submit_named(world, &command, prefix, count);
    return first;
}

uint64_t crowd_files(struct world *world, uint32_t partition, const char *prefix, uint32_t count)
{
    struct command command = {
        .type = COMMAND_CREATE_FILE, .partition = partition, .attributes.mode = 0644};
    uint64_t first = world->oracle->metadata->next_file_id;
    submit_named(world, &command, prefix, count);
    return first;
}

void crowd_write(struct world *world, uint64_t first)
{
    struct wave wave = {.world = world};
    for (uint64_t id = first, end = world->oracle->metadata->next_file_id; id < end; id++) {
        struct sim_client *client = join(&wave, (node_id)(1 + id % world->options.node_count));
        if (sim_client_open(client, id) == 0)
            sim_client_write_lines(client, 1, 4, false);
    }
    await_wave(&wave);
}

enum crowd crowd_of_seed(uint64_t seed)
{
    static const enum crowd kinds[] = {CROWD_FILES, CROWD_PARTITIONS, CROWD_READERS};
    return seed % 400 == 398 - 4 * (seed / 400 % 2) ? kinds[seed / 400 % COUNT_OF(kinds)]
                                                    : CROWD_NONE;
}

void crowd_gather(struct world *world, enum crowd crowd)
{
    if (crowd == CROWD_NONE)
        return;
    while (!world_founded(world))
        REQUIRE(world, world_step(world, TIMEOUT_MS), "the cluster is never founded");

    /* All of the files fall due at once, and expire together too. */
    const char *settings = "rotate.ms=5s\nretention.ms=4s";
    uint64_t first = world->oracle->metadata->next_file_id;
    if (crowd == CROWD_PARTITIONS) {
        uint32_t partition = crowd_partitions(world, "crowd", CROWD_SIZE / 2, settings);
        for (uint32_t i = 0; i < 4; i++)
            crowd_files(world, partition + i, "crowd", 2);
    } else {
        uint32_t count = crowd == CROWD_FILES ? CROWD_SIZE : CROWD_SIZE / 10;
        crowd_files(world, crowd_partitions(world, "crowd", 1, settings), "crowd", count);
    }
    crowd_write(world, first);
}

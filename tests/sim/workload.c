#include "tests/sim/workload.h"

#include <stdio.h>
#include <string.h>

#include "tests/sim/client.h"
#include "tests/sim/consumers.h"
#include "tests/sim/fleet.h"
#include "tests/sim/lockers.h"
#include "tests/sim/oracle.h"

enum { USERS_MAX = 8, PARTITIONS_WANTED_MAX = 3, FILES_WANTED_MAX = 6, ACTION_COUNT = 19 };

struct user {
    struct workload *workload;
    struct sim_client *client;
    struct timeline_entry timer;
    uint32_t burst; /* Calls still to be made without thinking. */
};

struct workload {
    struct world *world;
    struct random *random;
    struct user users[USERS_MAX];
    uint32_t user_count;
    struct lockers *lockers;
    struct sim_consumers *consumers;
    uint32_t weights[ACTION_COUNT];
    uint32_t partitions_wanted;
    uint32_t think_ms;
    uint32_t long_line_percent, unfinished_percent, unclean_percent;
    uint32_t name_count;
    bool rotating;
    bool small_files, unchecked_writers; /* Whether the settings may give these. */
    bool winding_down;
};

/* Choices. A user knows only what its own node does. */

static const struct metadata *metadata_of(const struct user *user)
{
    return node_metadata(user->client->machine->node);
}

static const struct meta_partition *some_partition(const struct user *user)
{
    const struct meta_partition *partition = metadata_of(user)->partitions;
    uint64_t skip = random_below(user->workload->random, MAX(HASH_CNT(by_id, partition), 1));
    for (; skip > 0; skip--)
        partition = partition->by_id.next;
    return partition;
}

static const struct meta_file *some_file(const struct user *user)
{
    const struct meta_file *file = metadata_of(user)->files;
    uint64_t skip = random_below(user->workload->random, MAX(HASH_CNT(by_id, file), 1));
    for (; skip > 0; skip--)
        file = file->by_id.next;
    return file;
}

static uint32_t live_file_count(const struct user *user)
{
    uint32_t count = 0;
    for (const struct meta_file *file = metadata_of(user)->files; file; file = file->by_id.next)
        count += !file->rotated;
    return count;
}

static uint64_t some_value(struct workload *workload, enum setting setting)
{
    struct random *random = workload->random;
    if (workload->world->options.slow_seed &&
        (setting == SETTING_LAG_TIME_MAX_MS || setting == SETTING_DELIVERY_TIMEOUT_MS))
        return settings_partition_defaults().value[setting];
    switch (setting) {
    case SETTING_MIN_ISR:
        return RANDOM_OF(random, 1, 1, 2, 2, 2, 3);
    case SETTING_LAG_TIME_MAX_MS:
        return RANDOM_OF(random, 200, 500, 1000, 3000, 10000);
    case SETTING_UNCLEAN_ELECTION:
        return random_percent(random, workload->unclean_percent);
    case SETTING_ACKS:
        return workload->unchecked_writers
                   ? RANDOM_OF(random, ACKS_ALL, ACKS_ALL, ACKS_CLOSE, ACKS_LEADER, ACKS_LOCAL)
                   : RANDOM_OF(random, ACKS_ALL, ACKS_ALL, ACKS_LEADER);
    case SETTING_FRAMING:
        return random_percent(random, 10) ? FRAMING_WRITE : FRAMING_LINE;
    case SETTING_FLUSH_MS:
        return RANDOM_OF(random, 0, 0, 20, 300, 1000, 10000);
    case SETTING_DELIVERY_TIMEOUT_MS:
        return RANDOM_OF(random, 300, 1000, 3000, 30000);
    case SETTING_LEADER_RETURN_MS:
        return RANDOM_OF(random, 0, 100, 2000, 60000);
    case SETTING_ROTATE_BYTES:
        if (workload->small_files)
            return RANDOM_OF(random, 0, 300, 1000, 20000);
        return workload->rotating ? RANDOM_OF(random, 0, 20000) : 0;
    case SETTING_ROTATE_MS:
        return workload->rotating ? RANDOM_OF(random, 0, 0, 700, 3000) : 0;
    case SETTING_RETENTION_BYTES:
        return workload->rotating ? RANDOM_OF(random, 0, 500, 3000, 50000) : 0;
    case SETTING_RETENTION_MS:
        return workload->rotating ? RANDOM_OF(random, 0, 0, 300, 4000) : 0;
    case SETTING_QUOTA_BYTES:
        return workload->world->options.seed % 7 == 4 && !workload->world->options.slow_seed
                   ? RANDOM_OF(random, 0, 500, 5000, 50000)
                   : 0;
    case SETTING_REPLACE_MS:
        return RANDOM_OF(random, 0, 100, 500, 3000);
    default:
        return settings_partition_defaults().value[setting];
    }
}

static struct settings_patch some_settings(struct workload *workload, uint32_t percent)
{
    struct settings_patch patch = {0};
    for (enum setting setting = SETTING_MIN_ISR; setting < SETTING_COUNT; setting++) {
        if (random_percent(workload->random, percent)) {
            patch.given |= 1U << setting;
            patch.value[setting] = some_value(workload, setting);
        }
    }
    return patch;
}

static void make_reckless(struct command *command)
{
    static const struct {
        enum setting setting;
        uint64_t value;
    } settings[] = {
        {SETTING_MIN_ISR, 1},
        {SETTING_UNCLEAN_ELECTION, true},
        {SETTING_ROTATE_BYTES, 100},
        {SETTING_RETENTION_BYTES, 100},
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        command->patch.given |= 1U << settings[i].setting;
        command->patch.value[settings[i].setting] = settings[i].value;
    }
    command->replica_count = MIN(command->replica_count, 2);
}

static struct command command_on(enum command_type type, const struct meta_file *file)
{
    struct command command = {.type = type, .partition = file->partition->id};
    snprintf(command.name, sizeof command.name, "%s", file->name);
    return command;
}

/* Actions. One that does not apply does nothing. */

static bool has_open_file(struct user *user)
{
    const struct meta_file *file = user->client->handle ? NULL : some_file(user);
    return user->client->handle || (file && sim_client_open(user->client, file->id) == 0);
}

static void append(struct user *user)
{
    struct workload *workload = user->workload;
    bool unfinished = random_percent(workload->random, workload->unfinished_percent);
    uint32_t line_count = random_between(workload->random, !unfinished, 3);
    uint32_t longest = random_percent(workload->random, workload->long_line_percent) ? 12000 : 30;
    if (has_open_file(user))
        sim_client_write_lines(user->client, line_count,
                               random_between(workload->random, 0, longest), unfinished);
}

static void flush(struct user *user)
{
    if (user->client->handle)
        sim_client_flush(user->client);
}

static void sync_file(struct user *user)
{
    if (user->client->handle)
        sim_client_sync(user->client);
}

static void close_file(struct user *user)
{
    if (user->client->handle)
        sim_client_close(user->client);
}

static void read_file(struct user *user)
{
    struct random *random = user->workload->random;
    if (!has_open_file(user))
        return;
    uint64_t size = oracle_file(user->workload->world->oracle, user->client->file)->longest;
    uint64_t back = random_below(random, (random_percent(random, 60) ? MIN(size, 200) : size) + 1);
    sim_client_read(user->client, size - back, RANDOM_OF(random, 1, 100, 4096, 32 * KIB, MIB));
}

static void stat_file(struct user *user)
{
    const struct meta_file *file = some_file(user);
    if (file)
        sim_client_stat(user->client, file->id);
}

static void commit_file(struct user *user)
{
    const struct meta_file *file = some_file(user);
    if (file)
        sim_client_commit_file(user->client, file->id);
}

static void choose_replicas(struct workload *workload, uint32_t count, struct command *command)
{
    nodeset left = workload->world->everyone;
    for (; command->replica_count < count && left; command->replica_count++) {
        command->replicas[command->replica_count] = random_node(workload->random, left);
        left &= ~nodeset_of(command->replicas[command->replica_count]);
    }
}

static void create_partition(struct user *user)
{
    struct workload *workload = user->workload;
    if (HASH_CNT(by_id, metadata_of(user)->partitions) > workload->partitions_wanted)
        return;
    struct command command = {
        .type = COMMAND_CREATE_PARTITION,
        .attributes.mode = 0755,
        .patch = some_settings(workload, 75),
    };
    snprintf(command.name, sizeof command.name, "p%u", ++workload->name_count);

    choose_replicas(workload, RANDOM_OF(workload->random, 0, 0, 0, 1, 2, 2, 3, 3, 3, 3, 4, 5, 7),
                    &command);
    if (workload->world->options.reckless)
        make_reckless(&command);
    sim_client_submit(user->client, &command);
}

/* As `rm -r` does it, a name at a time. */
static void remove_partition(struct user *user)
{
    const struct meta_partition *partition = metadata_of(user)->partitions;
    if (!partition)
        return;
    struct command command = {.type = COMMAND_REMOVE_PARTITION};
    snprintf(command.name, sizeof command.name, "%s", partition->name);
    if (partition->files)
        command = command_on(COMMAND_REMOVE_FILE, partition->files);
    sim_client_submit(user->client, &command);
}

static void create_file(struct user *user)
{
    const struct meta_partition *partition = some_partition(user);
    if (!partition || live_file_count(user) >= FILES_WANTED_MAX)
        return;
    struct command command = {
        .type = COMMAND_CREATE_FILE, .partition = partition->id, .attributes.mode = 0644};
    snprintf(command.name, sizeof command.name, "f%u", ++user->workload->name_count);
    sim_client_submit(user->client, &command);
}

static void rename_file(struct user *user)
{
    const struct meta_file *file = some_file(user);
    if (!file)
        return;
    struct command command = command_on(COMMAND_RENAME_FILE, file);
    const struct meta_file *target = file->by_name.next;
    command.replace = random_percent(user->workload->random, 80);
    if (target && random_percent(user->workload->random, 30))
        snprintf(command.new_name, sizeof command.new_name, "%s", target->name);
    else
        snprintf(command.new_name, sizeof command.new_name, "f%u", ++user->workload->name_count);
    sim_client_submit(user->client, &command);
}

static void remove_file(struct user *user)
{
    const struct meta_file *file = some_file(user);
    if (!file)
        return;
    struct command command = command_on(COMMAND_REMOVE_FILE, file);
    sim_client_submit(user->client, &command);
}

static void configure(struct user *user)
{
    const struct meta_partition *partition = some_partition(user);
    if (!partition)
        return;
    struct command command = {
        .type = COMMAND_CONFIGURE,
        .partition = partition->id,
        .patch = some_settings(user->workload, 30),
    };
    sim_client_submit(user->client, &command);
}

static void elect(struct user *user)
{
    struct workload *workload = user->workload;
    const struct meta_partition *partition = some_partition(user);
    if (!partition)
        return;
    node_id leader = random_node(workload->random, leadership_replicas(&partition->leadership));
    bool unclean = !partition->leadership.leader &&
                   random_percent(workload->random, workload->unclean_percent);
    sim_client_elect(user->client, partition->id, random_percent(workload->random, 70) ? leader : 0,
                     unclean);
}

static void reassign(struct user *user)
{
    struct workload *workload = user->workload;
    const struct meta_partition *partition = some_partition(user);
    if (!partition)
        return;
    struct command command = {.type = COMMAND_REASSIGN, .partition = partition->id};
    choose_replicas(workload, RANDOM_OF(workload->random, 1, 1, 2, 2, 3, 3, 3, 4, 7), &command);
    sim_client_submit(user->client, &command);
}

static void verify(struct user *user)
{
    const struct meta_partition *partition = some_partition(user);
    if (partition)
        sim_client_verify(
            user->client, partition->id,
            random_node(user->workload->random, leadership_replicas(&partition->leadership)));
}

static void await_names(struct user *user)
{
    sim_client_await_names(user->client);
}

static void await_writable(struct user *user)
{
    const struct meta_partition *partition = some_partition(user);
    if (partition)
        sim_client_await_writable(user->client, partition->id);
}

static void refresh_status(struct user *user)
{
    const struct meta_partition *partition = some_partition(user);
    if (partition)
        sim_client_refresh_status(user->client, partition->id);
}

static const struct action {
    void (*take)(struct user *user);
    uint32_t weight;
} actions[] = {
    {append, 400},         {flush, 30},      {sync_file, 50},  {close_file, 30},
    {read_file, 120},      {stat_file, 60},  {commit_file, 4}, {create_partition, 2},
    {remove_partition, 3}, {create_file, 8}, {rename_file, 4}, {remove_file, 3},
    {configure, 5},        {elect, 10},      {await_names, 4}, {await_writable, 2},
    {refresh_status, 4},   {reassign, 8},    {verify, 4},
};
_Static_assert(COUNT_OF(actions) == ACTION_COUNT, "each action has a weight");

/* Users */

static void act(struct user *user)
{
    struct workload *workload = user->workload;
    const struct metadata *metadata = metadata_of(user);
    if (random_percent(workload->random, 30) && fleet_add_missing(user->client))
        return;
    if (HASH_CNT(by_id, metadata->partitions) < workload->partitions_wanted &&
        user == workload->users)
        create_partition(user);
    else if (live_file_count(user) == 0)
        create_file(user);
    else
        actions[random_weighted(workload->random, workload->weights, ACTION_COUNT)].take(user);
}

static void think(struct user *user)
{
    struct workload *workload = user->workload;
    uint32_t longest_us = user->burst > 0 ? 500 : workload->think_ms * US_PER_MS;
    if (user->burst > 0)
        user->burst--;
    else if (random_percent(workload->random, 10))
        user->burst = random_between(workload->random, 1, 10);
    timeline_hasten(&workload->world->timeline, &user->timer,
                    random_below(workload->random, longest_us));
}

static void on_answer(struct sim_client *client)
{
    struct user *user = client->context;
    if (user->workload->winding_down)
        return;

    /* An answer may start the next call before it returns. */
    if (client->rc == 0 && sim_client_ready(client) && random_percent(user->workload->random, 10))
        act(user);
    think(user);
}

static void settle_on_some_node(struct user *user)
{
    struct world *world = user->workload->world;
    if (user->client)
        sim_client_free(user->client);
    user->client = sim_client_new(world, random_node(&world->random, world_hosts(world)));
    user->client->on_answer = on_answer;
    user->client->context = user;
}

static void take_turn(struct timeline_entry *timer)
{
    struct user *user = CONTAINER_OF(timer, struct user, timer);
    struct random *random = user->workload->random;
    struct sim_client *client = user->client;
    bool failed = client->rc < 0;
    if (client->busy) {
        if (machine_alive(client->machine) && !client->machine->paused && random_percent(random, 5))
            sim_client_interrupt(client);
    } else if (!client->handle && random_percent(random, sim_client_ready(client) ? 20 : 50)) {
        settle_on_some_node(user);
    } else if (sim_client_ready(client)) {
        client->rc = 0;
        if (failed && client->handle && random_percent(random, 50))
            close_file(user);
        else
            act(user);
    }

    if (user->client->busy)
        timeline_hasten(&user->workload->world->timeline, timer, 700 * US_PER_MS);
    else
        think(user);
}

struct workload *workload_new(struct world *world)
{
    struct workload *workload = memory_zeroed(sizeof *workload);
    struct random *random = &world->random;
    workload->world = world;
    workload->random = random;
    workload->user_count = random_between(random, 2, USERS_MAX);
    workload->partitions_wanted = random_between(random, 1, PARTITIONS_WANTED_MAX);
    workload->think_ms = workload->user_count * RANDOM_OF(random, 30, 60, 120);
    workload->long_line_percent = RANDOM_OF(random, 0, 0, 1, 5);
    workload->unfinished_percent = RANDOM_OF(random, 0, 10, 40);
    workload->unclean_percent = RANDOM_OF(random, 0, 0, 0, 50);
    workload->rotating = random_percent(random, 40);

    /* A rotation takes several syncs. On slow disks, writers that nothing holds back would queue
     * more small files than can be rotated before a call times out. */
    bool slow = world->options.slow_seed;
    workload->small_files = workload->rotating && (!slow || random_percent(random, 50));
    workload->unchecked_writers = !(slow && workload->small_files);
    for (size_t i = 0; i < ACTION_COUNT; i++)
        workload->weights[i] = actions[i].weight * MAX(RANDOM_OF(random, 0, 1, 1, 2, 4), i == 0);

    for (uint32_t i = 0; i < workload->user_count; i++) {
        struct user *user = &workload->users[i];
        *user = (struct user){.workload = workload, .timer.fire = take_turn};
        settle_on_some_node(user);
        think(user);
    }
    workload->lockers = lockers_new(world);
    workload->consumers = sim_consumers_new(world);
    return workload;
}

void workload_burst(struct workload *workload)
{
    for (uint32_t i = 0; i < workload->user_count; i++) {
        struct user *user = &workload->users[i];
        user->burst = random_between(workload->random, 0, 6);
        if (!user->client->busy)
            think(user);
    }
}

bool workload_wind_down(struct workload *workload)
{
    workload->winding_down = true;
    bool finished = true;
    for (uint32_t i = 0; i < workload->user_count; i++) {
        struct user *user = &workload->users[i];
        timeline_cancel(&workload->world->timeline, &user->timer);
        if (sim_client_ready(user->client))
            close_file(user);
        finished &= !user->client->busy && !user->client->handle;
    }
    finished &= lockers_wind_down(workload->lockers);
    finished &= sim_consumers_wind_down(workload->consumers);
    return finished;
}

void workload_free(struct workload *workload)
{
    for (uint32_t i = 0; i < workload->user_count; i++)
        sim_client_free(workload->users[i].client);
    lockers_free(workload->lockers);
    sim_consumers_free(workload->consumers);
    free(workload);
}

#include "tests/sim/sync_time.h"

#include "tests/sim/machine.h"

enum { MEMORY_US = 10000 * US_PER_MS }; /* The least for which a real process remembers a sync. */

static uint64_t count_syncs(const struct machine *machine)
{
    return machine->disk->sync_count + machine->disk->directory_sync_count;
}

bool sync_time_owed(const struct machine *machine)
{
    return machine->sync_time.paid_count < count_syncs(machine);
}

void sync_time_reset(struct machine *machine)
{
    machine->sync_time = (struct sync_time){.sync_us = machine->sync_time.sync_us,
                                            .paid_count = count_syncs(machine)};
}

uint64_t sync_time_pay(struct machine *machine, uint64_t busy_until_us)
{
    struct sync_time *time = &machine->sync_time;
    uint64_t now_us = machine->world->timeline.now_us;
    uint64_t end_us = MAX(busy_until_us, now_us);
    if (!sync_time_owed(machine))
        return end_us;

    for (; time->sync_us && sync_time_owed(machine); time->paid_count++)
        end_us += random_between(&machine->world->random, time->sync_us / 2, time->sync_us);
    time->paid_count = count_syncs(machine);

    if (time->sync_us > time->slow_us || now_us > time->slow_until_us + MEMORY_US) {
        /* What is known of the last pace stays known. */
        uint32_t known_us = now_us > time->slow_until_us + MEMORY_US ? 0 : time->slow_us;
        time->slow_from_us = now_us - MIN(known_us, now_us - time->slow_from_us);
        time->slow_us = time->sync_us;
    }
    if (time->sync_us == time->slow_us) {
        time->slow_until_us = MAX(time->slow_until_us, end_us);
    } else if (time->sync_us >= time->lesser_us || now_us > time->lesser_until_us + MEMORY_US) {
        time->lesser_us = time->sync_us;
        time->lesser_until_us = end_us;
    }
    return end_us;
}

struct disk_pace sync_time_pace(struct disk *disk)
{
    struct machine *machine = machine_entered();
    struct sync_time *time = &machine->sync_time;
    uint64_t now_us = machine->world->timeline.now_us;
    assert(disk == &machine->disk->disk);
    if (!machine->workers_hung || !machine->workers.submitted)
        time->standstill_from_us = 0;
    else if (!time->standstill_from_us)
        time->standstill_from_us = now_us;

    uint64_t hung_ms =
        time->standstill_from_us ? (now_us - time->standstill_from_us) / US_PER_MS : 0;
    uint64_t slow_us = now_us > time->slow_until_us + MEMORY_US
                           ? 0
                           : MIN(now_us - time->slow_from_us, time->slow_us);
    if (now_us <= time->lesser_until_us + MEMORY_US)
        slow_us = MAX(slow_us, time->lesser_us);
    return (struct disk_pace){.sync_ms = MAX(slow_us / US_PER_MS, hung_ms),
                              .oldest_ms = hung_ms,
                              .standstill_ms = hung_ms};
}

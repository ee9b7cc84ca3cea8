/* Whatever a node's own files hold, it either starts as itself, and can start again, or says why it
 * will not. The input is a byte of flags, and then changes to real files: a byte that picks one of
 * the three records, a position in it, and a new value for the byte there. */
#include "replication/replica/storage.h"

#include <string.h>

#include "replication/base/checksum.h"
#include "tests/sim/disk.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { COPY_BYTES = 4 * KIB, LOG_ENVELOPE_HEAD_BYTES = 6, CHANGE_BYTES = 3 };
enum flag { RESEAL = 1, CUT_IDENTITY = 2, CUT_APPLIED = 4 };

/* Both copies of the identity, then the applied index. */
static uint8_t records[3][COPY_BYTES];

static int start(struct sim_disk *disk, struct storage_identity *identity)
{
    static const struct storage_identity claim = {.cluster = "c", .node = 2, .storage_id = 7};
    struct storage storage;
    struct problem problem = {0};
    int rc = storage_open(&storage, &disk->disk, "/data", &claim, &problem);
    *identity = storage.identity;
    storage_close(&storage);

    assert(disk->open_count == 0);
    assert(rc == 0 || (problem.code == rc && problem.cause[0] && problem.remedy[0]));
    assert(rc < 0 || (identity->node == claim.node && !strcmp(identity->cluster, claim.cluster)));
    return rc;
}

/* Gives a record the checksum that lets it past the first check. */
static void reseal(uint8_t *record)
{
    size_t size = MIN(LOG_ENVELOPE_HEAD_BYTES + record[4] + 256U * record[5], COPY_BYTES);
    uint32_t sum = checksum(0, record + sizeof sum, size - sizeof sum);
    for (size_t i = 0; i < sizeof sum; i++)
        record[i] = (uint8_t)(sum >> 8 * i);
}

static void spoil(struct sim_disk *disk, const uint8_t *data, size_t size)
{
    struct slice identity = sim_disk_peek(disk, "/data/identity");
    struct slice applied = sim_disk_peek(disk, "/data/applied");
    memset(records, 0, sizeof records);
    memcpy(records, identity.data, identity.size);
    memcpy(records[2], applied.data, applied.size);
    for (size_t at = 1; at + CHANGE_BYTES <= size; at += CHANGE_BYTES)
        records[data[at] % COUNT_OF(records)][data[at + 1]] = data[at + 2];
    for (size_t i = 0; i < COUNT_OF(records) && (data[0] & RESEAL); i++)
        reseal(records[i]);

    size_t cut = data[size - 1];
    identity = (struct slice){(uint8_t *)records, data[0] & CUT_IDENTITY ? cut : identity.size};
    applied = (struct slice){records[2], data[0] & CUT_APPLIED ? cut : applied.size};
    int rc = disk_replace(&disk->disk, "/data", "identity", identity);
    assert(rc == 0);
    rc = disk_replace(&disk->disk, "/data", "applied", applied);
    assert(rc == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct sim_disk *disk = sim_disk_new(1);
    struct storage_identity first;
    struct storage_identity second;
    int rc = start(disk, &first);
    assert(rc == 0);

    spoil(disk, data, size);
    rc = start(disk, &first);
    int again = start(disk, &second);
    assert(again == rc);
    assert(rc < 0 || (second.incarnation == first.incarnation + 1 &&
                      second.storage_id == first.storage_id && second.rebooted >= first.rebooted));
    sim_disk_free(disk);
    return 0;
}

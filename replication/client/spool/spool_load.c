/* Finds the segments that earlier processes have left, as a node starts.
 *
 * A process that is killed may have written a record and not committed its ledger. The kernel then
 * asks for that write again, so the record must go. The ledger says where each spool ends. */
#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "replication/base/disk.h"
#include "replication/base/text.h"
#include "replication/client/spool/spool_files.h"
#include "replication/client/spool/spool_sender.h"

static void code_run(struct codec *codec, void *run)
{
    codec_u64(codec, run);
}

/* How much of a segment counts. NEVER if the ledger does not say. */
static uint64_t committed_size(const struct ledger *ledger, const struct spool_segment_name *name)
{
    const struct ledger_value *saved_run = ledger_find(ledger, SAVED_SPOOL_RUN, 0);
    const struct ledger_value *saved_end = ledger_find(ledger, SAVED_SPOOL_END, name->partition);
    if (!saved_run || ledger_damaged_bytes(ledger))
        return NEVER;
    uint64_t run, serial, size;
    struct codec codec = codec_decoder(saved_run->bytes);
    code_run(&codec, &run);
    codec = codec_decoder(saved_end ? saved_end->bytes : (struct slice){0});
    codec_u64(&codec, &serial);
    codec_u64(&codec, &size);
    if (name->run != run || name->serial < serial)
        return NEVER;
    return name->serial == serial ? size : 0;
}

/* The time of a segment's first record, or now if that cannot be read. */
static int64_t first_time_ms(const struct client *client, int fd,
                             const struct spool_segment *segment)
{
    struct disk *disk = client->runtime->options.disk;
    size_t size = SPOOL_RECORD_HEAD_BYTES;
    uint8_t head[SPOOL_RECORD_HEAD_BYTES];
    struct spool_record record = {0};
    if (disk->read(disk, fd, head, size, 0, true) == (ssize_t)size)
        spool_record_decode(&segment->name, 0, size, (struct slice){head, size}, &record, &size);
    return record.chain ? record.time_ms : cluster_clock_ms(&client->runtime->host.cluster_clock);
}

static int measure(struct spool *spool, struct spool_segment *segment, int fd)
{
    struct disk *disk = spool->client->runtime->options.disk;
    int64_t size = disk->size(disk, fd);
    uint64_t committed = committed_size(spool->client->options.ledger, &segment->name);
    int rc = (int)MIN(size, 0);
    if (rc == 0 && (uint64_t)size > committed) {
        rc = disk->truncate(disk, fd, committed);
        if (rc == 0)
            rc = disk->sync(disk, fd);
    }
    if (rc < 0)
        return rc;
    if (spool->end == 0)
        spool->oldest_ms = first_time_ms(spool->client, fd, segment);

    /* If it is shorter than the ledger says, the sender finds out and names what is missing. */
    spool_grow(spool, committed == NEVER ? (uint64_t)size : committed);
    spool->found_end = spool->end;
    return 0;
}

static int load_segment(struct client *client, const struct spool_segment_name *name)
{
    struct disk *disk = client->runtime->options.disk;
    char *path = spool_segment_path(client->spools.directory, name);
    int fd = disk->open(disk, path, DISK_WRITE);
    free(path);
    if (fd < 0)
        return fd;

    struct spool *spool = spool_of(client, name->partition);
    struct spool_segment *segment = spool_add_segment(spool, name);
    segment->doubtful = !name->unsent;
    client->spools.last_serial = name->serial;
    int rc = measure(spool, segment, fd);
    disk->close(disk, fd);
    return rc;
}

static int compare_serials(const void *left, const void *right)
{
    const struct spool_segment_name *a = left, *b = right;
    if (a->serial != b->serial)
        return a->serial < b->serial ? -1 : 1;
    return (a->run > b->run) - (a->run < b->run);
}

static void report_stranger(struct client *client, const char *name)
{
    struct problem problem;
    problem_set(&problem, -EPROTONOSUPPORT,
                "%s in %s is not a file that this release spools, and is left alone",
                text_escape(name).text, text_escape(client->spools.directory).text);
    problem_remedy(&problem, "run the release of isrfs that wrote it, or move it away");
    errors_add(client->runtime, 0, NULL, &problem);
}

/* `found` gets their names, in order of serial. */
static int list_segments(struct client *client, struct buffer *found)
{
    struct disk *disk = client->runtime->options.disk;
    struct buffer names = {0};
    int rc = disk->list(disk, client->spools.directory, &names);
    for (size_t at = 0; rc >= 0 && at < names.size;) {
        const char *text = (const char *)names.data + at;
        struct spool_segment_name name;
        if (spool_segment_parse_name(text, &name))
            buffer_append(found, &name, sizeof name);
        else
            report_stranger(client, text);
        at += strlen(text) + 1;
    }
    buffer_free(&names);
    if (found->size > 0)
        qsort(found->data, found->size / sizeof(struct spool_segment_name),
              sizeof(struct spool_segment_name), compare_serials);
    return rc == -ENOENT ? 0 : MIN(rc, 0); /* The first segment makes the directory. */
}

int spools_load(struct client *client, struct problem *problem)
{
    client->spools.directory = memory_format("%s/spool", client->options.data_directory);
    struct buffer found = {0};
    int rc = list_segments(client, &found);
    const struct spool_segment_name *names = (void *)found.data;
    for (size_t i = 0; rc == 0 && i < found.size / sizeof *names; i++)
        rc = load_segment(client, &names[i]);
    buffer_free(&found);
    if (rc < 0)
        return spool_explain(client, rc, "open", problem);

    struct ledger *ledger = client->options.ledger;
    const struct ledger_value *value;
    DL_FOREACH(ledger_loaded(ledger, SAVED_SPOOL_END), value)
        ledger_remove(ledger, SAVED_SPOOL_END, value->key);
    ledger_encode(ledger, SAVED_SPOOL_RUN, 0, code_run, &client->options.mount_id);
    ledger_commit(ledger);

    for (struct spool *spool = client->spools.by_partition; spool; spool = spool->hh.next) {
        spool->ticked_end = spool->end;
        spool_wake(client, spool->partition);
    }
    return 0;
}

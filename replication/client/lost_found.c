#include "replication/client/lost_found.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <utlist.h>

#include "replication/base/text.h"
#include "replication/client/client_partition.h"
#include "replication/client/lost_found_file.h"
#include "replication/metadata/rotation_chain.h"

enum { RECALLED_COPIES_MAX = 16, REASON_BYTES_MAX = 127 };

/* What unfinished lines may hold of memory while the disk is slow. One user's share is all that
 * could be saved. */
static const struct budget_limit memory_limit = {.total = (uint64_t)2 * UNFINISHED_BYTES_MAX};

struct loss {
    struct lost_found_file copy;
    uint32_t partition;
    char file[FILE_NAME_BYTES_MAX + 1]; /* Empty if it is not known. */
    char reason[REASON_BYTES_MAX + 1];
    uint64_t doubtful_size; /* This many of its first bytes may be in the file too. */
    uint64_t serial; /* In the ledger; or 0. */
    struct call *call; /* Or NULL. */
};

/* It outlives the node until its last job has ended. */
struct lost_found {
    struct client *client; /* NULL once that is closed. */
    struct disk *disk;
    struct workers *workers;
    struct logger logger;
    char *directory;
    uint64_t reserve_bytes;
    uint32_t serial;

    struct job job;
    struct lost_found_file *writing; /* The job's, or NULL if none is under way. */
    struct lost_found_file *waiting;
    struct budget memory; /* Of both. */
};

static size_t memory_of(const struct loss *loss)
{
    return sizeof *loss + FILE_NAME_BYTES_MAX + loss->copy.bytes.size;
}

static void explain(const struct lost_found *lost_found, const struct loss *loss,
                    struct problem *problem)
{
    const struct lost_found_file *copy = &loss->copy;
    struct buffer text = {0};
    buffer_format(&text, "%s (%zu bytes, of user %u), as %s: ",
                  copy->whole_lines ? "queued lines were not delivered"
                                    : "half a line was not sent",
                  copy->bytes.size, copy->user, loss->reason);

    char *directory = lost_found_file_directory(lost_found->directory, copy->whole_lines);
    if (copy->rc == 0)
        buffer_format(&text, "saved in %s/%s", text_escape(directory).text, copy->name);
    else
        buffer_format(&text, "not saved in %s, because %s", text_escape(directory).text,
                      copy->rc == -EDQUOT ? "the user has a full share of its 64 MiB"
                                          : strerror(-copy->rc));
    if (copy->displaced_count)
        buffer_format(&text, ", in place of the newest %u of users who have more there",
                      copy->displaced_count);
    if (loss->doubtful_size)
        buffer_format(&text, "; the first %" PRIu64 " bytes may be in the file too",
                      loss->doubtful_size);

    problem_set(problem, -ECANCELED, "%s", (const char *)text.data);
    problem_remedy(problem, copy->rc == 0 ? "append again what is missing, then delete the copy"
                                          : "delete the copies that you have dealt with");
    buffer_free(&text);
    free(directory);
}

static void finish(struct lost_found *lost_found, struct loss *loss)
{
    struct problem problem;
    explain(lost_found, loss, &problem);
    struct client *client = lost_found->client;
    if (client)
        errors_add(client->runtime, loss->partition, loss->file[0] ? loss->file : NULL, &problem);
    else
        lost_found->logger.write(lost_found->logger.context, SEVERITY_WARNING, problem.cause);
    if (client && loss->serial)
        ledger_remove(client->options.ledger, SAVED_LOSS, loss->serial);
    if (client && loss->call)
        call_finish(loss->call, loss->copy.rc);

    budget_remove(&lost_found->memory, loss->copy.user, memory_of(loss));
    buffer_free(&loss->copy.bytes);
    free(loss->copy.name);
    free(loss);
}

/* Starts the next job, or frees what the node has left behind. */
static void proceed(struct lost_found *lost_found)
{
    if (lost_found->writing)
        return;
    if (lost_found->waiting) {
        lost_found->writing = lost_found->waiting;
        lost_found->waiting = NULL;
        lost_found->workers->submit(lost_found->workers, &lost_found->job);
    } else if (!lost_found->client) {
        budget_free(&lost_found->memory);
        free(lost_found->directory);
        free(lost_found);
    }
}

static void write_copies(struct job *job)
{
    const struct lost_found *lost_found = CONTAINER_OF(job, struct lost_found, job);
    lost_found_files_write(lost_found->disk, lost_found->directory, lost_found->reserve_bytes,
                           lost_found->writing);
}

static void on_written(struct job *job)
{
    struct lost_found *lost_found = CONTAINER_OF(job, struct lost_found, job);
    struct lost_found_file *copy;
    struct lost_found_file *next;
    DL_FOREACH_SAFE(lost_found->writing, copy, next)
        finish(lost_found, CONTAINER_OF(copy, struct loss, copy));
    lost_found->writing = NULL;
    proceed(lost_found);
}

static void code_loss(struct codec *codec, void *object)
{
    struct loss *loss = object;
    char name[FILE_NAME_BYTES_MAX + 1];
    struct slice bytes = buffer_slice(&loss->copy.bytes);
    if (!codec_decoding(codec))
        snprintf(name, sizeof name, "%s", loss->copy.name);
    codec_bool(codec, &loss->copy.whole_lines);
    codec_u32(codec, &loss->copy.user);
    codec_u32(codec, &loss->partition);
    codec_u64(codec, &loss->doubtful_size);
    codec_string(codec, loss->file, sizeof loss->file);
    codec_string(codec, loss->reason, sizeof loss->reason);
    codec_string(codec, name, sizeof name);
    codec_slice(codec, &bytes, UINT32_MAX);
    if (codec_decoding(codec)) {
        loss->copy.name = memory_string(name);
        buffer_append(&loss->copy.bytes, bytes.data, bytes.size);
    }
}

static void submit(struct lost_found *lost_found, struct loss *loss)
{
    bool fits = budget_allows(&lost_found->memory, loss->copy.user, memory_of(loss));
    budget_add(&lost_found->memory, loss->copy.user, memory_of(loss));
    if (!loss->copy.whole_lines && !fits) {
        loss->copy.rc = -ENOBUFS;
        finish(lost_found, loss);
        return;
    }

    /* A caller that waits for the copy keeps its own until then. */
    struct producer_shared *shared = &lost_found->client->producer_shared;
    if (!loss->call) {
        loss->serial = ++shared->last_serial;
        ledger_encode(shared->ledger, SAVED_LOSS, loss->serial, code_loss, loss);
    }
    DL_APPEND(lost_found->waiting, &loss->copy);
    proceed(lost_found);
}

void lost_found_save(struct lost_found *lost_found, uint32_t partition, const char *file,
                     const struct unsent *unsent, struct call *call)
{
    struct runtime *runtime = lost_found->client->runtime;
    const struct local_partition *local = local_partition_lookup(runtime, partition);
    struct loss *loss = memory_resize(NULL, sizeof *loss);
    *loss = (struct loss){
        .copy = {.whole_lines = unsent->whole_lines, .user = unsent->user},
        .partition = partition,
        .doubtful_size = unsent->doubtful_size,
        .call = call,
    };
    snprintf(loss->file, sizeof loss->file, "%s", file ? file : "");
    snprintf(loss->reason, sizeof loss->reason, "%s", unsent->reason);
    buffer_append(&loss->copy.bytes, unsent->bytes.data, unsent->bytes.size);
    loss->copy.name = lost_found_file_name(
        &loss->copy, cluster_clock_ms(&runtime->host.cluster_clock), ++lost_found->serial,
        local ? local->name : "unknown", file ? file : "unknown");
    submit(lost_found, loss);
}

void lost_found_resume(struct lost_found *lost_found, struct slice value)
{
    struct loss *loss = memory_zeroed(sizeof *loss);
    struct codec codec = codec_decoder(value);
    code_loss(&codec, loss);
    submit(lost_found, loss);
}

static void save(struct partition *protocol, const struct unsent *unsent)
{
    /* A removed file takes its unsent bytes with it, and a node that crashes writes nothing. */
    const struct client_partition *partition = local_partition_of(protocol)->client;
    struct client *client = partition->client;
    const struct meta_file *file = rotation_chain_live(client->runtime->metadata, unsent->chain);
    if (!file || partition->local->removed || client->runtime->closing)
        return;
    if (unsent->whole_lines && client->runtime->phase > PHASE_RUNNING)
        client->undelivered_bytes += unsent->bytes.size;
    lost_found_save(client->lost_found, protocol->id, file->name, unsent, NULL);
}

struct lost_found *lost_found_open(struct client *client)
{
    struct runtime *runtime = client->runtime;
    struct lost_found *lost_found = memory_resize(NULL, sizeof *lost_found);
    *lost_found = (struct lost_found){
        .client = client,
        .disk = runtime->options.disk,
        .workers = runtime->options.workers,
        .logger = runtime->options.logger,
        .directory = memory_string(client->options.lost_directory),

        /* A disk that takes no more appends still takes these, but the Raft log keeps half. */
        .reserve_bytes = runtime->options.disk_reserve_bytes / 2,
        .memory.limit = &memory_limit,
        .job = {.run = write_copies, .done = on_written},
    };
    client->producer_shared.save = save;
    return lost_found;
}

static void report_saved(struct lost_found *lost_found, bool whole_lines)
{
    char *directory = lost_found_file_directory(lost_found->directory, whole_lines);
    struct buffer names = {0};
    struct buffer order = {0};
    lost_found_files_list(lost_found->disk, directory, &names, &order);

    const char *const *name = (const char *const *)(void *)order.data;
    size_t count = order.size / sizeof *name;
    for (size_t i = count - MIN(count, RECALLED_COPIES_MAX); i < count; i++) {
        struct problem problem;
        problem_set(&problem, -ECANCELED, "an earlier run saved %s in %s/%s (copy %zu of %zu)",
                    whole_lines ? "queued lines" : "half a line", text_escape(directory).text,
                    text_escape(name[i]).text, i + 1, count);
        problem_remedy(&problem, "append again what is missing, then delete the copy");
        errors_add(lost_found->client->runtime, ERROR_ANY_PARTITION, NULL, &problem);
    }
    buffer_free(&order);
    buffer_free(&names);
    free(directory);
}

void lost_found_report_earlier(struct lost_found *lost_found)
{
    report_saved(lost_found, false);
    report_saved(lost_found, true);
}

bool lost_found_busy(const struct lost_found *lost_found)
{
    return lost_found->writing;
}

void lost_found_close(struct lost_found *lost_found)
{
    lost_found->client = NULL;
    proceed(lost_found);
}

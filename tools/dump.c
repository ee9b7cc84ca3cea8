/* isrfs dump: the batches of one replica, straight from a node's disk. It writes nothing there. */
#include <getopt.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "replication/base/text.h"
#include "replication/host/directory.h"
#include "replication/log/inspect.h"
#include "replication/log/log.h"
#include "replication/node/metadata_replay.h"
#include "replication/quorum/quorum.h"
#include "replication/replica/storage.h"
#include "tools/lib/cli.h"
#include "tools/subcommands.h"

static const char help[] =
    "Usage: isrfs dump NODEDIR NAME [--print-data] [--json]\n"
    "\n"
    "Prints and checks each batch that a node holds of partition NAME, those above HW too. The\n"
    "node may be running or not; nothing is changed. Exits 1 if anything is damaged.\n"
    "\n"
    "  --print-data  also print the records, with control characters and backslashes as \\xNN\n"
    "  --json        print one object, with the batches in an array\n";

static const char *const STATES[] = {
    [PAYLOAD_SOUND] = "ok",
    [PAYLOAD_REMOVED] = "removed",
    [PAYLOAD_MERGED] = "merged",
    [PAYLOAD_DAMAGED] = "damaged",
};

enum { DAMAGE_LISTED_MAX = 100 };

struct dump {
    const char *name;
    bool print_data;
    bool as_json;

    uint32_t id;
    uint64_t storage_id;
    struct metadata *metadata; /* For the names of files. */
    bool metadata_broken; /* What follows a gap is not applied. */
    uint64_t batch_count;
    uint64_t damage_count;
    json_t *damage;
    struct buffer text;
};

static void on_quorum_event(void *context, const struct quorum_event *event)
{
    struct dump *dump = context;
    if (!dump->metadata_broken)
        dump->metadata_broken = metadata_replay_event(&dump->metadata, event) < 0;
}

static void load_names(struct dump *dump, const struct node_directory *node)
{
    struct problem problem;
    char *directory = memory_format("%s/quorum", node->settings.data_dir);
    dump->metadata = metadata_new(&node->cluster);
    int rc = quorum_inspect(disk_posix(), directory, (struct quorum_mailbox){dump, on_quorum_event},
                            &problem);
    if (rc < 0 || dump->metadata_broken)
        fprintf(stderr, "isrfs: some files are shown only by id: %s\n",
                rc < 0 ? problem.cause : "the metadata cannot be decoded");
    free(directory);
}

/* 0 if the identity is lost. Whatever else would keep a node from starting does not matter here. */
static uint64_t read_storage_id(const struct node_directory *node)
{
    struct storage storage;
    struct problem ignored;
    storage_identify(&storage, disk_posix(), node->settings.data_dir, &(struct storage_identity){0},
                     &ignored);
    uint64_t id = storage.identity.storage_id;
    storage_close(&storage);
    return id;
}

/* Ids rise, so of two logs with one name the later belongs to the present partition. */
static void consider_log(void *context, const char *name, uint32_t id)
{
    struct dump *dump = context;
    if (strcmp(name, dump->name) == 0)
        dump->id = id;
}

static int find_log(struct dump *dump, const char *directory, struct problem *problem)
{
    struct log_store *store = log_store_new(&(struct log_store_options){
        .disk = disk_posix(), .directory = directory, .lost_directory = ""});
    int rc = log_store_list(store, consider_log, dump);
    log_store_free(store);

    if (rc < 0 && rc != -ENOENT) {
        problem_set(problem, rc, "cannot read %s: %s", directory, strerror(-rc));
        return problem_remedy(problem, "run this as the user who mounts the node");
    }
    if (!dump->id) {
        problem_set(problem, -ENOENT, "%s has no replica of '%s'", directory,
                    text_escape(dump->name).text);
        return problem_remedy(problem, "'isrfs describe' shows which nodes hold each partition");
    }
    return 0;
}

/* text_escape() for any length and any bytes. Chunks end between characters where they can. */
static void escape(struct buffer *text, struct slice bytes)
{
    enum { CHUNK_BYTES = FILE_NAME_BYTES_MAX / 2, CONTINUATION_MASK = 0xc0, CONTINUATION = 0x80 };
    buffer_format(text, "%s", "");
    for (size_t at = 0; at < bytes.size;) {
        char chunk[FILE_NAME_BYTES_MAX] = "";
        size_t size = 0;
        while (at < bytes.size && bytes.data[at] && size < sizeof chunk - 1 &&
               (size < CHUNK_BYTES || (bytes.data[at] & CONTINUATION_MASK) == CONTINUATION))
            chunk[size++] = (char)bytes.data[at++];
        buffer_format(text, "%s", size ? text_escape(chunk).text : "\\x00");
        at += size == 0;
    }
}

/* Consumes one record, and returns it escaped, without its newline. */
static const char *take_record(struct dump *dump, struct slice *rest, bool whole)
{
    const uint8_t *newline = whole ? NULL : memchr(rest->data, '\n', rest->size);
    size_t size = newline ? (size_t)(newline - rest->data) : rest->size;
    dump->text.size = 0;
    escape(&dump->text, (struct slice){rest->data, size});

    size += newline != NULL;
    *rest = (struct slice){rest->data + size, rest->size - size};
    return (const char *)dump->text.data;
}

static void print_text(struct dump *dump, const struct inspected_batch *inspected, const char *name)
{
    const struct batch *batch = &inspected->batch;
    printf("offsets=%" PRIu64 "-%" PRIu64 " epoch=%" PRId32 " time=%s origin=%" PRIu32
           " producer=%016" PRIx64 " sequence=%" PRIu64 " position=%" PRIu64 " size=%" PRIu32
           " checksum=%s committed=%s file_id=%" PRIu64 "%s%s\n",
           batch->base_offset, batch_end(batch) - 1, batch->epoch, text_time(batch->time_ms).text,
           batch->origin, batch->producer, batch->sequence, batch->position, batch->length,
           STATES[inspected->state], inspected->committed ? "yes" : "no", batch->file,
           name ? " file=" : "", name ? name : "");

    struct slice rest = inspected->payload;
    for (uint64_t offset = batch->base_offset; dump->print_data && rest.size; offset++)
        printf("  %" PRIu64 "\t%s\n", offset,
               take_record(dump, &rest, batch->flags & BATCH_ONE_RECORD));
}

/* Each batch is printed as it comes, so that memory does not grow with the log. */
static void print_json(struct dump *dump, const struct inspected_batch *inspected, const char *name)
{
    const struct batch *batch = &inspected->batch;
    char producer[17];
    snprintf(producer, sizeof producer, "%016" PRIx64, batch->producer);
    json_t *object = json_pack(
        "{sI sI si ss sI ss? sI ss sI sI sI ss sb}", "base_offset", (json_int_t)batch->base_offset,
        "record_count", (json_int_t)batch->record_count, "epoch", (int)batch->epoch, "time",
        text_time(batch->time_ms).text, "file_id", (json_int_t)batch->file, "file", name, "origin",
        (json_int_t)batch->origin, "producer", producer, "sequence", (json_int_t)batch->sequence,
        "position", (json_int_t)batch->position, "size", (json_int_t)batch->length, "checksum",
        STATES[inspected->state], "committed", inspected->committed);

    if (dump->print_data) {
        json_t *records = json_array();
        for (struct slice rest = inspected->payload; rest.size;)
            json_array_append_new(
                records, json_string(take_record(dump, &rest, batch->flags & BATCH_ONE_RECORD)));
        json_object_set_new(object, "records", records);
    }
    fputs(dump->batch_count ? ",\n  " : "{\"batches\": [\n  ", stdout);
    json_dumpf(object, stdout, 0);
    json_decref(object);
}

static void on_batch(void *context, const struct inspected_batch *inspected)
{
    struct dump *dump = context;
    const struct meta_file *file = metadata_file(dump->metadata, inspected->batch.file);
    struct escaped_text name = text_escape(file ? file->name : "");
    (dump->as_json ? print_json : print_text)(dump, inspected, file ? name.text : NULL);
    dump->batch_count++;
}

static void on_damage(void *context, const struct problem *problem)
{
    struct dump *dump = context;
    if (dump->damage_count++ >= DAMAGE_LISTED_MAX)
        return;
    struct escaped_text cause = text_escape(problem->cause);
    json_array_append_new(dump->damage, json_string(cause.text));
    if (!dump->as_json)
        printf("damage: %s\n", cause.text);
}

static void print_summary(const struct dump *dump, const struct inspected_log *summary,
                          bool complete)
{
    if (!dump->as_json) {
        printf("partition=%s batches=%" PRIu64 " leo=%" PRIu64 " hw=%" PRIu64
               " suspect=%s damage=%" PRIu64 "\n",
               text_escape(dump->name).text, dump->batch_count, summary->leo, summary->hw,
               summary->suspect ? "yes" : "no", dump->damage_count);
        return;
    }
    json_t *rest = json_pack("{ss sI sI sb sb sI sO}", "partition", text_escape(dump->name).text,
                             "leo", (json_int_t)summary->leo, "hw", (json_int_t)summary->hw,
                             "suspect", summary->suspect, "complete", complete, "damage_count",
                             (json_int_t)dump->damage_count, "damage", dump->damage);
    fputs(dump->batch_count ? "\n], " : "{\"batches\": [], ", stdout);
    json_dumpf(rest, stdout, JSON_EMBED);
    puts("}");
    json_decref(rest);
}

static int print_log(struct dump *dump, const char *directory, struct problem *problem)
{
    struct inspector inspector = {dump, on_batch, on_damage, dump->storage_id};
    struct inspected_log summary;
    int rc =
        inspect_log(disk_posix(), directory, dump->name, dump->id, &inspector, &summary, problem);
    if (rc == 0 || dump->batch_count)
        print_summary(dump, &summary, rc == 0 && !summary.interrupted);
    if (fflush(stdout) != 0 || ferror(stdout))
        return problem_set(problem, -EIO, "cannot write the dump: %s", strerror(errno));
    if (summary.interrupted)
        fputs("isrfs: the node truncated this log meanwhile, so the dump ends early\n", stderr);
    if (rc < 0 || dump->damage_count == 0)
        return rc;

    problem_set(problem, -EBADMSG, "this node's replica of '%s' is damaged",
                text_escape(dump->name).text);
    return problem_remedy(problem, "mount it while another replica is up, and read the partition's "
                                   "files through it to have them repaired");
}

static int dump_partition(struct dump *dump, const char *node_path)
{
    struct problem problem;
    struct node_directory node;
    if (node_directory_read(node_path, (struct slice){0}, &node, &problem) < 0)
        return cli_fail(&problem);

    char *directory = memory_format("%s/partitions", node.settings.data_dir);
    int rc = find_log(dump, directory, &problem);
    if (rc == 0) {
        load_names(dump, &node);
        dump->storage_id = read_storage_id(&node);
        dump->damage = json_array();
        rc = print_log(dump, directory, &problem);
        json_decref(dump->damage);
        metadata_free(dump->metadata);
        buffer_free(&dump->text);
    }
    free(directory);
    return rc < 0 ? cli_fail(&problem) : EXIT_DONE;
}

int dump_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"print-data", no_argument, NULL, 'p'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct dump dump = {0};
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 'p':
            dump.print_data = true;
            break;
        case 'j':
            dump.as_json = true;
            break;
        default:
            return cli_other_option(option, argv, help);
        }
    }
    if (argc - optind != 2)
        return cli_usage_error(argv[0], "dump takes a NODEDIR and a partition's NAME");
    dump.name = argv[optind + 1];
    return dump_partition(&dump, argv[optind]);
}

#include "replication/client/streams/reader.h"

#include <string.h>
#include <utlist.h>

#include "replication/client/client_partition.h"
#include "replication/client/streams/saved_fetcher.h"
#include "replication/metadata/apply.h"

/* Shells read a line by reading this much and seeking back, however slow their loop is. So such an
 * output is the last thing that a reader gives up. */
enum { SMALL_OUTPUT_BYTES = 4 * KIB };

/* head reads this much before it seeks back. */
enum { SAVED_OUTPUT_BYTES_MAX = 8 * KIB };

struct reader {
    struct reader *prev, *next;
    struct multimap_entry by_file;
    struct fetcher fetcher;
    struct buffer output;
    struct holding holding;
    uint64_t skip; /* Bytes that are still to be left out. */

    /* The last read that gave bytes: how many, and code_progress() as it was before. */
    uint64_t last_size;
    struct buffer before_last;

    struct call *call; /* Or NULL. */
    size_t size; /* 0 unless the call is a read. */
    bool wait;
    void (*on_ready)(void *context);
    void *context;
};

/* Memory */

static size_t memory_of(const struct reader *reader)
{
    return reader->output.capacity + fetcher_memory(&reader->fetcher);
}

/* A fetch that has ended for a waiting call is about to be used, and is counted after that. */
static size_t shrink(struct holding *holding)
{
    struct reader *reader = CONTAINER_OF(holding, struct reader, holding);
    struct buffer *output = &reader->output;
    size_t before = memory_of(reader);
    if (!reader->call && !reader->on_ready)
        fetcher_drop_read_ahead(&reader->fetcher);
    fetcher_drop_current(&reader->fetcher);

    struct buffer kept = {0};
    if (output->size <= SMALL_OUTPUT_BYTES && before > SMALL_OUTPUT_BYTES)
        buffer_append(&kept, output->data, output->size);
    buffer_free(output);
    *output = kept;
    return output->capacity;
}

static struct stream_memory *stream_memory_of(const struct reader *reader)
{
    return &reader->fetcher.partition->client->stream_memory;
}

/* Follows whatever may have moved the fetcher or filled the output. */
static void count_memory(struct reader *reader)
{
    struct stream_memory *memory = stream_memory_of(reader);
    if (reader->fetcher.read_ahead &&
        !stream_memory_is_ample(memory, &reader->holding, memory_of(reader)))
        fetcher_drop_read_ahead(&reader->fetcher);
    stream_memory_update(memory, &reader->holding, memory_of(reader));
}

/* Moves on until there is something to emit, as fetcher_advance() does. */
static int advance(struct reader *reader, bool eager)
{
    int rc = fetcher_advance(&reader->fetcher, eager);
    count_memory(reader);
    return rc;
}

/* Calls. Ending one may close the reader, so that is the last thing done. */

static void end_call(struct reader *reader, int rc)
{
    struct call *call = reader->call;
    const struct problem *failure = reader->fetcher.failure;
    reader->call = NULL;
    if (failure && rc == failure->code) {
        struct problem problem = *failure;
        call_fail(call, &problem);
    } else {
        call_finish(call, rc);
    }
}

static void serve_seek(struct reader *reader)
{
    int rc = fetcher_seek(&reader->fetcher);
    if (rc != -EAGAIN)
        end_call(reader, rc);
}

static void code_progress(struct codec *codec, struct reader *reader)
{
    codec_u64(codec, &reader->skip);
    saved_fetcher_code(codec, &reader->fetcher);
}

/* Replaces the output with as much as there is, up to the read's size. Returns what stopped it. */
static int fill(struct reader *reader)
{
    struct buffer *output = &reader->output;
    reader->before_last.size = 0;
    struct codec codec = codec_encoder(&reader->before_last);
    code_progress(&codec, reader);

    int rc = 0;
    for (output->size = 0; rc == 0 && output->size < reader->size;) {
        formatter_emit(&reader->fetcher.formatter, output, reader->size);
        size_t skipped = MIN(reader->skip, output->size);
        if (skipped > 0)
            memmove(output->data, output->data + skipped, output->size - skipped);
        output->size -= skipped;
        reader->skip -= skipped;
        rc = fetcher_advance(&reader->fetcher, false);
    }
    reader->last_size = output->size;
    return rc;
}

static void serve_read(struct reader *reader, bool eager)
{
    struct slice bytes = {0};
    int rc = fetcher_advance(&reader->fetcher, eager);
    if (rc == 0) {
        rc = fill(reader);
        bytes = reader_last(reader);
    }
    count_memory(reader);

    if (bytes.size > 0 || rc == -ENODATA)
        rc = 0;
    if (rc != -EAGAIN || (!reader->wait && fetch_request_waits(&reader->fetcher.awaited->fetch))) {
        reader->call->bytes = bytes;
        end_call(reader, rc);
    }
}

static void serve_locate(struct reader *reader, bool eager)
{
    int rc = advance(reader, eager);
    reader->call->id = 0;
    if (rc == 0)
        fetcher_locate(&reader->fetcher, &reader->call->id, &reader->call->size);
    if (rc != -EAGAIN)
        end_call(reader, rc == -ENODATA ? 0 : rc);
}

static void serve(struct reader *reader)
{
    void (*on_ready)(void *context) = reader->on_ready;
    count_memory(reader); /* A fetch may have ended for which nobody waits. */
    if (on_ready && advance(reader, false) != -EAGAIN) {
        reader->on_ready = NULL;
        on_ready(reader->context);
    }
    if (reader->call && reader->size > 0)
        serve_read(reader, false);
    else if (reader->call && reader->fetcher.sought)
        serve_locate(reader, false);
    else if (reader->call)
        serve_seek(reader);
}

static void interrupt(struct call *call)
{
    end_call(call->holder, -EINTR);
}

static void hold_call(struct reader *reader, struct call *call)
{
    assert(!reader->call);
    reader->call = call;
    call->holder = reader;
    call->interrupt = interrupt;
}

void reader_seek(struct reader *reader, struct call *call)
{
    hold_call(reader, call);
    serve_seek(reader);
}

void reader_locate(struct reader *reader, struct call *call)
{
    assert(reader->fetcher.sought && reader->size == 0);
    hold_call(reader, call);
    serve_locate(reader, true);
}

void reader_read(struct reader *reader, size_t size, bool wait, struct call *call)
{
    assert(reader->fetcher.sought && size > 0);
    if (reader->call) {
        call_finish(call, -EBUSY);
        return;
    }
    hold_call(reader, call);
    reader->size = size;
    reader->wait = wait;
    serve_read(reader, true);
}

struct slice reader_last(const struct reader *reader)
{
    return buffer_slice(&reader->output);
}

bool reader_rewind(struct reader *reader, uint64_t back)
{
    bool exact = reader->fetcher.formatter.form == FORM_PLAIN;
    if (reader->call || back > reader->last_size || (back < reader->last_size && !exact))
        return false;
    struct codec codec = codec_decoder(buffer_slice(&reader->before_last));
    code_progress(&codec, reader);
    assert(codec_complete(&codec));
    reader_skip(reader, reader->last_size - back);
    return true;
}

/* The bytes of the last read are saved only if they are few, and reader_rewind() could not replace
 * them. */
static void code_reader(struct codec *codec, struct reader *reader)
{
    code_progress(codec, reader);
    codec_u64(codec, &reader->last_size);
    codec_buffer(codec, &reader->before_last);
    bool kept = reader->fetcher.formatter.form != FORM_PLAIN &&
                reader->output.size <= SAVED_OUTPUT_BYTES_MAX;
    codec_buffer(codec, kept || codec_decoding(codec) ? &reader->output : &(struct buffer){0});
}

void reader_encode(struct codec *codec, struct reader *reader)
{
    credentials_code(codec, &reader->fetcher.options.credentials);
    code_reader(codec, reader);
}

struct reader *reader_decode(struct codec *codec, struct client *client,
                             struct reader_options options)
{
    struct reader *reader = NULL;
    options.credentials = (struct credentials){0};
    credentials_code(codec, &options.credentials);
    codec_require(codec, reader_open(client, &options, &reader) == 0);
    free((void *)options.credentials.groups);
    if (!reader)
        return NULL;
    code_reader(codec, reader);
    if (!codec->failed)
        return reader;
    reader_close(reader);
    return NULL;
}

void reader_skip(struct reader *reader, uint64_t size)
{
    reader->skip += size;
    reader->output.size = reader->last_size = 0;
}

bool reader_poll(struct reader *reader, void (*on_ready)(void *context), void *context)
{
    /* A read that waits has first call on whatever comes. */
    bool ready = !reader->call && advance(reader, true) != -EAGAIN;
    reader->on_ready = ready ? NULL : on_ready;
    reader->context = context;
    return ready;
}

/* Life cycle */

int reader_open(struct client *client, const struct reader_options *options, struct reader **out)
{
    struct client_partition *partition = client_partition_find(client, options->partition);
    if (!partition || file_filter_gone(client->runtime->metadata, options->filter))
        return -ESTALE;

    struct reader *reader = memory_zeroed(sizeof *reader);
    fetcher_init(&reader->fetcher, partition, options);
    reader->holding = (struct holding){.holder = options->credentials.uid, .shrink = shrink};
    DL_APPEND(partition->streams.readers, reader);
    if (!options->filter.cursor)
        multimap_add(&partition->streams.by_file, &reader->by_file, options->filter.id);
    local_partition_hold(partition->local);
    *out = reader;
    return 0;
}

static void remove_from_due(struct streams *streams, struct reader *reader)
{
    struct fetch_listener *listener = &reader->fetcher.listener;
    if (listener->due_prev)
        DL_DELETE2(streams->due, listener, due_prev, due_next);
    listener->due_prev = NULL;
}

void reader_close(struct reader *reader)
{
    struct client_partition *partition = reader->fetcher.partition;
    struct call *call = reader->call;
    DL_DELETE(partition->streams.readers, reader);
    if (reader->by_file.key)
        multimap_remove(&partition->streams.by_file, &reader->by_file);
    remove_from_due(&partition->streams, reader);
    stream_memory_update(stream_memory_of(reader), &reader->holding, 0);
    fetcher_free(&reader->fetcher);
    buffer_free(&reader->output);
    buffer_free(&reader->before_last);
    free(reader);
    local_partition_release(partition->local);
    if (call)
        call_finish(call, -ENOTCONN);
}

void readers_free(struct client_partition *partition)
{
    struct reader *reader;
    struct reader *next;
    DL_FOREACH_SAFE(partition->streams.readers, reader, next)
        reader_close(reader);
}

/* A call that ends may close any reader, or start another call. */
static void serve_due(struct streams *streams)
{
    while (streams->due) {
        struct reader *reader = CONTAINER_OF(streams->due, struct reader, fetcher.listener);
        remove_from_due(streams, reader);
        serve(reader);
    }
}

void readers_fail(struct client_partition *partition, const struct problem *problem)
{
    struct reader *reader;
    DL_FOREACH(partition->streams.readers, reader) {
        fetcher_fail(&reader->fetcher, problem);
        fetch_listener_wake(partition, &reader->fetcher.listener);
    }
    serve_due(&partition->streams);
}

void readers_on_file_removed(struct client_partition *partition, const struct removed_file *file)
{
    const uint64_t keys[] = {0, file->chain};
    for (size_t i = 0; file->end_offset && i < COUNT_OF(keys); i++) {
        MULTIMAP_FOREACH(entry, &partition->streams.by_file, keys[i])
            fetcher_on_file_removed(&CONTAINER_OF(entry, struct reader, by_file)->fetcher, file);
    }
}

uint64_t readers_step(struct client_partition *partition)
{
    struct streams *streams = &partition->streams;
    streams->stepping = true;
    streams->begun = false;
    shared_fetches_step(partition);
    serve_due(streams);
    streams->stepping = false;
    return streams->begun ? runtime_now(partition->runtime) : NEVER;
}

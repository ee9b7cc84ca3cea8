/* The client of NATS JetStream. The log is the stream "log", and an append is one message. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "replication/base/memory.h"
#include "tests/bench/client.h"
#include "tests/bench/nats_connection.h"

#define STREAM "log"

enum {
    PATIENCE_MS = 60000,
    PIPELINE_MESSAGES_MAX = 64,

    /* A message sent to a dead leader is never answered, so a short wait shortens the stall. */
    RETRY_AFTER_MS = 100,
    RETRY_PAUSE_US = 5000,
    RETRIES_MAX = 2000,

    SUBSCRIBE_WAIT_MS = 3000,
    SUBSCRIBE_TRIES_MAX = 20,
};

struct writer {
    natsConnection *connection;
    jsCtx *jetstream;
    enum writer_mode mode;
    uint64_t sent;
};

struct reader {
    natsConnection *connection;
    jsCtx *jetstream;
    natsSubscription *subscription;
    natsMsg *message; /* The one last returned. */
    uint64_t remaining;
};

static void on_refusal(jsCtx *jetstream, jsPubAckErr *refusal, void *context)
{
    (void)jetstream;
    (void)context;
    errx(1, "a message was not acknowledged: %s", refusal->ErrText);
}

static jsCtx *open_jetstream(natsConnection *connection, int64_t wait_ms)
{
    jsOptions options;
    jsOptions_Init(&options);
    options.Wait = wait_ms;
    options.PublishAsync.MaxPending = PIPELINE_MESSAGES_MAX;
    options.PublishAsync.StallWait = PATIENCE_MS;
    options.PublishAsync.ErrHandler = on_refusal;

    jsCtx *jetstream = NULL;
    NATS_MUST(natsConnection_JetStream(&jetstream, connection, &options));
    return jetstream;
}

struct writer *writer_open(const char *place, enum writer_mode mode)
{
    struct writer *writer = memory_zeroed(sizeof *writer);
    writer->mode = mode;
    writer->connection = nats_connect(place, mode == WRITER_PIPELINES);
    writer->jetstream = open_jetstream(writer->connection, PATIENCE_MS);
    return writer;
}

/* The id lets the server drop a message that it already has. */
static void publish_until_acknowledged(struct writer *writer, const char *data, int size)
{
    char id[24];
    snprintf(id, sizeof id, "%" PRIu64, writer->sent++);
    jsPubOptions options = {.MaxWait = RETRY_AFTER_MS, .MsgId = id};
    for (int tries = 0; tries < RETRIES_MAX; tries++) {
        if (js_Publish(NULL, writer->jetstream, STREAM, data, size, &options, NULL) == NATS_OK)
            return;
        usleep(RETRY_PAUSE_US);
    }
    errx(1, "message %s was never acknowledged", id);
}

void writer_append(struct writer *writer, const char *data, size_t size)
{
    switch (writer->mode) {
    case WRITER_WAITS:
        NATS_MUST(js_Publish(NULL, writer->jetstream, STREAM, data, (int)size, NULL, NULL));
        break;
    case WRITER_PERSISTS:
        publish_until_acknowledged(writer, data, (int)size);
        break;
    case WRITER_PIPELINES:
        NATS_MUST(js_PublishAsync(writer->jetstream, STREAM, data, (int)size, NULL));
        break;
    }
}

void writer_sync(struct writer *writer)
{
    (void)writer;
    errx(1, "a NATS client cannot ask for a sync");
}

void writer_close(struct writer *writer)
{
    jsPubOptions options = {.MaxWait = PATIENCE_MS};
    NATS_MUST(js_PublishAsyncComplete(writer->jetstream, &options));
    jsCtx_Destroy(writer->jetstream);
    natsConnection_Destroy(writer->connection);
    free(writer);
}

static natsStatus subscribe(struct reader *reader, bool follows)
{
    jsStreamInfo *info = NULL;
    natsStatus status = js_GetStreamInfo(&info, reader->jetstream, STREAM, NULL, NULL);
    if (status != NATS_OK)
        return status;
    reader->remaining = follows ? UINT64_MAX : info->State.Msgs;
    jsStreamInfo_Destroy(info);

    jsSubOptions options;
    jsSubOptions_Init(&options);
    options.Stream = STREAM;
    options.Ordered = true;
    return js_SubscribeSync(&reader->subscription, reader->jetstream, STREAM, NULL, &options, NULL);
}

struct reader *reader_open(const char *place, bool follows)
{
    struct reader *reader = memory_zeroed(sizeof *reader);
    reader->connection = nats_connect(place, false);
    reader->jetstream = open_jetstream(reader->connection, SUBSCRIBE_WAIT_MS);

    /* The cluster may give the consumer to a node that has just died. */
    for (int tries = 1; subscribe(reader, follows) != NATS_OK; tries++) {
        if (tries == SUBSCRIBE_TRIES_MAX)
            errx(1, "cannot subscribe: %s", nats_GetLastError(NULL));
        sleep(1);
    }
    NATS_MUST(natsSubscription_SetPendingLimits(reader->subscription, -1, -1));
    return reader;
}

struct slice reader_next(struct reader *reader)
{
    if (reader->remaining == 0)
        return (struct slice){0};
    reader->remaining--;
    natsMsg_Destroy(reader->message);
    NATS_MUST(natsSubscription_NextMsg(&reader->message, reader->subscription, PATIENCE_MS));
    return (struct slice){(const uint8_t *)natsMsg_GetData(reader->message),
                          (size_t)natsMsg_GetDataLength(reader->message)};
}

void reader_close(struct reader *reader)
{
    natsMsg_Destroy(reader->message);
    natsSubscription_Destroy(reader->subscription);
    jsCtx_Destroy(reader->jetstream);
    natsConnection_Destroy(reader->connection);
    free(reader);
}

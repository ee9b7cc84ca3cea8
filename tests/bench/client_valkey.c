/* The client of Valkey. The log is the stream "log", and an append is an XADD, sent together with a
 * WAIT for both replicas. hiredis speaks the protocol; Debian 12's has no TLS, so OpenSSL carries
 * the bytes. */
#include <err.h>
#include <hiredis/hiredis.h>
#include <openssl/ssl.h>
#include <stdarg.h>

#include "replication/base/memory.h"
#include "tests/bench/client.h"

enum { REPLICAS = 2, PAGE_ENTRIES = 1000 };

struct connection {
    BIO *link;
    redisReader *replies;
    struct buffer unsent;
};

struct writer {
    struct connection connection;
};

struct reader {
    struct connection connection;
    bool follows;
    char *last_id;
    struct buffer page; /* The bytes last returned. */
};

static struct connection connection_open(const char *address)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context || SSL_CTX_load_verify_file(context, "tls/ca.pem") != 1 ||
        SSL_CTX_use_certificate_file(context, "tls/node.pem", SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_use_PrivateKey_file(context, "tls/node.key", SSL_FILETYPE_PEM) != 1)
        errx(1, "cannot load the certificates in tls/");
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);

    BIO *link = BIO_new_ssl_connect(context);
    SSL_CTX_free(context);
    if (!link || BIO_set_conn_hostname(link, address) != 1 ||
        BIO_set_conn_mode(link, BIO_SOCK_NODELAY) != 1 || BIO_do_handshake(link) != 1)
        errx(1, "cannot connect to %s", address);
    return (struct connection){.link = link, .replies = redisReaderCreate()};
}

static void connection_close(struct connection *connection)
{
    BIO_free_all(connection->link);
    redisReaderFree(connection->replies);
    buffer_free(&connection->unsent);
}

/* The format is hiredis's, in which %b takes a pointer and a size. */
static void queue_command(struct connection *connection, const char *format, ...)
{
    char *command = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = redisvFormatCommand(&command, format, arguments);
    va_end(arguments);
    assert(size > 0);
    buffer_append(&connection->unsent, command, (size_t)size);
    redisFreeCommand(command);
}

/* Sends what is queued, in one write. The caller frees the reply. */
static redisReply *next_reply(struct connection *connection)
{
    int unsent = (int)connection->unsent.size;
    if (unsent > 0 && BIO_write(connection->link, connection->unsent.data, unsent) != unsent)
        errx(1, "cannot send to the server");
    connection->unsent.size = 0;

    redisReply *reply = NULL;
    while (redisReaderGetReply(connection->replies, (void **)&reply) == REDIS_OK && !reply) {
        char bytes[16 * KIB];
        int size = BIO_read(connection->link, bytes, sizeof bytes);
        if (size <= 0)
            errx(1, "the server has closed the connection");
        redisReaderFeed(connection->replies, bytes, (size_t)size);
    }
    if (!reply || reply->type == REDIS_REPLY_ERROR)
        errx(1, "%s", reply ? reply->str : connection->replies->errstr);
    return reply;
}

struct writer *writer_open(const char *place, enum writer_mode mode)
{
    if (mode != WRITER_WAITS)
        errx(2, "this client waits for each line, on one primary");
    struct writer *writer = memory_zeroed(sizeof *writer);
    writer->connection = connection_open(place);
    return writer;
}

void writer_append(struct writer *writer, const char *data, size_t size)
{
    queue_command(&writer->connection, "XADD log * line %b", data, size);
    queue_command(&writer->connection, "WAIT %d 0", REPLICAS);
    freeReplyObject(next_reply(&writer->connection));
    redisReply *holders = next_reply(&writer->connection);
    if (holders->integer != REPLICAS)
        errx(1, "%lld replicas have the line", holders->integer);
    freeReplyObject(holders);
}

void writer_sync(struct writer *writer)
{
    (void)writer;
    errx(1, "Valkey syncs as its appendfsync says");
}

void writer_close(struct writer *writer)
{
    connection_close(&writer->connection);
    free(writer);
}

struct reader *reader_open(const char *place, bool follows)
{
    struct reader *reader = memory_zeroed(sizeof *reader);
    reader->connection = connection_open(place);
    reader->follows = follows;
    reader->last_id = memory_string("0");
    return reader;
}

/* An entry is [id, ["line", bytes]]. */
static void take_entries(struct reader *reader, const redisReply *entries)
{
    for (size_t i = 0; i < entries->elements; i++) {
        const redisReply *line = entries->element[i]->element[1]->element[1];
        buffer_append(&reader->page, line->str, line->len);
    }
    free(reader->last_id);
    reader->last_id = memory_string(entries->element[entries->elements - 1]->element[0]->str);
}

/* The reply is [["log", entries]], or nil at the end. */
struct slice reader_next(struct reader *reader)
{
    queue_command(&reader->connection,
                  reader->follows ? "XREAD COUNT %d BLOCK 0 STREAMS log %s"
                                  : "XREAD COUNT %d STREAMS log %s",
                  PAGE_ENTRIES, reader->last_id);
    redisReply *streams = next_reply(&reader->connection);
    reader->page.size = 0;
    if (streams->type == REDIS_REPLY_ARRAY)
        take_entries(reader, streams->element[0]->element[1]);
    freeReplyObject(streams);
    return buffer_slice(&reader->page);
}

void reader_close(struct reader *reader)
{
    connection_close(&reader->connection);
    buffer_free(&reader->page);
    free(reader->last_id);
    free(reader);
}

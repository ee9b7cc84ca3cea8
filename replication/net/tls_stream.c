#include "replication/net/tls_stream.h"

#include <openssl/ssl.h>
#include <pthread.h>
#include <string.h>

static int stream_read(BIO *bio, char *data, size_t capacity, size_t *size)
{
    struct slice *unread = &((struct tls_stream *)BIO_get_data(bio))->unread;
    BIO_clear_retry_flags(bio);
    *size = MIN(capacity, unread->size);
    if (*size == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(data, unread->data, *size);
    *unread = (struct slice){unread->data + *size, unread->size - *size};
    return 1;
}

static int stream_write(BIO *bio, const char *data, size_t size, size_t *written)
{
    struct tls_stream *stream = BIO_get_data(bio);
    buffer_append(&stream->written, data, size);
    *written = size;
    return 1;
}

static long stream_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio;
    (void)number;
    (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *method;

static void make_method(void)
{
    method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "isrfs");
    assert(method);
    BIO_meth_set_read_ex(method, stream_read);
    BIO_meth_set_write_ex(method, stream_write);
    BIO_meth_set_ctrl(method, stream_control);
}

void tls_stream_attach(struct tls_stream *stream, SSL *session)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_method);

    BIO *bio = BIO_new(method);
    assert(bio);
    BIO_set_data(bio, stream);
    BIO_set_init(bio, 1);
    SSL_set_bio(session, bio, bio);
}

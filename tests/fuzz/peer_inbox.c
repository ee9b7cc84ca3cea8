/* Whatever frames a data lane brings, the inbox joins pieces only into a frame of the size that
 * they claim, and hands over exactly what it has parked. Each frame has a length of one byte. */
#include "replication/runtime/peer_inbox.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void count_handled(void *context, const struct message *message)
{
    (void)message;
    --*(size_t *)context;
}

static void take_piece(struct peer_inbox *inbox, const struct message *piece)
{
    struct buffer frame = {0};
    int rc = peer_inbox_join(inbox, piece, &frame);
    assert(frame.size == (rc == 0 ? piece->piece.size : 0));
    assert(inbox->unfinished_bytes <= PEER_INBOX_UNFINISHED_BYTES_MAX);
    buffer_free(&frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct peer_inbox inbox = {0};
    size_t parked = 0;
    for (size_t at = 0; at < size && data[at] < size - at; at += 1 + (size_t)data[at]) {
        struct message message;
        if (message_decode((struct slice){data + at + 1, data[at]}, &message) < 0)
            continue;
        if (message.type == MESSAGE_PIECE)
            take_piece(&inbox, &message);
        else
            parked += peer_inbox_park(&inbox, &message, at);
        peer_inbox_release(&inbox, at, count_handled, &parked);
    }
    peer_inbox_release(&inbox, UINT64_MAX, count_handled, &parked);
    assert(parked == 0 && inbox.parked_bytes == 0);
    peer_inbox_clear(&inbox);
    assert(inbox.unfinished_bytes == 0);
    return 0;
}

/* The keeper's inbox, with bytes overwritten. Each 3 bytes of input are a position and a value. If
 * it still opens, its entries lie within it, and it can be compacted and opened again. */
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fs/keeper/inbox.h"

enum { REQUESTS = 8, BOUNDS_BYTES = 16 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void fill(struct inbox *inbox)
{
    int ends[2];
    int rc = socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends);
    assert(rc == 0);
    for (uint64_t unique = 2; unique <= UINT64_C(2) * REQUESTS; unique += 2) {
        struct fuse_in_header request = {.len = sizeof request, .unique = unique};
        struct inbox_entry *entry;
        ssize_t sent = write(ends[1], &request, sizeof request);
        rc = inbox_receive(inbox, ends[0], &entry);
        assert(sent > 0 && rc == 0);
    }
    close(ends[0]);
    close(ends[1]);
}

static size_t count_entries(const struct inbox *inbox)
{
    size_t count = 0;
    for (const struct inbox_entry *entry = NULL; (entry = inbox_next(inbox, entry)); count++)
        assert(inbox_place(inbox, entry) + sizeof *entry - sizeof entry->request +
                   entry->request.len <=
               inbox->file_size);
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct inbox inbox;
    int fd = memfd_create("inbox", 0);
    int rc = inbox_create(fd);
    assert(rc == 0);
    rc = inbox_open(&inbox, fd);
    assert(rc == 0);
    fill(&inbox);
    for (size_t i = 0; i + 3 <= size; i += 3) {
        size_t at = (size_t)(data[i] % 4) << 8 | data[i + 1];
        inbox.file[at < BOUNDS_BYTES ? at : inbox.start + at - BOUNDS_BYTES] = data[i + 2];
    }
    inbox_close(&inbox);

    if (inbox_open(&inbox, fd) == 0) {
        size_t count = count_entries(&inbox);
        inbox_make_room(&inbox, true);
        inbox_close(&inbox);
        rc = inbox_open(&inbox, fd);
        assert(rc == 0 && count_entries(&inbox) == count);
        inbox_close(&inbox);
    }
    close(fd);
    return 0;
}

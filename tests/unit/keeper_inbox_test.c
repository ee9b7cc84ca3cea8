/* The inbox, with a socket in place of /dev/fuse: both give one whole message to each read. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <linux/limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fs/keeper/inbox.h"

enum { ARGUMENT_BYTES_MAX = 40000 };

struct fixture {
    struct inbox inbox;
    int fd, device, kernel;
    uint64_t unique;
};

static int set_up(void **state)
{
    static struct fixture fixture;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    fixture =
        (struct fixture){.fd = memfd_create("inbox", 0), .device = ends[0], .kernel = ends[1]};
    assert_int_equal(inbox_create(fixture.fd), 0);
    assert_int_equal(inbox_open(&fixture.inbox, fixture.fd), 0);
    *state = &fixture;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    inbox_close(&fixture->inbox);
    close(fixture->fd);
    close(fixture->device);
    close(fixture->kernel);
    return 0;
}

/* Each byte of its arguments is the low byte of its unique. */
static void send_request(struct fixture *fixture, size_t size)
{
    static struct {
        struct fuse_in_header header;
        uint8_t arguments[ARGUMENT_BYTES_MAX];
    } request;
    fixture->unique += 2;
    request.header.len = (uint32_t)(sizeof request.header + size);
    request.header.unique = fixture->unique;
    memset(request.arguments, (uint8_t)fixture->unique, size);
    assert_int_equal(write(fixture->kernel, &request, request.header.len), request.header.len);
}

static struct inbox_entry *receive(struct fixture *fixture, size_t size)
{
    struct inbox_entry *entry;
    send_request(fixture, size);
    inbox_make_room(&fixture->inbox, true);
    assert_int_equal(inbox_receive(&fixture->inbox, fixture->device, &entry), 0);
    return entry;
}

static void restart(struct fixture *fixture)
{
    inbox_close(&fixture->inbox);
    assert_int_equal(inbox_open(&fixture->inbox, fixture->fd), 0);
}

static void expect(const struct fixture *fixture, const uint64_t *uniques, size_t count)
{
    const struct inbox_entry *entry = NULL;
    for (size_t i = 0; i < count; i++) {
        entry = inbox_next(&fixture->inbox, entry);
        assert_non_null(entry);
        assert_int_equal(entry->request.unique, uniques[i]);
        const uint8_t *request = (const uint8_t *)&entry->request;
        assert_int_equal(request[sizeof entry->request], (uint8_t)uniques[i]);
        assert_int_equal(request[entry->request.len - 1], (uint8_t)uniques[i]);
    }
    assert_null(inbox_next(&fixture->inbox, entry));
}

static void a_request_is_found_if_its_reader_dies_as_the_read_returns(void **state)
{
    struct fixture *fixture = *state;
    receive(fixture, 10);
    send_request(fixture, 100);
    uint8_t *room =
        fixture->inbox.file + fixture->inbox.end + offsetof(struct inbox_entry, request);
    assert_true(read(fixture->device, room, MIB) > 0);
    restart(fixture);
    expect(fixture, (uint64_t[]){2, 4}, 2);
}

static void a_successor_finds_just_the_unanswered_in_their_order(void **state)
{
    struct fixture *fixture = *state;
    uint64_t waiting[8];
    size_t count = 0;
    unsigned seed = 1;
    for (int turn = 0; turn < 20000; turn++) {
        if (count < COUNT_OF(waiting) && rand_r(&seed) % 2) {
            receive(fixture, 1 + (size_t)rand_r(&seed) % ARGUMENT_BYTES_MAX);
            waiting[count++] = fixture->unique;
        } else if (count > 0) {
            size_t index = (size_t)rand_r(&seed) % count;
            struct inbox_entry *entry = inbox_next(&fixture->inbox, NULL);
            for (size_t i = 0; i < index; i++)
                entry = inbox_next(&fixture->inbox, entry);
            inbox_finish(&fixture->inbox, entry);
            memmove(waiting + index, waiting + index + 1, (--count - index) * sizeof *waiting);
        }
        if (rand_r(&seed) % 64 == 0)
            restart(fixture);
        expect(fixture, waiting, count);
    }
}

static void one_that_waits_for_ever_does_not_make_it_grow(void **state)
{
    struct fixture *fixture = *state;
    receive(fixture, 10);
    receive(fixture, ARGUMENT_BYTES_MAX);
    for (int turn = 0; turn < 2000; turn++) {
        receive(fixture, ARGUMENT_BYTES_MAX);
        inbox_finish(&fixture->inbox,
                     inbox_next(&fixture->inbox, inbox_next(&fixture->inbox, NULL)));
    }
    expect(fixture, (uint64_t[]){2, fixture->unique}, 2);
    assert_in_range(fixture->inbox.file_size, 0, 8 * MIB);
}

static bool has_page_at(const struct inbox *inbox, size_t place)
{
    unsigned char resident = 0;
    assert_int_equal(mincore(inbox->file + place - place % (size_t)getpagesize(), 1, &resident), 0);
    return resident & 1;
}

static void the_pages_for_a_write_are_there_only_while_something_is_open(void **state)
{
    struct fixture *fixture = *state;
    struct inbox *inbox = &fixture->inbox;
    receive(fixture, ARGUMENT_BYTES_MAX);
    inbox_release_pages(inbox, false);
    assert_true(has_page_at(inbox, inbox->end + XATTR_SIZE_MAX));
    assert_false(has_page_at(inbox, inbox->end + MIB));

    inbox_make_room(inbox, true);
    inbox_release_pages(inbox, true);
    assert_true(has_page_at(inbox, inbox->end + MIB));
    expect(fixture, (uint64_t[]){2}, 1);
}

static void damage_to_a_waiting_request_is_noticed(void **state)
{
    struct fixture *fixture = *state;
    receive(fixture, 10)->request.unique ^= 1 << 20;
    inbox_close(&fixture->inbox);
    assert_int_equal(inbox_open(&fixture->inbox, fixture->fd), -EBADMSG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_request_is_found_if_its_reader_dies_as_the_read_returns,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_successor_finds_just_the_unanswered_in_their_order,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(one_that_waits_for_ever_does_not_make_it_grow, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            the_pages_for_a_write_are_there_only_while_something_is_open, set_up, tear_down),
        cmocka_unit_test_setup_teardown(damage_to_a_waiting_request_is_noticed, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "fs/pending.h"

#include <signal.h>

#include "fs/open_file.h"

enum { CRASH_STACK_BYTES = 64 * KIB };

struct writer_bit {
    uint32_t number;
    uint32_t file_count;
    UT_hash_handle hh;
};

struct waiter {
    uint64_t unique;
    size_t place;
    UT_hash_handle hh;
};

/* Crashes */

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
static struct sigaction usual_actions[COUNT_OF(crash_signals)];

/* A crash of another thread says nothing about the request in hand. */
static _Thread_local struct pending *watched;

static void restore_actions(void)
{
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigaction(crash_signals[i], &usual_actions[i], NULL);
}

/* A fault happens again on return, and then has its usual effect. */
static void on_crash(int number, siginfo_t *info, void *context)
{
    (void)context;
    restore_actions();
    uint64_t unique = watched ? watched->in_hand : 0;
    for (struct inbox_entry *entry = NULL; unique && (entry = inbox_next(&watched->inbox, entry));)
        entry->crashes += entry->request.unique == unique;
    if (info->si_code <= 0)
        raise(number);
}

static void watch_crashes(struct pending *pending)
{
    static char stack[CRASH_STACK_BYTES];
    stack_t present;
    if (sigaltstack(NULL, &present) == 0 && present.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigaction(crash_signals[i], &action, &usual_actions[i]);
    watched = pending;
}

/* Requests */

static struct waiter *find_waiter(const struct pending *pending, uint64_t unique)
{
    struct waiter *waiter;
    HASH_FIND(hh, pending->waiters, &unique, sizeof unique, waiter);
    return waiter;
}

static void drop_waiter(struct pending *pending, struct waiter *waiter)
{
    HASH_DELETE(hh, pending->waiters, waiter);
    free(waiter);
}

void pending_note_reply(struct pending *pending, uint64_t unique)
{
    if (pending->arriving && pending->arriving->request.unique == unique) {
        inbox_finish(&pending->inbox, pending->arriving);
        return;
    }
    struct waiter *waiter = find_waiter(pending, unique);
    if (waiter) {
        inbox_finish(&pending->inbox, inbox_at(&pending->inbox, waiter->place));
        drop_waiter(pending, waiter);
    }
}

int pending_receive(struct pending *pending, int device, bool any_open, struct inbox_entry **out)
{
    struct inbox *inbox = &pending->inbox;
    if (inbox_make_room(inbox, any_open)) {
        for (struct inbox_entry *entry = NULL; (entry = inbox_next(inbox, entry));)
            find_waiter(pending, entry->request.unique)->place = inbox_place(inbox, entry);
    }
    return inbox_receive(inbox, device, out);
}

void pending_begin(struct pending *pending, struct inbox_entry *entry)
{
    if (entry->state == INBOX_PARKED)
        entry->state = INBOX_BEGUN;
    pending->arriving = entry;
    pending->in_hand = entry->request.unique;
}

void pending_end(struct pending *pending)
{
    struct inbox_entry *entry = pending->arriving;
    pending->arriving = NULL;
    pending->in_hand = 0;
    if (entry->state == INBOX_DONE)
        return;
    if (!inbox_needs_reply(entry)) {
        inbox_finish(&pending->inbox, entry);
        return;
    }
    struct waiter *waiter = memory_resize(NULL, sizeof *waiter);
    *waiter = (struct waiter){entry->request.unique, inbox_place(&pending->inbox, entry), {0}};
    HASH_ADD(hh, pending->waiters, unique, sizeof waiter->unique, waiter);
}

/* Writers */

/* The new bit is set before the old one is cleared, since the node may be killed in between. */
void pending_note_writer(struct pending *pending, struct open_file *open_file)
{
    uint32_t number = inbox_writers_bit(open_file->fh.id,
                                        open_file->shared ? INBOX_ANY_WRITER : open_file->writer);
    struct writer_bit *bit;
    HASH_FIND(hh, pending->writer_bits, &number, sizeof number, bit);
    if (!bit) {
        bit = memory_zeroed(sizeof *bit);
        bit->number = number;
        HASH_ADD(hh, pending->writer_bits, number, sizeof number, bit);
        inbox_writers_set(inbox_writers(&pending->inbox), number, true);
    }
    bit->file_count++;
    pending_forget_writer(pending, open_file);
    open_file->writer_bit = bit;
}

void pending_restore_writer(struct pending *pending, struct open_file *open_file)
{
    if (open_file->written &&
        inbox_writers_may_have(inbox_writers(&pending->inbox), open_file->fh.id, open_file->writer))
        pending_note_writer(pending, open_file);
}

void pending_forget_writer(struct pending *pending, struct open_file *open_file)
{
    struct writer_bit *bit = open_file->writer_bit;
    open_file->writer_bit = NULL;
    if (!bit || --bit->file_count > 0)
        return;
    if (pending->inbox.file)
        inbox_writers_set(inbox_writers(&pending->inbox), bit->number, false);
    assert(pending->writer_bits);
    HASH_DELETE(hh, pending->writer_bits, bit);
    free(bit);
}

/* Opening and closing */

int pending_open(struct pending *pending, int inbox)
{
    int rc = inbox_open(&pending->inbox, inbox);
    if (rc == 0)
        watch_crashes(pending);
    return rc;
}

void pending_close(struct pending *pending)
{
    if (!pending->inbox.file)
        return;
    restore_actions();
    watched = NULL;
    while (pending->waiters)
        drop_waiter(pending, pending->waiters);
    inbox_close(&pending->inbox);
}

#include "replication/host/quorum_thread.h"

#include <string.h>
#include <utlist.h>

#include "replication/base/thread.h"
#include "replication/host/wakeup.h"
#include "replication/net/events.h"

enum { TRAY_BYTES_MAX = 32 * MIB };

/* A note with copies of what it points to. */
struct letter {
    struct quorum_event note;
    struct problem *problem;
    struct letter *prev, *next;
    uint8_t bytes[];
};

struct tray {
    struct letter *letters;
    size_t droppable_bytes;
};

struct quorum_thread {
    struct quorum_mailbox output;
    struct quorum *quorum;
    char *directory; /* A copy, as a stuck thread outlives the node. */
    pthread_t thread;
    bool started;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct tray inbox;
    struct tray outbox;
    struct wakeup wakeup; /* Rung for the outbox, unless `closing`. */
    bool closing;
    bool ended;
};

static struct letter *letter_new(const struct quorum_event *note)
{
    struct letter *letter = memory_resize(NULL, sizeof *letter + note->bytes.size);
    *letter = (struct letter){.note = *note};
    if (note->bytes.size > 0)
        memcpy(letter->bytes, note->bytes.data, note->bytes.size);
    if (note->problem)
        letter->problem = memory_copy(note->problem, sizeof *note->problem);
    letter->note.bytes.data = note->bytes.data ? letter->bytes : NULL;
    letter->note.problem = letter->problem;
    return letter;
}

/* Frees a letter, and returns the next. */
static struct letter *letter_free(struct letter *letter)
{
    struct letter *next = letter->next;
    free(letter->problem);
    free(letter);
    return next;
}

/* Takes the letter over, and returns whether the reader needs waking. The other kinds of note are
 * few, or are caused by these two. */
static bool tray_put(struct tray *tray, struct letter *letter)
{
    if (letter->note.kind == QUORUM_MESSAGE || letter->note.kind == QUORUM_PROPOSE) {
        if (tray->droppable_bytes >= TRAY_BYTES_MAX) {
            letter_free(letter);
            return false;
        }
        tray->droppable_bytes += sizeof *letter + letter->note.bytes.size;
    }
    bool first = !tray->letters;
    DL_APPEND(tray->letters, letter);
    return first;
}

static struct letter *tray_take(struct tray *tray)
{
    struct letter *letters = tray->letters;
    *tray = (struct tray){0};
    return letters;
}

static void tray_clear(struct tray *tray)
{
    for (struct letter *letter = tray_take(tray); letter;)
        letter = letter_free(letter);
}

static void post_in(void *context, const struct quorum_event *note)
{
    struct quorum_thread *thread = context;
    struct letter *letter = letter_new(note);
    pthread_mutex_lock(&thread->lock);
    bool wake = tray_put(&thread->inbox, letter);
    pthread_mutex_unlock(&thread->lock);
    if (wake)
        pthread_cond_signal(&thread->changed);
}

static void post_out(void *context, const struct quorum_event *note)
{
    struct quorum_thread *thread = context;
    if (!thread->started) {
        thread->output.post(thread->output.context, note);
        return;
    }
    struct letter *letter = letter_new(note);
    pthread_mutex_lock(&thread->lock);
    if (tray_put(&thread->outbox, letter) && !thread->closing)
        wakeup_ring(&thread->wakeup);
    pthread_mutex_unlock(&thread->lock);
}

static void deliver_out(void *context)
{
    struct quorum_thread *thread = context;
    pthread_mutex_lock(&thread->lock);
    struct letter *letter = tray_take(&thread->outbox);
    pthread_mutex_unlock(&thread->lock);
    for (; letter; letter = letter_free(letter))
        thread->output.post(thread->output.context, &letter->note);
}

static void *run(void *context)
{
    struct quorum_thread *thread = context;
    pthread_mutex_lock(&thread->lock);
    while (!thread->closing) {
        struct letter *letter = tray_take(&thread->inbox);
        pthread_mutex_unlock(&thread->lock);
        for (; letter; letter = letter_free(letter))
            quorum_receive(thread->quorum, &letter->note, events_now_ms());
        uint64_t deadline_ms = quorum_step(thread->quorum, events_now_ms());

        pthread_mutex_lock(&thread->lock);
        if (!thread->closing && !thread->inbox.letters)
            thread_wait_until(&thread->changed, &thread->lock, deadline_ms);
    }
    thread->ended = true;
    pthread_cond_broadcast(&thread->changed);
    pthread_mutex_unlock(&thread->lock);
    return NULL;
}

int quorum_thread_new(struct event_base *events, struct quorum_mailbox output,
                      struct quorum_thread **out)
{
    struct quorum_thread *thread = memory_zeroed(sizeof *thread);
    int rc = wakeup_open(&thread->wakeup, events, deliver_out, thread);
    if (rc < 0) {
        free(thread);
        return rc;
    }
    thread->output = output;
    pthread_mutex_init(&thread->lock, NULL);
    thread_condition_init(&thread->changed);
    *out = thread;
    return 0;
}

struct quorum_mailbox quorum_thread_inbox(struct quorum_thread *thread)
{
    return (struct quorum_mailbox){thread, post_in};
}

int quorum_thread_start(struct quorum_thread *thread, struct quorum_options options,
                        struct problem *problem)
{
    options.directory = thread->directory = memory_string(options.directory);
    options.output = (struct quorum_mailbox){thread, post_out};
    int rc = quorum_open(&options, events_now_ms(), &thread->quorum, problem);
    if (rc < 0) {
        thread->quorum = NULL;
        return rc;
    }
    thread->started = true;
    rc = thread_start(&thread->thread, "isrfs-quorum", run, thread);
    if (rc == 0)
        return 0;
    thread->started = false;
    problem_set(problem, rc, "cannot start a thread: %s", strerror(-rc));
    return problem_remedy(problem, "raise the limit on processes");
}

bool quorum_thread_close(struct quorum_thread *thread, uint64_t deadline_ms)
{
    pthread_mutex_lock(&thread->lock);
    thread->closing = true;
    pthread_cond_broadcast(&thread->changed);
    while (thread->started && !thread->ended && events_now_ms() < deadline_ms)
        thread_wait_until(&thread->changed, &thread->lock, deadline_ms);
    bool stuck = thread->started && !thread->ended;
    pthread_mutex_unlock(&thread->lock);

    wakeup_close(&thread->wakeup);
    if (stuck) {
        pthread_detach(thread->thread);
        return false;
    }
    if (thread->started)
        pthread_join(thread->thread, NULL);
    if (thread->quorum)
        quorum_close(thread->quorum);
    tray_clear(&thread->inbox);
    tray_clear(&thread->outbox);
    free(thread->directory);
    free(thread);
    return true;
}

#include "tools/lib/import_window.h"

#include <inttypes.h>

/* Sets `next` to the records that the log lacks first. */
static int go_back(const struct import_window *window, size_t *next, struct problem *problem)
{
    for (*next = 0; *next < window->count; ++*next) {
        const struct sent_records *sent = &window->sent[*next];
        if (sent->from <= window->end.end && window->end.end < sent->until)
            return 0;
    }
    problem_set(problem, -ESTALE, "%s has lost records, and now ends at offset %" PRIu64,
                window->link->path, window->end.end);
    return problem_remedy(problem, "run this again");
}

/* Sends the records from `next` on. Index `count` stands for the flush. */
static int send_until(struct import_window *window, size_t next, size_t last,
                      struct problem *problem)
{
    uint64_t until = window->count ? window->sent[window->count - 1].until : window->end.end;
    while (next <= last) {
        const struct sent_records *sent = next < window->count ? &window->sent[next] : NULL;
        struct transfer_exchange exchange = {.point.end = sent ? sent->from : 0, .durable = !sent};
        if (!sent)
            exchange.awaited = UINT64_MAX / 4;
        else if (window->count == IMPORT_WINDOW_SIZE)
            exchange.awaited = window->sent[0].until;
        struct slice bytes = sent ? buffer_slice(&sent->bytes) : (struct slice){0};
        if (transfer_link_append(window->link, &exchange, bytes, problem) < 0)
            return problem->code;

        window->end = exchange.point;
        if (window->end.end >= (sent ? sent->until : until))
            next++;
        else if (go_back(window, &next, problem) < 0)
            return problem->code;
    }
    return 0;
}

int import_window_send(struct import_window *window, uint64_t from,
                       const struct fetch_result *records, struct problem *problem)
{
    /* The oldest are committed: the last exchange has waited for that. Their buffer is reused. */
    if (window->count == IMPORT_WINDOW_SIZE) {
        struct sent_records oldest = window->sent[0];
        memmove(window->sent, window->sent + 1, --window->count * sizeof oldest);
        window->sent[window->count] = oldest;
    }
    struct sent_records *sent = &window->sent[window->count++];
    sent->from = from;
    sent->until = records->next.end;
    sent->bytes.size = 0;
    fetch_result_encode(records, &sent->bytes);
    return send_until(window, window->count - 1, window->count - 1, problem);
}

int import_window_flush(struct import_window *window, struct problem *problem)
{
    int rc = send_until(window, window->count, window->count, problem);
    window->count = 0;
    return rc;
}

void import_window_free(struct import_window *window)
{
    for (size_t i = 0; i < IMPORT_WINDOW_SIZE; i++)
        buffer_free(&window->sent[i].bytes);
}

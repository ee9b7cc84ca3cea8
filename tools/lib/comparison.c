#include "tools/lib/comparison.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Time for every node to hear of a file's removal. */
enum { RETRY_US = 200000 };

/* The replica may cut the stretch short. */
static int ask(struct comparison *comparison, size_t index, struct problem *problem)
{
    struct stretch *stretch = &comparison->stretch;
    json_int_t node = comparison->replicas[index].node;
    json_t *request =
        json_pack("{ss s[s] sI si sI sI}", "command", "verify", "names", comparison->name, "node",
                  node, "file", 0, "position", stretch->from, "digest_end", stretch->to);
    json_t *result;
    if (target_request_checked(comparison->target, request, &result, problem) < 0)
        return problem->code;

    json_int_t reached = json_integer_value(json_object_get(result, "position"));
    const char *digest = json_string_value(json_object_get(result, "digest"));
    bool valid = digest && reached > stretch->from && reached <= stretch->to;
    if (valid) {
        snprintf(stretch->digests[index], sizeof *stretch->digests, "%s", digest);
        stretch->to = reached;
    }
    json_decref(result);
    return valid ? 0 : problem_set(problem, -EIO, "node %lld gives no digest", node);
}

/* Ends with a digest of the same offsets from each replica that has them. */
static int ask_all(struct comparison *comparison, struct problem *problem)
{
    struct stretch *stretch = &comparison->stretch;
    json_int_t reached[ASSIGNED_MAX] = {0};
    for (json_int_t to = 0; to != stretch->to;) {
        to = stretch->to;
        for (size_t i = 0; i < comparison->count; i++) {
            if (comparison->replicas[i].hw <= stretch->from || reached[i] == stretch->to)
                continue;
            if (ask(comparison, i, problem) < 0)
                return problem->code;
            reached[i] = stretch->to;
        }
    }
    return 0;
}

static bool agree(const struct stretch *stretch)
{
    const char *first = NULL;
    for (size_t i = 0; i < ASSIGNED_MAX; i++) {
        const char *digest = stretch->digests[i];
        if (digest[0] && first && strcmp(digest, first) != 0)
            return false;
        first = digest[0] ? digest : first;
    }
    return true;
}

int comparison_next(struct comparison *comparison, struct problem *problem)
{
    struct stretch *stretch = &comparison->stretch;
    *stretch = (struct stretch){.from = stretch->to, .to = INT64_MAX};
    size_t holders = 0;
    for (size_t i = 0; i < comparison->count; i++) {
        if (comparison->replicas[i].hw > stretch->from) {
            stretch->to = MIN(stretch->to, comparison->replicas[i].hw);
            holders++;
        }
    }
    if (holders < 2)
        return COMPARISON_OVER;

    /* A file may be removed between two replicas' answers. So a difference counts only once it is
     * the same twice in a row, and a stretch has only so many files to lose. */
    for (;; usleep(RETRY_US)) {
        struct stretch before = *stretch;
        if (ask_all(comparison, problem) < 0)
            return problem->code;
        if (agree(stretch))
            return COMPARISON_SAME;
        if (memcmp(before.digests, stretch->digests, sizeof before.digests) == 0)
            return COMPARISON_DIFFERENT;
    }
}

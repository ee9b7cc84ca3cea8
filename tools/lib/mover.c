#include "tools/lib/mover.h"

#include <stdio.h>

#include "replication/metadata/move.h"
#include "tools/lib/meter.h"

/* A plan can take hours, and must not undo what an operator has done since it was made. */
static int skip_if_changed(const struct target *target, struct planned_move *move,
                           struct problem *problem)
{
    json_t *status = NULL;
    int rc = target_status(target, move->name, &status, problem);
    if (rc < 0 && rc != -ENOENT)
        return rc;
    move->skipped = !json_equal(move->from, json_object_get(status, "ar")) ||
                    json_array_size(json_object_get(status, "target")) > 0;
    json_decref(status);
    if (move->skipped)
        fprintf(stderr, "isrfs: %s is left alone: it was moved or removed meanwhile\n", move->name);
    return 0;
}

static int begin(const struct target *target, struct planned_move *move, struct problem *problem)
{
    int rc = move->from ? skip_if_changed(target, move, problem) : 0;
    if (rc < 0 || move->skipped)
        return rc;
    json_t *request =
        json_pack("{ss s[s] so sb}", "command", "reassign", "names", move->name, "replicas",
                  target_placement(&move->placement), "balancing", move->from != NULL);
    return target_request_checked(target, request, NULL, problem);
}

static bool lists(const json_t *nodes, const json_t *id)
{
    size_t i;
    json_t *each;
    json_array_foreach(nodes, i, each) {
        if (json_equal(each, id))
            return true;
    }
    return false;
}

static void format_replica(struct buffer *text, const json_t *replica)
{
    const json_t *leo = json_object_get(replica, "leo");
    json_int_t lag = json_integer_value(json_object_get(replica, "lag_records"));
    buffer_format(text, "; node %lld ", json_integer_value(json_object_get(replica, "node")));
    if (json_is_integer(leo))
        buffer_format(text, "has %lld of %lld records", json_integer_value(leo),
                      json_integer_value(leo) + lag);
    else
        buffer_format(text, "is not copying: see .cluster/nodes");
}

/* Names each replica of the target that is not in sync. */
static void show_progress(struct meter *meter, const char *name, const json_t *status)
{
    const json_t *goal = json_object_get(status, "target");
    struct buffer text = {0};
    buffer_format(&text, "%s: moving to ", name);
    target_format_nodes(&text, goal);

    size_t i;
    json_t *replica;
    json_array_foreach(json_object_get(status, "replicas"), i, replica) {
        const json_t *id = json_object_get(replica, "node");
        if (!json_is_integer(json_object_get(status, "leader"))) {
            buffer_format(&text, "; waiting for a leader: see .cluster/errors");
            break;
        }
        if (lists(goal, id) && !lists(json_object_get(status, "isr"), id))
            format_replica(&text, replica);
    }
    meter_show(meter, (const char *)text.data);
    buffer_free(&text);
}

static int conclude(const char *name, const json_t *status, const struct placement *placement,
                    struct problem *problem)
{
    json_t *wanted = target_placement(placement);
    const json_t *replicas = json_object_get(status, "ar");
    const json_t *config = json_object_get(status, "config");
    struct buffer text = {0};
    target_format_nodes(&text, replicas);

    int rc = 0;
    if (json_equal(wanted, replicas)) {
        printf("%s: on %s, with min.insync.replicas=%s\n", name, (const char *)text.data,
               json_string_value(json_object_get(config, "min.insync.replicas")));
        fflush(stdout);
    } else {
        problem_set(problem, -EAGAIN, "%s was moved to %s instead, by another command or a removal",
                    name, (const char *)text.data);
        rc = problem_remedy(problem, "run this again if that is not wanted");
    }
    buffer_free(&text);
    json_decref(wanted);
    return rc;
}

static int await(const struct target *target, const char *name, const struct placement *placement,
                 struct problem *problem)
{
    struct meter meter = {0};
    for (;;) {
        /* The node answers when the move ends, or after a second. */
        json_t *request = json_pack("{ss s[s]}", "command", "await-move", "names", name);
        json_t *status;
        if (target_request_checked(target, request, NULL, problem) < 0 ||
            target_status(target, name, &status, problem) < 0) {
            meter_clear(&meter);
            return problem->code;
        }

        if (json_array_size(json_object_get(status, "target")) == 0) {
            meter_clear(&meter);
            int rc = conclude(name, status, placement, problem);
            json_decref(status);
            return rc;
        }
        show_progress(&meter, name, status);
        json_decref(status);
    }
}

int mover_run(const struct target *target, struct planned_move *moves, size_t count,
              struct problem *problem)
{
    int rc = 0;
    size_t next = 0;
    for (size_t oldest = 0; rc == 0 && oldest < count; oldest++) {
        for (; rc == 0 && next < MIN(count, oldest + MOVES_AT_ONCE); next++)
            rc = begin(target, &moves[next], problem);
        if (rc == 0 && !moves[oldest].skipped)
            rc = await(target, moves[oldest].name, &moves[oldest].placement, problem);
    }
    return rc;
}

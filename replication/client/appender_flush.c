/* The calls of appender.h that send the unfinished line too: flush, commit and close. */
#include "replication/client/appender_failure.h"
#include "replication/client/appender_ledger.h"
#include "replication/client/appender_send.h"
#include "replication/client/appender_wait.h"
#include "replication/partition/partition.h"

static int explain_broken_line(int code, struct problem *problem)
{
    problem_set(problem, code,
                "an earlier write on this descriptor failed in the middle of a line");
    return problem_remedy(problem, "write the whole line again");
}

/* Fails if it can never be sent. */
static int check_partial_line(const struct appender *appender, struct problem *problem)
{
    if (appender_check_usable(appender, problem) < 0)
        return problem->code;
    int code = appender->partial_line.failed_code;
    return code ? explain_broken_line(code, problem) : 0;
}

static int admit_partial_line(const struct appender *appender, struct problem *problem)
{
    const struct producer *producer = appender->producer;
    if (check_partial_line(appender, problem) < 0)
        return problem->code;

    /* Under acks=close, write() has accepted these bytes too. */
    bool accepted =
        appender->spools || (!appender_writes_wait(appender) && appender_has_room(appender));
    return accepted ? 0 : producer_admit(producer, problem);
}

static int send_partial_line(struct appender *appender, struct problem *problem)
{
    appender->flushed = true;

    /* A writer may end its records with a sync and never with a newline. So a flush also ends a
     * broken line, or all that follows would go to lost+found. */
    if (appender->partial_line.skipping) {
        appender->partial_line.headless = appender->partial_line.skipping = false;
        return explain_broken_line(-EROFS, problem);
    }
    if (!appender->partial_line.kept.size)
        return appender->failure ? appender_check_usable(appender, problem) : 0;
    bool one_record =
        partition_setting(appender->producer->partition, SETTING_FRAMING) == FRAMING_WRITE;
    if (admit_partial_line(appender, problem) < 0 ||
        (appender->spools &&
         appender_spool(appender, (struct slice){0}, one_record, problem) < 0)) {
        appender_report(appender, problem);
        partial_line_break(&appender->partial_line);
        return problem->code;
    }
    if (!appender->spools)
        appender_enqueue(appender, (struct slice){0}, one_record);
    return 0;
}

/* A flush does not wait for batches whose writes have timed out. Their writer has had the error,
 * and the flush may be another process's close(). */
static bool holds_only_failed_writes(const struct appender *appender)
{
    return appender->batches && appender->batches->timed_out &&
           appender_newest_batch(appender)->ticket == appender->failed_ticket;
}

void appender_flush(struct appender *appender, bool keep_line, struct call *call)
{
    struct problem problem;
    appender_send_held(appender);
    bool kept = keep_line && check_partial_line(appender, &problem) == 0;
    if ((!kept && send_partial_line(appender, &problem) < 0) ||
        (appender->unreported && appender_explain_unreported(appender, &problem) < 0))
        appender_fail_flush(appender, &problem, call);
    else if (holds_only_failed_writes(appender))
        appender_succeed(appender, call);
    else
        appender_await(appender, (struct appender_wait){.call = call, .kind = WAIT_FLUSH});
}

void appender_commit(struct appender *appender, struct call *call)
{
    struct problem problem;
    if (appender->blocked_count || send_partial_line(appender, &problem) == 0) {
        appender_await(appender, (struct appender_wait){.call = call, .kind = WAIT_COMMIT});
        return;
    }
    appender->unreported = problem.code;
    appender_fail_flush(appender, &problem, call);
}

void appender_note_sync(struct appender *appender)
{
    appender->syncs_each = appender->last_ticket == appender->synced_ticket + 1;
    appender->synced_ticket = appender->last_ticket;
}

void appender_close(struct appender *appender)
{
    struct problem problem;
    appender_send_held(appender);
    send_partial_line(appender, &problem);
    appender->handle_id = 0;
    appender_ledger_note(appender);
    appender_unreference(appender);
}

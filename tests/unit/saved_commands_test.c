/* What a resumed mount makes of a command that its last process had sent. */
#include "replication/runtime/saved_commands.h"

#include <sys/mman.h>
#include <unistd.h>

#include "replication/metadata/metadata.h"
#include "tests/unit/words.h"

enum { KIND = 1, UNIQUE = 1000, TOKEN = 7 };

static struct ledger *open_ledger(int fd, struct saved_commands *saved)
{
    struct ledger *ledger;
    struct problem problem;
    assert_int_equal(ledger_open(fd, &ledger, &problem), 0);
    saved_commands_open(saved, ledger, KIND);
    return ledger;
}

static void kill_process(struct ledger *ledger, struct saved_commands *saved,
                         struct saved_command *record)
{
    ledger_commit(ledger);
    saved_commands_free(saved);
    saved_command_release(record);
    ledger_close(ledger);
}

/* The next process finds no outcome of it, and has `token`. */
static enum command_fate fate_after_restart(uint64_t session_token, uint64_t token)
{
    struct command command = {
        .type = COMMAND_RENAME_FILE, .serial = 1, .session_token = session_token};
    struct saved_commands saved;
    int fd = memfd_create("ledger", MFD_CLOEXEC);
    struct ledger *ledger = open_ledger(fd, &saved);
    struct saved_command *record = saved_commands_hold(&saved, UNIQUE, &command);
    saved_command_sent(record, &command);
    kill_process(ledger, &saved, record);

    ledger = open_ledger(fd, &saved);
    record = saved_commands_hold(&saved, UNIQUE, &command);
    saved_commands_settle(&saved, &(struct meta_node){.fencing_token = token});
    enum command_fate fate = record->fate;
    kill_process(ledger, &saved, record);
    close(fd);
    return fate;
}

static void it_is_sent_again_only_if_its_outcome_would_still_be_known(void **state)
{
    (void)state;
    assert_int_equal(fate_after_restart(TOKEN, TOKEN), FATE_UNSENT);
    assert_int_equal(fate_after_restart(TOKEN, TOKEN + 1), FATE_UNKNOWN);

    /* A node keeps its outcomes when it is fenced. */
    assert_int_equal(fate_after_restart(0, TOKEN), FATE_UNSENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_sent_again_only_if_its_outcome_would_still_be_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

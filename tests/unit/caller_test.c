#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "fs/caller.h"

#define BIT(signal) (1ULL << ((signal)-1))

struct signals {
    unsigned long long thread, shared, blocked, ignored, caught;
};

static const char running[] = "7 (sh) S 1 7 7 0 -1 4194304 90 0";

static enum caller_state judge(struct signals signals, const char *stat)
{
    char status[256];
    snprintf(status, sizeof status,
             "Name:\tsh\nSigPnd:\t%016llx\nShdPnd:\t%016llx\nSigBlk:\t%016llx\n"
             "SigIgn:\t%016llx\nSigCgt:\t%016llx\n",
             signals.thread, signals.shared, signals.blocked, signals.ignored, signals.caught);
    return caller_parse_state(status, stat);
}

static void handled_and_harmless_signals_end_no_wait(void **state)
{
    (void)state;
    const struct signals cases[] = {
        {0},
        {.shared = BIT(SIGTERM), .caught = BIT(SIGTERM)},
        {.thread = BIT(SIGALRM), .caught = BIT(SIGALRM)},
        {.shared = BIT(SIGTSTP) | BIT(SIGSTOP) | BIT(SIGCHLD) | BIT(SIGWINCH)},
        {.shared = BIT(SIGINT), .blocked = BIT(SIGINT)},
        {.shared = BIT(SIGQUIT), .ignored = BIT(SIGQUIT)},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        assert_int_equal(judge(cases[i], running), CALLER_WAITING);
}

static void fatal_signals_do(void **state)
{
    (void)state;
    const struct signals cases[] = {
        {.thread = BIT(SIGKILL), .shared = BIT(SIGTERM)},
        {.shared = BIT(SIGQUIT)},
        {.shared = BIT(SIGINT)},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        assert_int_equal(judge(cases[i], running), CALLER_LEAVING);
}

static void a_handled_ctrl_c_is_not_fatal(void **state)
{
    (void)state;
    struct signals signals = {.shared = BIT(SIGINT), .caught = BIT(SIGINT)};
    assert_int_equal(judge(signals, running), CALLER_CANCELLING);
}

/* The flags are PF_EXITING and PF_SIGNALED, which exit() too leaves on the other threads. */
static enum caller_state judge_exit(const char *name, int exit_code)
{
    char stat[256];
    snprintf(stat, sizeof stat,
             "7 (%s) S 1 7 7 0 -1 4195332 90 0 0 0 0 0 0 0 20 0 1 0 9 0 0 9 0 0 0 0 0 0 0 0 0 1 0 "
             "0 17 1 0 0 0 0 0 0 0 0 0 0 0 0 %d\n",
             name, exit_code);
    return judge((struct signals){0}, stat);
}

static void only_an_exit_by_signal_stops_waiting_for_its_flush(void **state)
{
    (void)state;
    assert_int_equal(judge_exit("sh", 0), CALLER_WAITING);
    assert_int_equal(judge_exit("sh", 137 << 8), CALLER_WAITING);
    assert_int_equal(judge_exit("sh", 143 << 8), CALLER_WAITING);
    assert_int_equal(judge_exit("sh", SIGKILL), CALLER_LEAVING);
    assert_int_equal(judge_exit("a) b c", SIGSEGV | 0x80), CALLER_LEAVING);
}

static void real_callers_are_seen_or_hidden(void **state)
{
    (void)state;
    assert_int_equal(caller_inspect(getpid()), CALLER_WAITING);
    assert_int_equal(caller_inspect(0), CALLER_HIDDEN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(handled_and_harmless_signals_end_no_wait),
        cmocka_unit_test(fatal_signals_do),
        cmocka_unit_test(a_handled_ctrl_c_is_not_fatal),
        cmocka_unit_test(only_an_exit_by_signal_stops_waiting_for_its_flush),
        cmocka_unit_test(real_callers_are_seen_or_hidden),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

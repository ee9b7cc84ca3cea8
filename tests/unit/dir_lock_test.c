/* The holder is a child process, which obeys one letter at a time. */
#include "replication/host/dir_lock.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "replication/base/disk.h"
#include "tests/unit/temporary.h"
#include "tests/unit/words.h"

/* Longer than a holder that has announced nothing is waited for. */
enum { SLOW_EXIT_S = 4 };

enum order { ORDER_NOTHING = 'n', ORDER_EXIT_SLOWLY = 's' };

struct fixture {
    char *path;
    char *data;
    char *pid_file;
    pid_t holder;
    int channel;
    struct dir_lock dir_lock;
    struct problem problem;
};

static _Noreturn void hold(struct fixture *fixture, int channel)
{
    struct dir_lock *dir_lock = &fixture->dir_lock;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (dir_lock_acquire(dir_lock, fixture->path, &fixture->problem) < 0 ||
        dir_lock_acquire_data(dir_lock, fixture->data, &fixture->problem) < 0 ||
        dir_lock_publish(dir_lock, fixture->path, &fixture->problem) < 0)
        _exit(1);

    char order = ORDER_NOTHING;
    while (order == ORDER_NOTHING && read(channel, &order, 1) == 1) {
        if (order == ORDER_EXIT_SLOWLY)
            dir_lock_announce_exit(dir_lock);
        send(channel, &order, 1, 0);
    }
    sleep(SLOW_EXIT_S);
    dir_lock_release(dir_lock);
    _exit(0);
}

static void command(struct fixture *fixture, char order)
{
    assert_int_equal(send(fixture->channel, &order, 1, MSG_NOSIGNAL), 1);
    assert_int_equal(read(fixture->channel, &order, 1), 1);
}

static int setup(void **state)
{
    struct fixture *fixture = *state = memory_zeroed(sizeof *fixture);
    fixture->path = temporary_new();
    fixture->data = memory_format("%s/deep/data", fixture->path);
    fixture->pid_file = memory_format("%s/" PID_FILE, fixture->path);
    fixture->dir_lock = DIR_LOCK_NONE;

    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    fixture->holder = fork();
    assert_true(fixture->holder >= 0);
    if (fixture->holder == 0)
        hold(fixture, ends[1]);
    close(ends[1]);
    fixture->channel = ends[0];
    command(fixture, ORDER_NOTHING);
    return 0;
}

static int teardown(void **state)
{
    struct fixture *fixture = *state;
    kill(fixture->holder, SIGKILL);
    waitpid(fixture->holder, NULL, 0);
    close(fixture->channel);
    dir_lock_release(&fixture->dir_lock);
    temporary_free(fixture->path);
    free(fixture->data);
    free(fixture->pid_file);
    free(fixture);
    return 0;
}

static void assert_pid_file_names(const struct fixture *fixture, pid_t pid)
{
    struct buffer text = {0};
    char *expected = memory_format("%d\n", pid);
    assert_int_equal(disk_load(disk_posix(), fixture->pid_file, KIB, &text), 0);
    assert_int_equal(text.size, strlen(expected));
    assert_memory_equal(text.data, expected, text.size);
    free(expected);
    buffer_free(&text);
}

static void a_second_use_is_refused_and_names_the_first(void **state)
{
    struct fixture *fixture = *state;
    char words[64];
    snprintf(words, sizeof words, "already in use by process %d", fixture->holder);
    assert_int_equal(dir_lock_acquire(&fixture->dir_lock, fixture->path, &fixture->problem),
                     -EBUSY);
    assert_problem_says(&fixture->problem, words);
    dir_lock_release(&fixture->dir_lock);
    assert_pid_file_names(fixture, fixture->holder);
}

static void a_holder_that_is_exiting_is_waited_for(void **state)
{
    struct fixture *fixture = *state;
    command(fixture, ORDER_EXIT_SLOWLY);
    assert_int_equal(dir_lock_acquire(&fixture->dir_lock, fixture->path, &fixture->problem), 0);
    assert_int_equal(access(fixture->pid_file, F_OK), -1);
}

static void a_killed_holder_is_succeeded(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(kill(fixture->holder, SIGKILL), 0);
    assert_int_equal(dir_lock_acquire(&fixture->dir_lock, fixture->path, &fixture->problem), 0);
    assert_int_equal(dir_lock_acquire_data(&fixture->dir_lock, fixture->data, &fixture->problem),
                     0);
    assert_int_equal(dir_lock_publish(&fixture->dir_lock, fixture->path, &fixture->problem), 0);
    assert_pid_file_names(fixture, getpid());
}

static void two_nodes_cannot_share_a_data_directory(void **state)
{
    struct fixture *fixture = *state;
    char *other = temporary_new();
    assert_int_equal(dir_lock_acquire(&fixture->dir_lock, other, &fixture->problem), 0);
    int rc = dir_lock_acquire_data(&fixture->dir_lock, fixture->data, &fixture->problem);
    temporary_free(other);
    assert_int_equal(rc, -EBUSY);
    assert_problem_says(&fixture->problem, "data.dir of its own");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_second_use_is_refused_and_names_the_first),
        TEST(a_holder_that_is_exiting_is_waited_for),
        TEST(a_killed_holder_is_succeeded),
        TEST(two_nodes_cannot_share_a_data_directory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

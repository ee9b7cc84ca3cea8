/* Makes system calls that no common tool makes alone, and prints "ok" or the name of the errno.
 *
 *     exchange A B     renameat2() with RENAME_EXCHANGE
 *     map FILE         a shared mmap()
 *     fork FILE        writes "a", lets a child close its copy of the descriptor, writes "b\n"
 *     exec FILE        writes "exec", then becomes `echo ok`, which closes the descriptor
 *     rewind FILE      writes "a" without O_APPEND, then again at the same position
 *     signals FILE     one write() of "patient\n", with handlers for SIGUSR1 and SIGINT
 *     retry FILE       with the same handlers, writes a line and a half; says EINTR, and repeats
 *     snapshot FILE    copies a byte, then all the rest once standard input has ended
 *     list DIRECTORY   prints 100 names, then all the rest once standard input has ended */
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static int open_or_exit(const char *path, int flags)
{
    int fd = open(path, flags | O_CLOEXEC, 0644);
    if (fd < 0)
        err(2, "%s", path);
    return fd;
}

static void await_end_of_input(void)
{
    fflush(stdout);
    while (getchar() != EOF)
        continue;
}

static bool write_around_child(int fd)
{
    if (write(fd, "a", 1) != 1)
        return false;
    pid_t child = fork();
    if (child == 0)
        _exit(close(fd) < 0);
    return waitpid(child, NULL, 0) == child && write(fd, "b\n", 2) == 2 && close(fd) == 0;
}

static void on_signal(int number)
{
    (void)number;
}

static void handle_signals(void)
{
    struct sigaction action = {.sa_handler = on_signal};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGINT, &action, NULL);
}

static bool write_through_signals(int fd)
{
    handle_signals();
    return write(fd, "patient\n", 8) == 8;
}

static bool write_again_if_interrupted(int fd)
{
    handle_signals();
    if (write(fd, "one\ntw", 6) >= 0 || errno != EINTR)
        errx(1, "the first write was not interrupted");
    signal(SIGINT, SIG_IGN);
    puts("EINTR");
    fflush(stdout);
    return write(fd, "one\ntw", 6) == 6;
}

static bool copy_slowly(int fd)
{
    char byte;
    ssize_t size;
    for (int count = 0; (size = read(fd, &byte, 1)) == 1; count++) {
        putchar(byte);
        if (count == 0)
            await_end_of_input();
    }
    return size == 0;
}

static bool list_slowly(const char *path)
{
    DIR *directory = opendir(path);
    if (!directory)
        return false;
    struct dirent *entry;
    for (int count = 1; (errno = 0, entry = readdir(directory)); count++) {
        puts(entry->d_name);
        if (count == 100)
            await_end_of_input();
    }
    int error = errno;
    closedir(directory);
    errno = error;
    return error == 0;
}

static bool perform(const char *call, const char *path, const char *other)
{
    if (strcmp(call, "exchange") == 0 && other)
        return renameat2(AT_FDCWD, path, AT_FDCWD, other, RENAME_EXCHANGE) == 0;
    if (strcmp(call, "map") == 0)
        return mmap(NULL, 1, PROT_READ, MAP_SHARED, open_or_exit(path, O_RDWR), 0) != MAP_FAILED;
    if (strcmp(call, "fork") == 0)
        return write_around_child(open_or_exit(path, O_WRONLY | O_APPEND | O_CREAT));
    if (strcmp(call, "exec") == 0)
        return write(open_or_exit(path, O_WRONLY | O_APPEND), "exec", 4) == 4 &&
               execlp("echo", "echo", "ok", NULL) == 0;
    if (strcmp(call, "rewind") == 0) {
        int fd = open_or_exit(path, O_WRONLY | O_CREAT);
        return write(fd, "a", 1) == 1 && pwrite(fd, "b", 1, 0) == 1;
    }
    if (strcmp(call, "signals") == 0)
        return write_through_signals(open_or_exit(path, O_WRONLY | O_APPEND));
    if (strcmp(call, "retry") == 0)
        return write_again_if_interrupted(open_or_exit(path, O_WRONLY | O_APPEND | O_CREAT));
    if (strcmp(call, "snapshot") == 0)
        return copy_slowly(open_or_exit(path, O_RDONLY));
    if (strcmp(call, "list") == 0)
        return list_slowly(path);
    errx(2, "unknown call '%s'", call);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: file_call CALL PATH [PATH]");
    puts(perform(argv[1], argv[2], argv[3]) ? "ok" : strerrorname_np(errno));
    return 0;
}

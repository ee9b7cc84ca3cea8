#include "tools/lib/terminal.h"

#include <langinfo.h>
#include <limits.h>
#include <locale.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "replication/base/memory.h"

/* The alternate screen, without a cursor. */
#define ENTER "\033[?1049h\033[?25l"
#define LEAVE "\033[?25h\033[?1049l"
#define HOME "\033[H"
#define ERASE_LINE "\033[2K"
#define ERASE_BELOW "\033[J"

bool terminal_present(void)
{
    const char *kind = getenv("TERM");
    return isatty(STDOUT_FILENO) && kind && kind[0] && strcmp(kind, "dumb") != 0;
}

bool terminal_wants_colour(void)
{
    const char *refusal = getenv("NO_COLOR");
    return terminal_present() && !(refusal && refusal[0]);
}

bool terminal_takes_unicode(void)
{
    locale_t locale = terminal_present() ? newlocale(LC_CTYPE_MASK, "", NULL) : NULL;
    if (!locale)
        return false;
    bool unicode = strcmp(nl_langinfo_l(CODESET, locale), "UTF-8") == 0;
    freelocale(locale);
    return unicode;
}

static void measure(struct terminal *terminal)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    terminal->width = size.ws_col ? size.ws_col : 80;
    terminal->height = size.ws_row ? size.ws_row : 24;
}

static void enter(struct terminal *terminal)
{
    terminal->keyboard = tcgetattr(STDIN_FILENO, &terminal->modes_before) == 0;
    if (terminal->keyboard) {
        struct termios modes = terminal->modes_before;
        modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        modes.c_cc[VMIN] = 1;
        modes.c_cc[VTIME] = 0;
        tcsetattr(STDIN_FILENO, TCSANOW, &modes);
    }
    measure(terminal);
    fputs(ENTER, stdout);
}

static void leave(const struct terminal *terminal)
{
    fputs(LEAVE, stdout);
    fflush(stdout);
    if (terminal->keyboard)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &terminal->modes_before);
}

int terminal_open(struct terminal *terminal)
{
    static const int taken[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        sigaddset(&signals, taken[i]);
    terminal->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (terminal->signal_fd < 0)
        return -errno;
    pthread_sigmask(SIG_BLOCK, &signals, &terminal->signals_before);
    enter(terminal);
    return 0;
}

void terminal_close(struct terminal *terminal)
{
    leave(terminal);
    close(terminal->signal_fd);
    pthread_sigmask(SIG_SETMASK, &terminal->signals_before, NULL);
}

/* In one write, and line over line, so that nothing flickers. A newline after the last line would
 * scroll a full screen. */
void terminal_show(struct slice lines)
{
    struct buffer text = {0};
    buffer_format(&text, HOME ERASE_LINE);
    for (size_t i = 0; i + 1 < lines.size; i++) {
        if (lines.data[i] == '\n')
            buffer_format(&text, "\n" ERASE_LINE);
        else
            buffer_append(&text, &lines.data[i], 1);
    }
    buffer_format(&text, ERASE_BELOW);
    fflush(stdout);
    for (size_t done = 0; done < text.size;) {
        ssize_t size = write(STDOUT_FILENO, text.data + done, text.size - done);
        done = size > 0 ? done + (size_t)size : text.size;
    }
    buffer_free(&text);
}

/* Ctrl-Z gives the shell its terminal back as it was. */
static void suspend(struct terminal *terminal)
{
    sigset_t taken;
    leave(terminal);
    raise(SIGTSTP);
    pthread_sigmask(SIG_SETMASK, &terminal->signals_before, &taken);
    pthread_sigmask(SIG_SETMASK, &taken, NULL);
    enter(terminal);
}

static enum terminal_event take_signal(struct terminal *terminal)
{
    struct signalfd_siginfo info;
    if (read(terminal->signal_fd, &info, sizeof info) != sizeof info)
        return TERMINAL_QUIT;
    if (info.ssi_signo == SIGTSTP)
        suspend(terminal);
    else if (info.ssi_signo == SIGWINCH)
        measure(terminal);
    else
        return TERMINAL_QUIT;
    return TERMINAL_REDRAW;
}

static enum terminal_event take_key(void)
{
    /* An arrow or a page key is known by its third byte: ESC [ A, ESC O A, ESC [ 5 ~. */
    static const struct {
        char letter, third;
        enum terminal_event event;
    } keys[] = {
        {'q', 'q', TERMINAL_QUIT},    {'k', 'A', TERMINAL_UP},        {'j', 'B', TERMINAL_DOWN},
        {'b', '5', TERMINAL_PAGE_UP}, {' ', '6', TERMINAL_PAGE_DOWN},
    };
    char key[3];
    if (read(STDIN_FILENO, key, 1) != 1)
        return TERMINAL_QUIT;
    struct pollfd more = {.fd = STDIN_FILENO, .events = POLLIN};
    bool sequence =
        key[0] == '\033' && poll(&more, 1, 0) == 1 && read(STDIN_FILENO, key + 1, 2) == 2;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (sequence ? key[2] == keys[i].third : key[0] == keys[i].letter)
            return keys[i].event;
    }
    return TERMINAL_REDRAW;
}

enum terminal_event terminal_wait(struct terminal *terminal, int other_fd, uint64_t timeout_ms)
{
    struct pollfd sources[] = {
        {.fd = terminal->signal_fd, .events = POLLIN},
        {.fd = terminal->keyboard ? STDIN_FILENO : -1, .events = POLLIN},
        {.fd = other_fd, .events = POLLIN},
    };
    if (poll(sources, COUNT_OF(sources), (int)MIN(timeout_ms, INT_MAX)) <= 0)
        return TERMINAL_NOTHING;
    if (sources[0].revents)
        return take_signal(terminal);
    return sources[1].revents ? take_key() : TERMINAL_NOTHING;
}

/* The whole screen of the terminal on standard output, and its keys, for `isrfs top`. */
#pragma once

#include <signal.h>
#include <termios.h>

#include "replication/base/base.h"

struct terminal {
    uint32_t width, height;
    bool keyboard; /* Standard input is a terminal too. */
    struct termios modes_before;
    sigset_t signals_before;
    int signal_fd;
};

enum terminal_event {
    TERMINAL_NOTHING, /* The time is up, or the other descriptor is readable. */
    TERMINAL_REDRAW,
    TERMINAL_QUIT,
    TERMINAL_UP,
    TERMINAL_DOWN,
    TERMINAL_PAGE_UP,
    TERMINAL_PAGE_DOWN,
};

/* Whether standard output is a terminal that can move its cursor. */
bool terminal_present(void);

bool terminal_wants_colour(void);
bool terminal_takes_unicode(void);

/* Takes over the screen, and the signals after which that must be restored or redrawn. Returns 0 or
 * a negative errno. */
int terminal_open(struct terminal *terminal);
void terminal_close(struct terminal *terminal);

/* Replaces what the screen shows. The lines must fit, and each ends in a newline. */
void terminal_show(struct slice lines);

/* `other_fd` may be -1. */
enum terminal_event terminal_wait(struct terminal *terminal, int other_fd, uint64_t timeout_ms);

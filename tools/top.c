/* isrfs top: a live view of replication. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "replication/base/text.h"
#include "replication/net/events.h"
#include "tools/lib/background_call.h"
#include "tools/lib/cli.h"
#include "tools/lib/duration.h"
#include "tools/lib/number.h"
#include "tools/lib/terminal.h"
#include "tools/lib/top_frame.h"
#include "tools/subcommands.h"

static const char help[] =
    "Usage: isrfs top MOUNTPOINT[/NAME] [--interval DURATION] [--count N]\n"
    "\n"
    "Draws each replica's LEO against HW, with commit rates and the latest changes of ISR and\n"
    "leader. NAME is a partition or a topic. On a terminal it runs until q or Ctrl-C; j, k, space\n"
    "and b scroll. In a pipe it prints one frame of plain text. NO_COLOR turns colour off.\n"
    "\n"
    "  --interval DURATION  the time between samples; 1s by default\n"
    "  --count N            print N frames, one below the other, and exit\n";

enum { INTERVAL_MS_MIN = 100, LATE_MS = 2000 };

static int print_frames(const struct target *target, uint64_t interval_ms, uint32_t count)
{
    struct top_window everything = {0, SIZE_MAX, SIZE_MAX};
    struct top_canvas canvas = {.colour = terminal_wants_colour(),
                                .unicode = terminal_takes_unicode()};
    struct timespec interval = {(time_t)(interval_ms / 1000),
                                (long)(interval_ms % 1000) * NS_PER_MS};

    /* The first sample is not shown: it is what the first rates are measured from. */
    struct top_sample sample;
    top_sample_take(&sample, target, everything, &(struct top_sample){0});
    for (uint32_t i = 0; i < count && !sample.problem.code && fflush(stdout) == 0; i++) {
        struct top_sample last = sample;
        nanosleep(&interval, NULL);
        top_sample_take(&sample, target, everything, &last);
        top_sample_free(&last);
        if (sample.problem.code)
            break;

        struct buffer text = {0};
        top_frame_draw(&text, &sample, canvas);
        printf("%s%.*s", i ? "\n" : "", (int)text.size, (const char *)text.data);
        buffer_free(&text);
    }
    int status = sample.problem.code ? cli_fail(&sample.problem) : EXIT_DONE;
    top_sample_free(&sample);
    return status;
}

struct screen {
    const struct target *target;
    struct terminal terminal;
    struct top_sample shown; /* The background call reads it too. */
    size_t shown_count;
    size_t first;

    struct background_call call;
    uint64_t asked_ms;
    uint64_t due_ms;
    struct top_window window; /* The background call owns it while it runs. */
    struct top_sample next; /* Likewise. */
};

static void take_sample(void *context)
{
    struct screen *screen = context;
    top_sample_take(&screen->next, screen->target, screen->window, &screen->shown);
}

static void ask(struct screen *screen, uint64_t interval_ms)
{
    uint32_t height = screen->terminal.height;
    screen->window =
        (struct top_window){screen->first, height, height - MIN(height, TOP_MARGIN_ROWS)};
    screen->asked_ms = events_now_ms();
    screen->due_ms = screen->asked_ms + interval_ms;
    background_call_start(&screen->call);
}

static void collect(struct screen *screen)
{
    if (!background_call_wait(&screen->call, 0) || !screen->next.time_ms)
        return;
    top_sample_free(&screen->shown);
    screen->shown = screen->next;
    screen->next = (struct top_sample){0};

    /* The window may have been moved back, to be full. */
    if (screen->first == screen->window.first)
        screen->first = screen->window.first = screen->shown.first;
}

static void draw(struct screen *screen)
{
    uint64_t waited_ms = screen->call.running ? events_now_ms() - screen->asked_ms : 0;
    struct top_canvas canvas = {
        .width = screen->terminal.width,
        .height = screen->terminal.height,
        .colour = terminal_wants_colour(),
        .unicode = terminal_takes_unicode(),
        .silent_ms = waited_ms >= LATE_MS ? waited_ms : 0,
    };
    if (!screen->shown.time_ms && !canvas.silent_ms)
        return;
    struct buffer text = {0};
    screen->shown_count = top_frame_draw(&text, &screen->shown, canvas);
    terminal_show(buffer_slice(&text));
    buffer_free(&text);
}

static void scroll(struct screen *screen, enum terminal_event event)
{
    size_t page = MAX(screen->shown_count, 1);
    size_t step = event == TERMINAL_PAGE_UP || event == TERMINAL_PAGE_DOWN ? page : 1;
    size_t last = screen->shown.total - MIN(screen->shown.total, page);
    if (event == TERMINAL_UP || event == TERMINAL_PAGE_UP)
        screen->first -= MIN(step, screen->first);
    else if (event == TERMINAL_DOWN || event == TERMINAL_PAGE_DOWN)
        screen->first = MAX(screen->first, MIN(screen->first + step, last));
}

static void run_screen(struct screen *screen, uint64_t interval_ms)
{
    for (enum terminal_event event = TERMINAL_NOTHING; event != TERMINAL_QUIT;) {
        scroll(screen, event);
        collect(screen);
        bool moved =
            screen->first != screen->window.first || screen->terminal.height > screen->window.rows;
        if (!screen->call.running && (moved || events_now_ms() >= screen->due_ms)) {
            ask(screen, interval_ms);
            collect(screen);
        }
        draw(screen);

        uint64_t left_ms = screen->due_ms - MIN(events_now_ms(), screen->due_ms);
        if (screen->call.running)
            event = terminal_wait(&screen->terminal, screen->call.done_fd, 1000);
        else
            event = terminal_wait(&screen->terminal, -1, left_ms);
    }
}

static int show_screen(const struct target *target, uint64_t interval_ms)
{
    struct problem problem;
    json_t *partitions;
    if (target_partitions(target, &partitions, &problem) < 0)
        return cli_fail(&problem);
    json_decref(partitions);

    struct screen screen = {.target = target, .call = {.run = take_sample, .context = &screen}};
    int rc = terminal_open(&screen.terminal);
    if (rc < 0) {
        problem_set(&problem, rc, "cannot take over the terminal: %s", strerror(-rc));
        return cli_fail(&problem);
    }
    run_screen(&screen, interval_ms);
    terminal_close(&screen.terminal);

    int status = background_call_leave(&screen.call, EXIT_DONE);
    top_sample_free(&screen.shown);
    top_sample_free(&screen.next);
    return status;
}

static int top(const char *path, uint64_t interval_ms, uint32_t count)
{
    struct problem problem;
    struct target target;
    if (target_find(path, &target, &problem) < 0)
        return cli_fail(&problem);
    if (count || !terminal_present())
        return print_frames(&target, interval_ms, MAX(count, 1));
    return show_screen(&target, interval_ms);
}

int top_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"interval", required_argument, NULL, 'i'},
        {"count", required_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    uint64_t interval_ms = 1000;
    uint32_t count = 0;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 'i':
            if (!duration_parse(optarg, &interval_ms) || interval_ms < INTERVAL_MS_MIN)
                return cli_usage_error(argv[0],
                                       "--interval takes a time from 100ms to a year, not '%s'%s",
                                       text_escape(optarg).text, duration_advice(optarg));
            break;
        case 'c':
            if (!number_parse(optarg, 1, INT32_MAX, &count))
                return cli_usage_error(argv[0], "--count takes a number from 1 up, not '%s'",
                                       text_escape(optarg).text);
            break;
        default:
            return cli_other_option(option, argv, help);
        }
    }
    if (argc - optind != 1)
        return cli_usage_error(argv[0], "top takes one MOUNTPOINT or MOUNTPOINT/NAME");
    return top(argv[optind], interval_ms, count);
}

#include "tools/lib/top_frame.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "replication/base/text.h"

enum {
    CAUSE_ROWS_MAX = 4,
    CHANGE_ROWS_MAX = 4,
    PIPE_WIDTH = 100,

    /* Of a replica's row: what stands left of its bar, and right of it but for the LEO's digits. */
    LABEL_COLUMNS = 17,
    FIGURE_COLUMNS = 29,
    BAR_CELLS_MIN = 6,
    BAR_CELLS_MAX = 80,

    /* A bar spans at least this much, so that the lag of a healthy follower looks small. */
    SPAN_SECONDS_MIN = 10,
    SPAN_RECORDS_MIN = 20,
};

/* Parameters of the terminal's "select graphic rendition". */
#define PLAIN NULL
#define BOLD "1"
#define DIM "2"
#define RED "31"
#define GREEN "32"
#define YELLOW "33"

enum cell { CELL_COMMITTED, CELL_ABOVE_HW, CELL_LACKING, CELL_HW };

struct pen {
    struct buffer *text;
    struct top_canvas canvas;
    uint32_t row, column;
};

/* Whatever does not fit on the canvas is left out. */
PRINTF_LIKE(3, 4) static void put(struct pen *pen, const char *style, const char *format, ...)
{
    char words[1024];
    va_list list;
    va_start(list, format);
    vsnprintf(words, sizeof words, format, list);
    va_end(list);
    if (pen->canvas.height && pen->row >= pen->canvas.height)
        return;

    /* The last column stays empty, as terminals differ in what writing there does. */
    size_t size = 0;
    for (; words[size]; size++) {
        bool begins_character = (words[size] & 0xc0) != 0x80;
        if (begins_character && pen->canvas.width && pen->column + 1 >= pen->canvas.width)
            break;
        pen->column += begins_character;
    }
    if (style && pen->canvas.colour && size)
        buffer_format(pen->text, "\033[%sm%.*s\033[m", style, (int)size, words);
    else
        buffer_append(pen->text, words, size);
}

static void end_line(struct pen *pen)
{
    if (!pen->canvas.height || pen->row < pen->canvas.height)
        buffer_format(pen->text, "\n");
    pen->row++;
    pen->column = 0;
}

static void put_cells(struct pen *pen, const char *style, enum cell cell, uint32_t count)
{
    static const char *const ascii[] = {"#", "+", ".", "|"};
    static const char *const unicode[] = {"■", "□", "·", "│"};
    struct buffer cells = {0};
    for (uint32_t i = 0; i < count; i++)
        buffer_format(&cells, "%s", (pen->canvas.unicode ? unicode : ascii)[cell]);
    if (count)
        put(pen, style, "%s", (const char *)cells.data);
    buffer_free(&cells);
}

static json_int_t integer_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* "12:00:00", in UTC like every time that isrfs prints. */
static void put_time(struct pen *pen, int64_t time_ms)
{
    put(pen, DIM, "%.8s", text_time(time_ms).text + strlen("2026-03-01T"));
}

/* The cluster */

static void draw_title(struct pen *pen, const struct top_sample *sample)
{
    put(pen, BOLD, "isrfs  ");
    put_time(pen, sample->time_ms);
    put(pen, DIM, " UTC  ");
    if (pen->canvas.silent_ms) {
        put(pen, RED, "this node has not answered for %" PRIu64 " s", pen->canvas.silent_ms / 1000);
    } else if (sample->overview) {
        bool healthy = json_array_size(json_object_get(sample->overview, "causes")) == 0;
        put(pen, healthy ? GREEN : RED, healthy ? "healthy" : "NOT HEALTHY");
        put(pen, PLAIN, "  seen from node %lld  controller ", integer_of(sample->overview, "node"));
        if (integer_of(sample->overview, "controller"))
            put(pen, PLAIN, "%lld", integer_of(sample->overview, "controller"));
        else
            put(pen, RED, "none");
    }
    end_line(pen);
}

static void draw_nodes(struct pen *pen, const json_t *nodes)
{
    size_t i;
    json_t *node;
    json_array_foreach(nodes, i, node) {
        put(pen, PLAIN, "%s%lld ", i ? "   " : "nodes  ", integer_of(node, "id"));
        if (json_is_true(json_object_get(node, "up"))) {
            put(pen, GREEN, "up");
            put(pen, DIM, " (disk %lld%%)", integer_of(node, "disk_percent"));
        } else {
            put(pen, RED, "down");
        }
    }
    end_line(pen);
}

static void draw_causes(struct pen *pen, const json_t *causes)
{
    size_t count = json_array_size(causes);
    size_t shown = pen->canvas.height && count > CAUSE_ROWS_MAX ? CAUSE_ROWS_MAX - 1 : count;
    for (size_t i = 0; i < shown; i++) {
        const json_t *cause = json_object_get(json_array_get(causes, i), "cause");
        put(pen, RED, "! %s", json_is_string(cause) ? json_string_value(cause) : "");
        end_line(pen);
    }
    if (shown < count) {
        put(pen, RED, "! and %zu more: see 'isrfs health'", count - shown);
        end_line(pen);
    }
}

static void put_leader(struct pen *pen, int leader)
{
    if (leader)
        put(pen, PLAIN, "%d", leader);
    else
        put(pen, RED, "none");
}

static void draw_change(struct pen *pen, json_t *change)
{
    json_int_t time_ms;
    const char *name, *old_isr, *new_isr;
    int old_leader, new_leader;
    if (json_unpack(change, "{sI ss si si ss ss}", "time", &time_ms, "name", &name, "old_leader",
                    &old_leader, "new_leader", &new_leader, "old_isr", &old_isr, "new_isr",
                    &new_isr) == 0) {
        put_time(pen, time_ms);
        put(pen, PLAIN, "  %s", name);
        if (strcmp(old_isr, new_isr) != 0) {
            put(pen, PLAIN, "  ISR %s -> ", old_isr[0] ? old_isr : "none");
            put(pen, strlen(new_isr) < strlen(old_isr) ? RED : GREEN, "%s",
                new_isr[0] ? new_isr : "none");
        }
        if (old_leader != new_leader) {
            put(pen, PLAIN, "  leader ");
            put_leader(pen, old_leader);
            put(pen, PLAIN, " -> ");
            put_leader(pen, new_leader);
        }
    }
    end_line(pen);
}

/* Bars */

/* Bars show only the end of the log: from offset 0, no lag would be wide enough to see. */
struct scale {
    uint64_t low, hw, high;
    uint32_t cells, hw_cells;
};

/* The cells that the offsets from `low` to `offset` fill, out of `cells` for those up to `high`.
 * Having some is never drawn as having none, nor lacking some as lacking none. */
static uint32_t share(uint64_t offset, uint64_t low, uint64_t high, uint32_t cells)
{
    if (offset >= high)
        return cells;
    if (offset <= low || cells < 2)
        return 0;
    uint32_t filled = (uint32_t)((double)(offset - low) / (double)(high - low) * cells + 0.5);
    return MAX(MIN(filled, cells - 1), 1);
}

static struct scale scale_of(const struct top_partition *partition, uint32_t cells)
{
    struct scale scale = {.hw = partition->hw, .high = partition->hw, .cells = cells};
    uint64_t lowest = partition->hw;
    for (uint32_t i = 0; i < partition->replica_count; i++) {
        if (partition->replicas[i].known) {
            lowest = MIN(lowest, partition->replicas[i].leo);
            scale.high = MAX(scale.high, partition->replicas[i].leo);
        }
    }
    uint64_t recent = (uint64_t)(MAX(partition->rate, 0) * SPAN_SECONDS_MIN);
    uint64_t span = MAX((scale.high - lowest) / 4 * 5 + 4, MAX(recent, SPAN_RECORDS_MIN));
    scale.low = scale.high - MIN(span, scale.high);
    scale.hw_cells = share(scale.hw, scale.low, scale.high, cells);
    return scale;
}

static void put_bar(struct pen *pen, const struct scale *scale, const struct top_replica *replica)
{
    if (scale->high == 0) {
        put_cells(pen, BOLD, CELL_HW, 1);
        put(pen, PLAIN, "%*s", (int)scale->cells, "");
        return;
    }
    uint32_t upper_cells = scale->cells - scale->hw_cells;
    uint32_t committed = 0;
    uint32_t above = 0;
    if (replica->known && replica->leo) {
        committed = share(replica->leo, scale->low, scale->hw, scale->hw_cells);
        above = share(replica->leo, scale->hw, scale->high, upper_cells);
    }
    put_cells(pen, replica->in_sync ? GREEN : RED, CELL_COMMITTED, committed);
    put_cells(pen, DIM, CELL_LACKING, scale->hw_cells - committed);
    put_cells(pen, BOLD, CELL_HW, 1);
    put_cells(pen, YELLOW, CELL_ABOVE_HW, above);
    put_cells(pen, DIM, CELL_LACKING, upper_cells - above);
}

/* Partitions */

static void put_lag(struct pen *pen, const struct top_replica *replica, uint64_t records)
{
    const char *style = !replica->in_sync ? RED : replica->lag_ms >= 1000 ? YELLOW : DIM;
    uint64_t ms = replica->lag_ms;
    put(pen, style, "  lag %" PRIu64 ", ", records);
    if (ms < 1000)
        put(pen, style, "%" PRIu64 " ms", ms);
    else if (ms < 100 * 1000)
        put(pen, style, "%.1f s", (double)ms / 1000);
    else
        put(pen, style, "%" PRIu64 " min", ms / 60000);
}

static void draw_replica(struct pen *pen, const struct top_partition *partition,
                         const struct top_replica *replica, const struct scale *scale, int digits)
{
    bool leads = replica->node == partition->leader;
    const char *role = leads ? "leader" : replica->in_sync ? "follower" : "out of sync";
    put(pen, PLAIN, " %2u ", replica->node);
    put(pen, replica->in_sync ? PLAIN : RED, "%-13s", role);
    put_bar(pen, scale, replica);
    if (replica->known)
        put(pen, PLAIN, "  LEO %*" PRIu64, digits, replica->leo);
    else
        put(pen, DIM, "  not heard from");
    if (replica->known && replica->leo < scale->high)
        put_lag(pen, replica, scale->high - replica->leo);
    end_line(pen);
}

static bool is_up(const json_t *overview, node_id id)
{
    size_t i;
    json_t *node;
    json_array_foreach(json_object_get(overview, "nodes"), i, node) {
        if (integer_of(node, "id") == id)
            return json_is_true(json_object_get(node, "up"));
    }
    return false;
}

/* Without a leader that answers, the figures are as last heard. */
static void draw_heading(struct pen *pen, const struct top_partition *partition, bool leader_up)
{
    uint32_t in_sync = 0;
    for (uint32_t i = 0; i < partition->replica_count; i++)
        in_sync += partition->replicas[i].in_sync;

    put(pen, BOLD, "%-*s", LABEL_COLUMNS - 2, partition->name);
    put(pen, PLAIN, "  HW %" PRIu64, partition->hw);
    if (partition->rate >= 0)
        put(pen, partition->rate > 0 ? PLAIN : DIM, "  %.*f records/s",
            partition->rate > 0 && partition->rate < 10, partition->rate);
    put(pen, DIM, "  epoch %" PRId64, partition->leader_epoch);
    if (!partition->leader)
        put(pen, RED, "  NO LEADER");
    else if (!leader_up)
        put(pen, RED, "  LEADER SILENT");
    else if (in_sync < partition->min_isr)
        put(pen, RED, "  BELOW MIN ISR");
    end_line(pen);
}

/* Bars are all as long, and keep their length until some LEO gains a digit. */
static size_t draw_partitions(struct pen *pen, const struct top_sample *sample, uint32_t end_row)
{
    int digits = 1;
    for (size_t i = 0; i < sample->count; i++) {
        uint64_t high = scale_of(&sample->partitions[i], BAR_CELLS_MIN).high;
        digits = MAX(digits, snprintf(NULL, 0, "%" PRIu64, high));
    }
    int room = (int)(pen->canvas.width ? pen->canvas.width : PIPE_WIDTH) - LABEL_COLUMNS -
               FIGURE_COLUMNS - digits;
    uint32_t cells = (uint32_t)MAX(MIN(room, BAR_CELLS_MAX), BAR_CELLS_MIN);

    size_t count = 0;
    for (; count < sample->count; count++) {
        const struct top_partition *partition = &sample->partitions[count];
        if (count && pen->row + 1 + partition->replica_count > end_row)
            break;
        struct scale scale = scale_of(partition, cells);
        draw_heading(pen, partition, is_up(sample->overview, partition->leader));
        for (uint32_t i = 0; i < partition->replica_count; i++)
            draw_replica(pen, partition, &partition->replicas[i], &scale, digits);
    }
    return count;
}

static void draw_legend(struct pen *pen, const struct top_sample *sample, size_t count)
{
    put_cells(pen, GREEN, CELL_COMMITTED, 1);
    put(pen, DIM, " committed  ");
    put_cells(pen, BOLD, CELL_HW, 1);
    put(pen, DIM, " HW  ");
    put_cells(pen, YELLOW, CELL_ABOVE_HW, 1);
    put(pen, DIM, " above HW  ");
    put_cells(pen, DIM, CELL_LACKING, 1);
    put(pen, DIM, " lacking");
    if (pen->canvas.height && count < sample->total)
        put(pen, PLAIN, "   %zu-%zu of %zu, j/k scroll", sample->first + 1, sample->first + count,
            sample->total);
    if (pen->canvas.height)
        put(pen, PLAIN, "   q quits");
    end_line(pen);
}

size_t top_frame_draw(struct buffer *text, const struct top_sample *sample,
                      struct top_canvas canvas)
{
    struct pen pen = {.text = text, .canvas = canvas};
    draw_title(&pen, sample);
    if (!sample->overview) {
        put(&pen, RED, "%s", sample->problem.cause);
        end_line(&pen);
        put(&pen, PLAIN, "%s", sample->problem.remedy);
        end_line(&pen);
        return 0;
    }
    draw_nodes(&pen, json_object_get(sample->overview, "nodes"));
    draw_causes(&pen, json_object_get(sample->overview, "causes"));
    end_line(&pen);

    /* Below the partitions: an empty line and the latest changes, then another and the legend. */
    json_t *changes = json_object_get(sample->overview, "changes");
    size_t change_count = json_array_size(changes);
    size_t shown = canvas.height ? MIN(change_count, CHANGE_ROWS_MAX) : change_count;
    uint32_t below = (uint32_t)(shown ? shown + 1 : 0) + 2;
    size_t count = draw_partitions(
        &pen, sample, canvas.height ? canvas.height - MIN(below, canvas.height) : UINT32_MAX);
    if (sample->total == 0) {
        put(&pen, PLAIN, "no partitions yet: mkdir makes one");
        end_line(&pen);
    }

    if (shown)
        end_line(&pen);
    for (size_t i = change_count - shown; i < change_count; i++)
        draw_change(&pen, json_array_get(changes, i));
    do
        end_line(&pen);
    while (pen.row + 1 < canvas.height);
    draw_legend(&pen, sample, count);
    return count;
}

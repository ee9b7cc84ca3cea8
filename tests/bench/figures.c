#include "tests/bench/figures.h"

#include <err.h>
#include <jansson.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "tests/bench/lines.h"

enum { SAMPLES_MAX = 1 << 25 }; /* Only the pages that are used take memory. */

static float latencies[SAMPLES_MAX];
static atomic_size_t latency_count;
static json_t *figures;

double seconds_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

void figures_add(const char *name, double value)
{
    if (!figures)
        figures = json_object();
    json_object_set_new(figures, name, json_real(value));
}

void figures_add_rate(double lines, double seconds)
{
    figures_add("seconds", seconds);
    figures_add("lines_s", lines / seconds);
    figures_add("mb_s", lines * LINE_BYTES / seconds / 1e6);
}

void figures_sample_since(double start)
{
    size_t index = latency_count++;
    if (index >= SAMPLES_MAX)
        errx(1, "too many samples: use a shorter run");
    latencies[index] = (float)(seconds_now() - start);
}

static int compare_latencies(const void *left, const void *right)
{
    float a = *(const float *)left;
    float b = *(const float *)right;
    return (a > b) - (a < b);
}

double figures_add_latencies(void)
{
    size_t count = atomic_exchange(&latency_count, 0);
    assert(count > 0);
    qsort(latencies, count, sizeof *latencies, compare_latencies);
    figures_add("samples", (double)count);
    figures_add("p50_us", latencies[count / 2] * 1e6);
    figures_add("p99_us", latencies[count * 99 / 100] * 1e6);
    figures_add("max_ms", latencies[count - 1] * 1e3);
    return latencies[count / 2] * 1e6;
}

void figures_print(void)
{
    if (figures)
        json_dumpf(figures, stdout, JSON_COMPACT | JSON_REAL_PRECISION(9));
    putchar('\n');
}

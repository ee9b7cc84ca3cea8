/* The clock, the times of single operations, and the figures that a program prints at its end. */
#pragma once

double seconds_now(void);

/* Keeps the time of one operation, which has just ended. Any thread may call it. */
void figures_sample_since(double start);

/* Adds the count, median, p99 and maximum of the samples, and forgets them. Returns the median, in
 * microseconds. */
double figures_add_latencies(void);

/* Adds the rate of so many lines, or of operations on a line each. */
void figures_add_rate(double lines, double seconds);
void figures_add(const char *name, double value);

/* Prints them as a line of JSON. */
void figures_print(void);

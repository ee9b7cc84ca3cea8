/* A length of time on a command line. */
#pragma once

#include "replication/base/base.h"

#define DURATION_EXPECTED "a time of up to a year, such as 500ms, 30s or 5min"

/* Takes the units of settings. A bare number is in seconds, as for sleep and timeout. */
bool duration_parse(const char *text, uint64_t *ms);

/* What to add to the complaint about a text that duration_parse() has refused; often nothing. */
const char *duration_advice(const char *text);

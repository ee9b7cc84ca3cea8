#include "replication/base/problem.h"

#include <stdarg.h>
#include <stdio.h>

int problem_set(struct problem *problem, int code, const char *format, ...)
{
    va_list list;
    va_start(list, format);
    vsnprintf(problem->cause, sizeof problem->cause, format, list);
    va_end(list);
    problem->remedy[0] = '\0';
    problem->code = code;
    return code;
}

int problem_remedy(struct problem *problem, const char *format, ...)
{
    va_list list;
    va_start(list, format);
    vsnprintf(problem->remedy, sizeof problem->remedy, format, list);
    va_end(list);
    return problem->code;
}

#include "tools/lib/topic.h"

#include <string.h>

#include "tools/lib/number.h"

struct topic_place topic_place(const char *name)
{
    const char *dash = strrchr(name, '-');
    uint32_t number;
    if (dash && dash > name && number_parse(dash + 1, 0, UINT32_MAX, &number))
        return (struct topic_place){(size_t)(dash - name), number};
    return (struct topic_place){strlen(name), 0};
}

bool topic_holds(const char *topic, const char *name)
{
    size_t size = topic_place(name).topic_size;
    return strlen(topic) == size && strncmp(topic, name, size) == 0;
}

int topic_compare(const char *a, const char *b)
{
    struct topic_place first = topic_place(a);
    struct topic_place second = topic_place(b);
    int order = strncmp(a, b, MIN(first.topic_size, second.topic_size));
    if (order != 0)
        return order;
    if (first.topic_size != second.topic_size)
        return first.topic_size < second.topic_size ? -1 : 1;
    if (first.number != second.number)
        return first.number < second.number ? -1 : 1;
    return strcmp(a, b);
}

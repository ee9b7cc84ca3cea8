#include "replication/net/throttle.h"

bool throttle_admit(struct throttle *throttle, int kind, uint64_t now_ms)
{
    size_t vacant = THROTTLE_KINDS_MAX;
    for (size_t i = 0; i < THROTTLE_KINDS_MAX; i++) {
        if (throttle->recent[i].quiet_until_ms <= now_ms)
            vacant = i;
        else if (throttle->recent[i].kind == kind)
            return false;
    }
    if (vacant == THROTTLE_KINDS_MAX)
        return false;
    throttle->recent[vacant].kind = kind;
    throttle->recent[vacant].quiet_until_ms = now_ms + THROTTLE_QUIET_MS;
    return true;
}

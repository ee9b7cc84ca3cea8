#include "replication/log/ring_pins.h"

#include "replication/base/memory.h"

void ring_pins_init(struct ring_pins *pins, uint32_t page_count)
{
    *pins = (struct ring_pins){.oldest = UNPINNED,
                               .counts = memory_zeroed(page_count * sizeof *pins->counts),
                               .page_count = page_count};
}

void ring_pins_free(struct ring_pins *pins)
{
    free(pins->counts);
}

void ring_pins_move(struct ring_pins *pins, uint64_t from, uint64_t to)
{
    if (from != UNPINNED) {
        assert(pins->counts[from % pins->page_count] > 0);
        pins->counts[from % pins->page_count]--;
        pins->total--;
    }
    if (to != UNPINNED) {
        pins->counts[to % pins->page_count]++;
        pins->total++;
    }

    pins->oldest = pins->total ? MIN(pins->oldest, to) : UNPINNED;
    while (pins->total && pins->counts[pins->oldest % pins->page_count] == 0)
        pins->oldest++;
}

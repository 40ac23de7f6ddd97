#include "tape.h"

#include <stdlib.h>

ad_block_history *ad_history_create(void)
{
    ad_block_history *history = calloc(1, sizeof *history);
    if (history)
        history->holders = 1;
    return history;
}

void ad_history_let_go(ad_block_history *history)
{
    if (--history->holders > 0)
        return;
    free(history);
}

bool ad_history_hold(ad_block_history *history, ad_tape *tape)
{
    for (int i = 0; i < tape->history_count; i++)
        if (tape->histories[i] == history)
            return true;
    ad_block_history **grown =
        reallocarray(tape->histories, (size_t)tape->history_count + 1, sizeof(ad_block_history *));
    if (!grown) {
        ad_fail(tape, "out of memory for a view of a block");
        return false;
    }
    tape->histories = grown;
    tape->histories[tape->history_count++] = history;
    history->holders++;
    history->viewed = true;
    return true;
}

void ad_history_note_write(ad_block block)
{
    ad_block_history *history = block.history;
    if (!history || !history->viewed)
        return;
    uint32_t place = history->writes++ % AD_REMEMBERED_WRITES;
    const uintptr_t start = (uintptr_t)block.memory;
    atomic_store_explicit(&history->written[place].start, start, memory_order_relaxed);
    atomic_store_explicit(&history->written[place].end,
                          start + (size_t)block.count * ad_dtype_size(block.dtype),
                          memory_order_relaxed);
}

bool ad_history_changed(ad_block_history *history, uint32_t writes, const void *memory,
                        size_t bytes)
{
    if (history->writes == writes)
        return false;
    const uintptr_t start = (uintptr_t)memory, end = start + bytes;
    bool changed = false;
    for (uint32_t i = 1; i <= history->writes - writes && i <= AD_REMEMBERED_WRITES; i++) {
        uint32_t place = (history->writes - i) % AD_REMEMBERED_WRITES;
        changed |= history->written[place].start < end && start < history->written[place].end;
    }
    return changed;
}

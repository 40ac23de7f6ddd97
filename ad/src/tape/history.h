/* What has happened to a block, for the tensors that share its memory.
 *
 * A gradient needs the values that the forward pass saw. So a block remembers its latest writes,
 * and a tensor remembers how many there had been. The history outlives a destroyed block for as
 * long as a tape holds it. */
#ifndef AD_HISTORY_H
#define AD_HISTORY_H

#include <dualtape/ad.h>
#include <stdatomic.h>

/* Older writes are forgotten. A step of an optimiser still shows, since its last writes do. */
enum { AD_REMEMBERED_WRITES = 128 };

struct ad_block_history {
    atomic_int holders; /* the block, and each tape that has viewed it */
    atomic_bool viewed, destroyed;
    _Atomic uint32_t writes;
    struct {
        _Atomic uintptr_t start, end;
    } written[AD_REMEMBERED_WRITES];
};

/* With one holder; NULL if memory runs out. */
ad_block_history *ad_history_create(void);
void ad_history_let_go(ad_block_history *history);
/* Makes the tape a holder, unless it is one. False after an error on the tape. */
bool ad_history_hold(ad_block_history *history, ad_tape *tape);

void ad_history_note_write(ad_block block);
/* Whether any of these bytes have been written since the history counted `writes`. */
bool ad_history_changed(ad_block_history *history, uint32_t writes, const void *memory,
                        size_t bytes);

#endif

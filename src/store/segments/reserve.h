/* Room for one compressed segment, held in a file of its own. A compression needs room before it
 * frees any, so without this a disk that is full of plain segments would stay so.
 *
 * Thread: the compressor's. It blocks.
 */
#pragma once

#include "store/format/names.h"

#define LGN_RESERVE_NAME LGN_OWN_DIRECTORY "/reserve"

/* Brings it up to what a segment of that length needs, or as near as the disk allows. */
void lgn_reserve_fill(struct lgn_disk *disk, int32_t segment_length);

/* Frees a little over `length` bytes, and no more, since a recorder that waits for room may take
 * them first. False if it has none left. */
bool lgn_reserve_draw(struct lgn_disk *disk, int64_t length);

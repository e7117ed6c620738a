/* Walks the files under a directory in the order of their keys, a page at a time.
 *
 * A directory must be read whole to be sorted, so the names of a large one are kept from one page
 * to the next. A key that is put among them meanwhile is seen only by a later listing.
 * Thread: one of a watchdog's at a time.
 */
#pragma once

#include "store/objects/objects.h"

struct lgn_file_listing;

struct lgn_file_page {
    int top; /* The directory's descriptor. */
    const char *prefix, *after;
    int limit;
    lgn_object_visitor *visit;
    void *context;
    int error; /* Set to errno if it was the file system that failed, and not `visit`. */
};

/* Returns how many it visited. `*listing` is NULL, or what the page before left there. */
int lgn_file_listing_page(struct lgn_file_listing **listing, struct lgn_file_page *page);

/* Whether `page` is the one that follows the listing's last. */
bool lgn_file_listing_leads_to(const struct lgn_file_listing *listing,
                               const struct lgn_file_page *page);

/* NULL is fine. */
void lgn_file_listing_free(struct lgn_file_listing *listing);

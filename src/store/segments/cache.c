#include "store/segments/cache.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"

/* The first page is short, since it is often read only for a segment's head and table. */
enum { FIRST_PAGE_LENGTH = 128 * 1024, PAGE_LENGTH = 1024 * 1024, PAGES = 96, FETCHERS = 6 };

#define STALE_NS (10 * LGN_SECOND)

enum page_state { EMPTY, QUEUED, LOADING, READY };

struct page_name {
    struct lgn_extent extent;
    int64_t base, number;
};

struct page {
    enum page_state state;
    struct page_name name;
    bool is_unread; /* It was read ahead, and its reader has yet to come. */
    int64_t used_ns, length;
    uint8_t *bytes;
};

struct lgn_object_cache {
    struct lgn_objects *objects;
    pthread_mutex_t lock;
    pthread_cond_t has_queued, has_loaded;
    pthread_t fetchers[FETCHERS];
    int fetcher_count, idle_fetchers;
    bool is_closing;
    struct page pages[PAGES];
};

static int64_t page_at(int64_t offset)
{
    return offset < FIRST_PAGE_LENGTH ? 0 : 1 + (offset - FIRST_PAGE_LENGTH) / PAGE_LENGTH;
}

static int64_t offset_of(int64_t number)
{
    return number == 0 ? 0 : FIRST_PAGE_LENGTH + (number - 1) * PAGE_LENGTH;
}

static bool is_of(const struct page *page, const struct lgn_extent *extent, int64_t base)
{
    return page->state != EMPTY && page->name.base == base &&
           page->name.extent.series == extent->series && page->name.extent.key_id == extent->key_id;
}

static struct page *find(struct lgn_object_cache *cache, const struct page_name *name)
{
    for (struct page *page = cache->pages; page < cache->pages + PAGES; page++)
        if (page->name.number == name->number && is_of(page, &name->extent, name->base))
            return page;
    return NULL;
}

/* One reader's reading ahead never takes the place of another's. */
static struct page *take_free(struct lgn_object_cache *cache, const struct page_name *name,
                              bool is_ahead)
{
    const int64_t now_ns = lgn_monotonic_ns();
    struct page *best = NULL;
    int64_t best_rank = INT64_MAX;
    for (struct page *page = cache->pages; page < cache->pages + PAGES; page++) {
        const bool is_awaited = page->is_unread && now_ns - page->used_ns < STALE_NS;
        if (page->state == LOADING || (page->state != EMPTY && is_awaited && is_ahead))
            continue;
        const int64_t rank = page->state == EMPTY ? INT64_MIN + !page->bytes
                                                  : page->used_ns + (is_awaited ? STALE_NS : 0);
        if (rank < best_rank) {
            best = page;
            best_rank = rank;
        }
    }
    if (best)
        *best = (struct page){QUEUED, *name, is_ahead, now_ns, 0, best->bytes};
    return best;
}

/* It lets go of the lock meanwhile. */
static int64_t load(struct lgn_object_cache *cache, struct page *page)
{
    const int64_t offset = offset_of(page->name.number);
    page->state = LOADING;
    pthread_mutex_unlock(&cache->lock);
    uint8_t *bytes = page->bytes ? page->bytes : malloc(PAGE_LENGTH);
    const int64_t count =
        bytes ? cache->objects->get(cache->objects,
                                    lgn_extent_key(&page->name.extent, page->name.base).text, bytes,
                                    offset_of(page->name.number + 1) - offset, offset)
              : lgn_fail_no_memory();
    pthread_mutex_lock(&cache->lock);
    page->bytes = bytes;
    page->length = count;
    page->state = count < 0 ? EMPTY : READY;
    pthread_cond_broadcast(&cache->has_loaded);
    return count;
}

/* ---- Reading ---- */

/* Gives a page that is ready, or NULL if every one is being loaded. */
static int64_t obtain(struct lgn_object_cache *cache, const struct page_name *name, bool may_wait,
                      struct page **page)
{
    while ((*page = find(cache, name)) && (*page)->state == LOADING && may_wait)
        pthread_cond_wait(&cache->has_loaded, &cache->lock);
    if (*page && (*page)->state == READY)
        return 0;
    if (!may_wait)
        return -EAGAIN;
    if (!*page)
        *page = take_free(cache, name, false);
    return *page ? load(cache, *page) : 0;
}

/* Within one page. */
static int64_t read_page(struct lgn_object_cache *cache, const struct page_name *name, void *bytes,
                         int64_t length, int64_t offset, bool may_wait)
{
    struct page *page = NULL;
    pthread_mutex_lock(&cache->lock);
    int64_t count = obtain(cache, name, may_wait, &page);
    if (count >= 0 && page) {
        const int64_t from = offset - offset_of(name->number);
        count = lgn_max(lgn_min(length, page->length - from), 0);
        memcpy(bytes, page->bytes + from, (size_t)count);
        page->is_unread = false;
        page->used_ns = lgn_monotonic_ns();
    }
    pthread_mutex_unlock(&cache->lock);
    if (count < 0 || page)
        return count;
    return cache->objects->get(cache->objects, lgn_extent_key(&name->extent, name->base).text,
                               bytes, length, offset);
}

int64_t lgn_object_cache_read(struct lgn_object_cache *cache, const struct lgn_extent *extent,
                              int64_t base, void *bytes, int64_t length, int64_t offset,
                              bool may_wait)
{
    for (int64_t done = 0; done < length;) {
        const struct page_name name = {*extent, base, page_at(offset + done)};
        const int64_t wanted = lgn_min(length - done, offset_of(name.number + 1) - offset - done);
        const int64_t count =
            read_page(cache, &name, (char *)bytes + done, wanted, offset + done, may_wait);
        if (count < wanted)
            return count < 0 ? count : done + count;
        done += count;
    }
    return length;
}

/* ---- Reading ahead ---- */

static struct page *oldest_queued(struct lgn_object_cache *cache)
{
    struct page *oldest = NULL;
    for (struct page *page = cache->pages; page < cache->pages + PAGES; page++)
        if (page->state == QUEUED && (!oldest || page->used_ns < oldest->used_ns))
            oldest = page;
    return oldest;
}

/* A failure is left for the reader to meet. */
static void *fetch(void *argument)
{
    struct lgn_object_cache *cache = argument;
    pthread_mutex_lock(&cache->lock);
    while (!cache->is_closing) {
        struct page *page = oldest_queued(cache);
        if (page) {
            (void)load(cache, page);
            continue;
        }
        cache->idle_fetchers++;
        pthread_cond_wait(&cache->has_queued, &cache->lock);
        cache->idle_fetchers--;
    }
    pthread_mutex_unlock(&cache->lock);
    return NULL;
}

void lgn_object_cache_read_ahead(struct lgn_object_cache *cache, const struct lgn_extent *extent,
                                 int64_t base, int64_t object_length, int64_t offset, int pages)
{
    struct page_name name = {*extent, base, page_at(offset)};
    pthread_mutex_lock(&cache->lock);
    for (; pages > 0; pages--) {
        if (offset_of(++name.number) >= object_length) {
            name.base += extent->segment_length;
            name.number = 0;
        }
        if (name.base >= extent->to)
            break;
        if (find(cache, &name))
            continue;
        if (!take_free(cache, &name, true))
            break;
        pthread_cond_signal(&cache->has_queued);
        if (cache->idle_fetchers == 0 && cache->fetcher_count < FETCHERS)
            cache->fetcher_count += lgn_thread_start(&cache->fetchers[cache->fetcher_count],
                                                     "lgn-read-ahead", fetch, cache) == 0;
    }
    pthread_mutex_unlock(&cache->lock);
}

/* ---- The whole ---- */

void lgn_object_cache_forget(struct lgn_object_cache *cache, const struct lgn_extent *extent,
                             int64_t base)
{
    pthread_mutex_lock(&cache->lock);
    for (struct page *page = cache->pages; page < cache->pages + PAGES; page++)
        if (page->state == READY && is_of(page, extent, base))
            page->state = EMPTY;
    pthread_mutex_unlock(&cache->lock);
}

void lgn_object_cache_trim(struct lgn_object_cache *cache)
{
    const int64_t now_ns = lgn_monotonic_ns();
    pthread_mutex_lock(&cache->lock);
    for (struct page *page = cache->pages; page < cache->pages + PAGES; page++) {
        if (page->state != LOADING && now_ns - page->used_ns > STALE_NS) {
            free(page->bytes);
            *page = (struct page){0};
        }
    }
    pthread_mutex_unlock(&cache->lock);
}

struct lgn_object_cache *lgn_object_cache_new(struct lgn_objects *objects)
{
    struct lgn_object_cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return NULL;
    cache->objects = objects;
    pthread_mutex_init(&cache->lock, NULL);
    pthread_cond_init(&cache->has_queued, NULL);
    pthread_cond_init(&cache->has_loaded, NULL);
    return cache;
}

void lgn_object_cache_free(struct lgn_object_cache *cache)
{
    if (!cache)
        return;
    pthread_mutex_lock(&cache->lock);
    cache->is_closing = true;
    pthread_cond_broadcast(&cache->has_queued);
    pthread_mutex_unlock(&cache->lock);
    for (int i = 0; i < cache->fetcher_count; i++)
        pthread_join(cache->fetchers[i], NULL);
    for (int i = 0; i < PAGES; i++)
        free(cache->pages[i].bytes);
    pthread_cond_destroy(&cache->has_loaded);
    pthread_cond_destroy(&cache->has_queued);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

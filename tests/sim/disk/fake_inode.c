/* A fake file's bytes. Pages are shared until written, which makes a copy of the disk cheap. */
#include <assert.h>
#include <stdlib.h>

#include "sim/disk/fake_disk.h"

enum { SECTOR = 512 };

struct fake_page {
    int references;
    uint8_t bytes[LGN_DISK_PAGE];
};

static void assign(struct fake_page **to, struct fake_page *page)
{
    if (page)
        page->references++;
    if (*to && --(*to)->references == 0)
        free(*to);
    *to = page;
}

static uint8_t *own(struct fake_page **slot)
{
    if (*slot && (*slot)->references == 1)
        return (*slot)->bytes;
    struct fake_page *page = calloc(1, sizeof *page);
    if (*slot)
        memcpy(page->bytes, (*slot)->bytes, LGN_DISK_PAGE);
    assign(slot, page);
    return page->bytes;
}

/* NULL bytes are zeros, and free any whole page. */
void fake_inode_write(struct fake_inode *inode, int64_t offset, const uint8_t *bytes,
                      int64_t length)
{
    assert(length <= 0 || offset + length <= FAKE_PAGES * LGN_DISK_PAGE);
    for (int64_t done = 0, count = 0; done < length; done += count) {
        const int64_t page = (offset + done) / LGN_DISK_PAGE;
        const int64_t at = (offset + done) % LGN_DISK_PAGE;
        count = lgn_min(length - done, LGN_DISK_PAGE - at);
        if (bytes) {
            memcpy(own(&inode->pages[page]) + at, bytes + done, count);
            inode->allocated[page] = true;
        } else if (count == LGN_DISK_PAGE) {
            assign(&inode->pages[page], NULL);
            inode->allocated[page] = false;
        } else if (inode->pages[page]) {
            memset(own(&inode->pages[page]) + at, 0, count);
        }
        for (int64_t sector = at / SECTOR; sector * SECTOR < at + count; sector++)
            inode->dirty[page] |= 1 << sector;
    }
}

void fake_inode_read(const struct fake_inode *inode, int64_t offset, uint8_t *bytes, int64_t length)
{
    for (int64_t done = 0, count = 0; done < length; done += count) {
        const struct fake_page *page = inode->pages[(offset + done) / LGN_DISK_PAGE];
        const int64_t at = (offset + done) % LGN_DISK_PAGE;
        count = lgn_min(length - done, LGN_DISK_PAGE - at);
        if (page)
            memcpy(bytes + done, page->bytes + at, count);
        else
            memset(bytes + done, 0, count);
    }
}

void fake_inode_write_back(struct fake_inode *inode, int page, uint8_t sectors)
{
    sectors &= inode->dirty[page];
    inode->dirty[page] &= ~sectors;
    if (inode->stable[page] == inode->pages[page])
        return;
    for (int sector = 0; sector < 8; sector++)
        if (sectors & 1 << sector)
            fake_inode_read(inode, (int64_t)page * LGN_DISK_PAGE + sector * SECTOR,
                            own(&inode->stable[page]) + sector * SECTOR, SECTOR);
}

struct fake_inode *fake_inode_copy(const struct fake_inode *inode)
{
    struct fake_inode *copy = malloc(sizeof *copy);
    *copy = *inode;
    for (int page = 0; page < FAKE_PAGES; page++) {
        if (copy->pages[page])
            copy->pages[page]->references++;
        if (copy->stable[page])
            copy->stable[page]->references++;
    }
    return copy;
}

void fake_inode_forget_cache(struct fake_inode *inode)
{
    inode->length = inode->stable_length;
    for (int page = 0; page < FAKE_PAGES; page++)
        assign(&inode->pages[page], inode->stable[page]);
    fake_inode_write(inode, inode->length, NULL, FAKE_PAGES * LGN_DISK_PAGE - inode->length);
    for (int page = 0; page < FAKE_PAGES; page++) {
        assign(&inode->stable[page], inode->pages[page]);
        inode->dirty[page] = 0;
    }
}

void fake_inode_free(struct fake_inode *inode)
{
    for (int page = 0; page < FAKE_PAGES; page++) {
        assign(&inode->pages[page], NULL);
        assign(&inode->stable[page], NULL);
    }
    free(inode);
}

/* Reads a schema's files into one tree, with what they include in its place.
 *
 * Invariant: only local files are read, and no entity outside them.
 */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "base/span.h"

enum { LGN_SBE_DEPTH_MAX = 32 };

struct lgn_xml_element {
    const char *tag; /* Without its prefix. */
    const char *path;
    unsigned long line;
    const char **attributes; /* Name and value by turns, then NULL. */
    struct lgn_span text;    /* Without the blanks around it, unless it is one blank. */
    struct lgn_list children;
    struct lgn_xml_element *parent;
    void *compiled; /* For the tree's reader. */
};

struct lgn_xml_document {
    struct lgn_xml_element *root;
    struct lgn_list elements, paths;
    size_t size;
};

/* Free the document whatever the result. */
int lgn_xml_read(struct lgn_xml_document *document, const char *path);
void lgn_xml_free(struct lgn_xml_document *document);

const char *lgn_xml_attribute(const struct lgn_xml_element *element, const char *name);
bool lgn_xml_attribute_is(const struct lgn_xml_element *element, const char *name,
                          const char *value);

static inline bool lgn_xml_is(const struct lgn_xml_element *element, const char *tag)
{
    return strcmp(element->tag, tag) == 0;
}

/* Yields -EINVAL, with a message that starts with the element's file, line, tag and name. */
#define lgn_xml_fail(element, ...) (lgn_xml_blame(element, __VA_ARGS__), -EINVAL)
void lgn_xml_blame(const struct lgn_xml_element *element, const char *format, ...) LGN_PRINTF(2, 3);

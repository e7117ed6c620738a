#include "sbe/value.h"

#include <locale.h>
#include <stdlib.h>

enum { NAME_LENGTH_MAX = 255, NUMBER_LENGTH_MAX = 64 };

static const struct lgn_sbe_primitive primitives[] = {
    {"char", "C", LGN_SBE_CHAR, 1, 0},
    {"int8", "c", LGN_SBE_SIGNED, 1, 0x80},
    {"int16", "s", LGN_SBE_SIGNED, 2, 0x8000},
    {"int32", "i", LGN_SBE_SIGNED, 4, 0x80000000},
    {"int64", "l", LGN_SBE_SIGNED, 8, 0x8000000000000000},
    {"uint8", "C", LGN_SBE_UNSIGNED, 1, UINT8_MAX},
    {"uint16", "S", LGN_SBE_UNSIGNED, 2, UINT16_MAX},
    {"uint32", "I", LGN_SBE_UNSIGNED, 4, UINT32_MAX},
    {"uint64", "L", LGN_SBE_UNSIGNED, 8, UINT64_MAX},
    {"float", "f", LGN_SBE_REAL, 4, 0x7FC00000},
    {"double", "g", LGN_SBE_REAL, 8, 0x7FF8000000000000},
};

const struct lgn_sbe_primitive *lgn_sbe_primitive(const char *name)
{
    for (size_t i = 0; name && i < LGN_COUNT_OF(primitives); i++)
        if (strcmp(name, primitives[i].name) == 0)
            return &primitives[i];
    return NULL;
}

static bool is_blank(const char *text)
{
    return text[strspn(text, " ")] == '\0';
}

static bool parse_integer(const struct lgn_sbe_primitive *primitive, const char *text,
                          uint64_t *bits)
{
    const uint64_t mask = UINT64_MAX >> (64 - 8 * primitive->width);
    const int base = strpbrk(text, "xX") ? 16 : 10;
    char *end;
    errno = 0;
    bool fits;
    if (primitive->kind == LGN_SBE_SIGNED) {
        const int64_t value = strtoll(text, &end, base), most = (int64_t)(mask >> 1);
        fits = value <= most && value >= -most - 1;
        *bits = (uint64_t)value & mask;
    } else {
        *bits = strtoull(text, &end, base);
        fits = *bits <= mask && !strchr(text, '-');
    }
    return fits && errno == 0 && end != text && is_blank(end);
}

static bool parse_real(unsigned width, const char *text, uint64_t *bits)
{
    /* The program that holds the library may have chosen a decimal comma. */
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", NULL);
    if (!plain)
        return false;
    char *end;
    *bits = 0;
    if (width == sizeof(float))
        memcpy(bits, &(float){strtof_l(text, &end, plain)}, sizeof(float));
    else
        memcpy(bits, &(double){strtod_l(text, &end, plain)}, sizeof(double));
    freelocale(plain);
    return end != text && is_blank(end);
}

int lgn_sbe_parse_value(const struct lgn_xml_element *element,
                        const struct lgn_sbe_primitive *primitive, const char *text, uint64_t *bits)
{
    text = text ? text : "";
    const size_t length = strnlen(text, NUMBER_LENGTH_MAX + 1);
    if (primitive->kind == LGN_SBE_CHAR && length == 1) {
        *bits = (uint8_t)*text;
        return 0;
    }
    if (length <= NUMBER_LENGTH_MAX &&
        (primitive->kind == LGN_SBE_REAL ? parse_real(primitive->width, text, bits)
                                         : parse_integer(primitive, text, bits)))
        return 0;
    return lgn_xml_fail(element, "has the value \"%.64s\", which is no %s; correct it or its type",
                        text, primitive->name);
}

int lgn_sbe_parse_count(const struct lgn_xml_element *element, const char *attribute,
                        int32_t *count)
{
    const char *text = lgn_xml_attribute(element, attribute);
    uint64_t value = 0;
    if (!text)
        return 0;
    if (strnlen(text, NUMBER_LENGTH_MAX + 1) > NUMBER_LENGTH_MAX ||
        !parse_integer(lgn_sbe_primitive("uint32"), text, &value) || value > INT32_MAX)
        return lgn_xml_fail(element, "has %s=\"%.64s\"; give a whole number from 0 to %d",
                            attribute, text, INT32_MAX);
    *count = (int32_t)value;
    return 0;
}

static const char *name_at(const void *item)
{
    return lgn_xml_attribute(*(struct lgn_xml_element *const *)item, "name");
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(name_at(a), name_at(b));
}

static int compare_with_name(const void *name, const void *item)
{
    return strcmp(name, name_at(item));
}

int lgn_sbe_sort_by_name(struct lgn_list *elements)
{
    const struct lgn_xml_element *element;
    LGN_LIST_EACH (element, elements) {
        const char *name = lgn_xml_attribute(element, "name");
        if (!name || !*name || strnlen(name, NAME_LENGTH_MAX + 1) > NAME_LENGTH_MAX)
            return lgn_xml_fail(element, "needs a name, of at most %d bytes", NAME_LENGTH_MAX);
    }
    if (elements->count > 1)
        qsort(elements->items, elements->count, sizeof(void *), compare_names);
    for (size_t i = 1; i < elements->count; i++) {
        element = elements->items[i - 1];
        if (compare_names(&elements->items[i - 1], &elements->items[i]) == 0)
            return lgn_xml_fail(elements->items[i],
                                "has the name of another, at %s, line %lu; "
                                "rename or remove one",
                                element->path, element->line);
    }
    return 0;
}

int lgn_sbe_check_names(const struct lgn_list *elements)
{
    struct lgn_list sorted = {0};
    int rc = lgn_list_reserve(&sorted, elements->count);
    for (size_t i = 0; rc == 0 && i < elements->count; i++)
        rc = lgn_list_push(&sorted, elements->items[i]);
    if (rc == 0)
        rc = lgn_sbe_sort_by_name(&sorted);
    lgn_list_free(&sorted);
    return rc;
}

struct lgn_xml_element *lgn_sbe_find_by_name(const struct lgn_list *sorted, const char *name)
{
    void **found = name && sorted->count > 0 ? bsearch(name, sorted->items, sorted->count,
                                                       sizeof(void *), compare_with_name)
                                             : NULL;
    return found ? *found : NULL;
}

/* SBE's primitive types, and values and names as a schema spells them. */
#pragma once

#include "sbe/field.h"

/* NULL if there is none of that name. */
const struct lgn_sbe_primitive *lgn_sbe_primitive(const char *name);

/* Gives the value's bits, as lgn_sbe_load() would. */
int lgn_sbe_parse_value(const struct lgn_xml_element *element,
                        const struct lgn_sbe_primitive *primitive, const char *text,
                        uint64_t *bits);

/* From 0 to INT32_MAX. If the attribute is not there, `*count` stays as it is. */
int lgn_sbe_parse_count(const struct lgn_xml_element *element, const char *attribute,
                        int32_t *count);

/* Checks that each element has a name of its own, and puts them in that order. */
int lgn_sbe_sort_by_name(struct lgn_list *elements);
int lgn_sbe_check_names(const struct lgn_list *elements);
struct lgn_xml_element *lgn_sbe_find_by_name(const struct lgn_list *sorted, const char *name);

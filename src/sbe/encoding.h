/* Writes out a schema's types (simple, composite, enum and set) as the fields that use them. */
#pragma once

#include "sbe/field.h"

/* About what a value takes beside its own bytes, for a field's weight. */
enum { LGN_SBE_OVERHEAD = 16 };

static inline bool lgn_sbe_is_type(const struct lgn_xml_element *element)
{
    return lgn_xml_is(element, "type") || lgn_xml_is(element, "composite") ||
           lgn_xml_is(element, "enum") || lgn_xml_is(element, "set");
}

/* Makes a field that the schema owns, as the last child of `parent`, which may be NULL. */
int lgn_sbe_add_field(struct lgn_schema *schema, struct lgn_sbe_field *parent,
                      const struct lgn_xml_element *element, struct lgn_sbe_field **field);

/* Adds a <field> to a block, or a member to a composite, and grows that to hold it. */
int lgn_sbe_add_fixed(struct lgn_schema *schema, struct lgn_sbe_field *parent,
                      struct lgn_xml_element *element, int depth);

/* Writes out, alone, the composite that `user` names. */
int lgn_sbe_add_composite(struct lgn_schema *schema, const struct lgn_xml_element *user,
                          const char *name, struct lgn_sbe_field **composite);

/* Makes a field text or bytes, as `type` says, and returns 1; or leaves numbers and returns 0. */
int lgn_sbe_choose_text(struct lgn_sbe_field *field, const struct lgn_xml_element *type);

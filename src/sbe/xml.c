#include "sbe/xml.h"

#include <expat.h>
#include <iconv.h>
#include <limits.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/text.h"

enum { FILES_MAX = 256, ATTRIBUTES_MAX = 64, SIZE_MAX_MIB = 32, READ_LENGTH = 64 * 1024 };

struct parse {
    struct lgn_xml_document *document;
    XML_Parser parser;
    const char *path;
    struct lgn_xml_element *open; /* At first the one that includes this file. */
    int depth, ignored_depth, failure;
    size_t text_length; /* Since the last tag. */
    char text[4096];
};

const char *lgn_xml_attribute(const struct lgn_xml_element *element, const char *name)
{
    for (const char **pair = element->attributes; *pair; pair += 2)
        if (strcmp(pair[0], name) == 0)
            return pair[1];
    return NULL;
}

bool lgn_xml_attribute_is(const struct lgn_xml_element *element, const char *name,
                          const char *value)
{
    const char *given = lgn_xml_attribute(element, name);
    return given && strcmp(given, value) == 0;
}

void lgn_xml_blame(const struct lgn_xml_element *element, const char *format, ...)
{
    char cause[LGN_ERROR_TEXT_MAX], raw[2 * LGN_ERROR_TEXT_MAX], text[LGN_ERROR_TEXT_MAX];
    LGN_FORMAT_ARGUMENTS(cause, format);
    const char *name = lgn_xml_attribute(element, "name");
    lgn_format(raw, sizeof raw, "%s, line %lu: <%.64s%s%.64s> %s", element->path, element->line,
               element->tag, name ? " " : "", name ? name : "", cause);
    lgn_set_errmsg("%s", lgn_escape(lgn_span_of(raw), text, sizeof text));
}

static void stop(struct parse *parse, int failure)
{
    parse->failure = failure;
    if (failure < 0)
        XML_StopParser(parse->parser, XML_FALSE);
}

static int refuse(const struct parse *parse, const char *cause)
{
    return lgn_fail(-EINVAL, "%s, line %lu: %s", parse->path,
                    (unsigned long)XML_GetCurrentLineNumber(parse->parser), cause);
}

/* Entities and includes can multiply a small file, so it is what they come to that counts. */
static int grow(struct parse *parse, size_t size)
{
    parse->document->size += size;
    return parse->document->size <= SIZE_MAX_MIB * LGN_MIB
               ? 0
               : refuse(parse, "the schema comes to over 32 MiB; leave out unused messages");
}

/* The strings lie behind the element, in one allocation. */
static int make_element(struct parse *parse, const char *tag, const char **attributes,
                        struct lgn_xml_element **made)
{
    size_t count = 0, size = sizeof **made + sizeof(char *) + strlen(tag) + 1;
    for (; attributes[count]; count++)
        size += sizeof(char *) + strlen(attributes[count]) + 1;
    if (count > 2 * ATTRIBUTES_MAX)
        return refuse(parse, "an element has over 64 attributes; remove those that are not SBE's");
    if (grow(parse, size) < 0)
        return -EINVAL;
    struct lgn_xml_element *element = lgn_list_push_new(&parse->document->elements, size);
    if (!element)
        return -ENOMEM;
    element->attributes = (const char **)(element + 1);
    char *next = (char *)(element->attributes + count + 1);
    for (size_t i = 0; i < count; i++) {
        element->attributes[i] = next;
        next = stpcpy(next, attributes[i]) + 1;
    }
    element->tag = memcpy(next, tag, strlen(tag) + 1);
    element->path = parse->path;
    element->line = XML_GetCurrentLineNumber(parse->parser);
    element->parent = parse->open;
    *made = element;
    return 0;
}

static int read_file(struct lgn_xml_document *document, const char *path,
                     struct lgn_xml_element *parent, int depth);

// NOLINTNEXTLINE(misc-no-recursion): no deeper than LGN_SBE_DEPTH_MAX.
static int include(struct parse *parse, const struct lgn_xml_element *element)
{
    const char *href = lgn_xml_attribute(element, "href");
    if (!href || !*href || strstr(href, "://"))
        return lgn_xml_fail(element,
                            "must name a local file in href; save a copy beside the schema");
    if (lgn_xml_attribute(element, "xpointer") || lgn_xml_attribute_is(element, "parse", "text"))
        return lgn_xml_fail(element,
                            "can only take in a whole XML file; remove xpointer and parse");
    if (parse->depth == LGN_SBE_DEPTH_MAX || parse->document->paths.count == FILES_MAX)
        return lgn_xml_fail(element, "goes past %d levels or %d files; no file may include itself",
                            LGN_SBE_DEPTH_MAX, FILES_MAX);
    const char *slash = *href == '/' ? NULL : strrchr(parse->path, '/');
    char path[PATH_MAX];
    if (!lgn_format(path, sizeof path, "%.*s%s", slash ? (int)(slash + 1 - parse->path) : 0,
                    parse->path, href))
        return lgn_xml_fail(element, "names too long a path; shorten it");
    const int rc = read_file(parse->document, path, parse->open, parse->depth + 1);
    if (rc < 0 && rc != -EINVAL)
        lgn_xml_blame(element, "%s", lgn_errmsg());
    return rc;
}

// NOLINTNEXTLINE(misc-no-recursion)
static int open_element(struct parse *parse, const char *tag, const char **attributes)
{
    struct lgn_xml_element *element = NULL;
    const int rc = make_element(parse, tag, attributes, &element);
    if (rc < 0)
        return rc;
    if (lgn_xml_is(element, "include") && parse->open) {
        parse->ignored_depth = 1;
        return include(parse, element);
    }
    if (++parse->depth > LGN_SBE_DEPTH_MAX)
        return lgn_xml_fail(element,
                            "lies over %d levels deep; nest less, and include no file in "
                            "itself",
                            LGN_SBE_DEPTH_MAX);
    parse->open = element;
    if (element->parent)
        return lgn_list_push(&element->parent->children, element);
    parse->document->root = element;
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion)
static void on_start(void *context, const char *name, const char **attributes)
{
    struct parse *parse = context;
    const char *tag = strchr(name, ':') ? strchr(name, ':') + 1 : name;
    if (parse->failure < 0)
        return;
    if (parse->ignored_depth > 0 ||
        (parse->open && lgn_is_one_of(tag, "annotation description documentation"))) {
        parse->ignored_depth++;
        return;
    }
    parse->text_length = 0;
    stop(parse, open_element(parse, tag, attributes));
}

static void on_text(void *context, const char *text, int length)
{
    struct parse *parse = context;
    if (parse->ignored_depth > 0)
        return;
    if (parse->text_length + (size_t)length <= sizeof parse->text)
        memcpy(parse->text + parse->text_length, text, (size_t)length);
    parse->text_length += (size_t)length;
}

static int keep_text(struct parse *parse, struct lgn_xml_element *element)
{
    struct lgn_span text = {parse->text, parse->text_length};
    if (text.length > sizeof parse->text)
        return lgn_xml_fail(element, "holds over %zu bytes of text; shorten it",
                            sizeof parse->text);
    if (text.length > 1 || (text.length == 1 && text.bytes[0] != ' ')) {
        while (text.length > 0 && strchr(" \t\r\n", text.bytes[0]))
            text = (struct lgn_span){text.bytes + 1, text.length - 1};
        while (text.length > 0 && strchr(" \t\r\n", text.bytes[text.length - 1]))
            text.length--;
    }
    if (text.length == 0)
        return 0;
    element->text = (struct lgn_span){lgn_span_dup(text), text.length};
    return element->text.bytes ? grow(parse, text.length) : lgn_fail_no_memory();
}

static void on_end(void *context, const char *name)
{
    (void)name;
    struct parse *parse = context;
    if (parse->failure < 0)
        return;
    if (parse->ignored_depth > 0) {
        parse->ignored_depth--;
        return;
    }
    if (parse->open->children.count == 0)
        stop(parse, keep_text(parse, parse->open));
    parse->open = parse->open->parent;
    parse->depth--;
}

/* Left to itself, Expat would drop such an entity in silence. */
static void on_skipped_entity(void *context, const char *name, int is_parameter)
{
    (void)name, (void)is_parameter;
    stop(context, refuse(context, "external entities are not read; use <xi:include href=...>"));
}

static int on_external_entity(XML_Parser parser, const char *context, const char *base,
                              const char *system_id, const char *public_id)
{
    (void)context, (void)base, (void)public_id;
    on_skipped_entity(XML_GetUserData(parser), system_id, false);
    return XML_STATUS_ERROR;
}

/* For one of a byte to a character that Expat lacks, such as windows-1252. */
static int on_unknown_encoding(void *context, const char *name, XML_Encoding *encoding)
{
    (void)context;
    iconv_t converter = iconv_open("WCHAR_T", name);
    if ((intptr_t)converter == -1)
        return XML_STATUS_ERROR;
    for (int byte = 0; byte < 256; byte++) {
        char in = (char)byte, *from = &in, *to = (char *)&encoding->map[byte];
        encoding->map[byte] = -1; /* Which stays if it is no character. */
        iconv(converter, &from, &(size_t){1}, &to, &(size_t){sizeof(int)});
    }
    iconv_close(converter);
    return XML_STATUS_OK;
}

static int refuse_xml(const struct parse *parse)
{
    const enum XML_Error error = XML_GetErrorCode(parse->parser);
    const bool may_be_encoding = error == XML_ERROR_INVALID_TOKEN ||
                                 error == XML_ERROR_UNKNOWN_ENCODING ||
                                 error == XML_ERROR_INCORRECT_ENCODING;
    char cause[256];
    lgn_format(cause, sizeof cause, "%s; correct the XML%s", XML_ErrorString(error),
               may_be_encoding ? ", or name the file's encoding in <?xml encoding=\"...\"?>" : "");
    return refuse(parse, cause);
}

// NOLINTNEXTLINE(misc-no-recursion)
static int feed(struct parse *parse, FILE *file)
{
    for (size_t total = 0; !feof(file);) {
        char *bytes = XML_GetBuffer(parse->parser, READ_LENGTH);
        if (!bytes)
            return lgn_fail_no_memory();
        const size_t length = fread(bytes, 1, READ_LENGTH, file);
        if (ferror(file))
            return lgn_fail(lgn_errno(), "cannot read %s: %s; name the schema's XML file",
                            parse->path, strerror(errno));
        /* An editor that saves as UTF-16 leaves the declaration saying UTF-8. Naming any Unicode
         * encoding makes Expat go by the byte order mark alone. */
        if (total == 0 && length > 0 && (uint8_t)bytes[0] >= 0xEF)
            XML_SetEncoding(parse->parser, "UTF-8");
        total += length;
        if (total > SIZE_MAX_MIB * LGN_MIB)
            return refuse(parse, "the file has over 32 MiB; name the schema's XML file");
        if (XML_ParseBuffer(parse->parser, (int)length, feof(file)) != XML_STATUS_OK)
            return parse->failure < 0 ? parse->failure : refuse_xml(parse);
    }
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion)
static int read_file(struct lgn_xml_document *document, const char *path,
                     struct lgn_xml_element *parent, int depth)
{
    char *kept_path = lgn_list_push_new(&document->paths, strlen(path) + 1);
    if (!kept_path)
        return -ENOMEM;
    FILE *file = fopen(path, "rbe");
    if (!file)
        return lgn_fail(lgn_errno(), "cannot open %s: %s; check the path", path, strerror(errno));
    /* Without namespaces: SBE has had several, and many files leave a prefix undeclared. */
    struct parse parse = {.document = document,
                          .parser = XML_ParserCreate(NULL),
                          .path = memcpy(kept_path, path, strlen(path) + 1),
                          .open = parent,
                          .depth = depth};
    int rc = parse.parser ? 0 : lgn_fail_no_memory();
    if (rc == 0) {
        XML_SetUserData(parse.parser, &parse);
        XML_SetElementHandler(parse.parser, on_start, on_end);
        XML_SetCharacterDataHandler(parse.parser, on_text);
        XML_SetSkippedEntityHandler(parse.parser, on_skipped_entity);
        XML_SetExternalEntityRefHandler(parse.parser, on_external_entity);
        XML_SetUnknownEncodingHandler(parse.parser, on_unknown_encoding, NULL);
        rc = feed(&parse, file);
        XML_ParserFree(parse.parser);
    }
    (void)fclose(file);
    return rc;
}

int lgn_xml_read(struct lgn_xml_document *document, const char *path)
{
    *document = (struct lgn_xml_document){0};
    return read_file(document, path, NULL, 0);
}

void lgn_xml_free(struct lgn_xml_document *document)
{
    struct lgn_xml_element *element;
    LGN_LIST_EACH (element, &document->elements) {
        lgn_list_free(&element->children);
        free((char *)element->text.bytes);
    }
    lgn_list_free_all(&document->elements);
    lgn_list_free_all(&document->paths);
}

#include "store/objects/s3_answer.h"

#include <expat.h>
#include <sodium.h>
#include <stdlib.h>

#include "base/calendar.h"
#include "base/text.h"
#include "store/http/client.h"

struct parse {
    struct lgn_s3_answer *answer;
    XML_Parser parser;
    char path[256]; /* Of the open element, as /ListBucketResult/Contents. */
    char text[4096], key[4096];
    size_t text_length;
    int64_t size;
    bool is_text_cut, is_encoded, says_if_truncated;
};

/* Moves past some digits and the `end` after them. Gives -1 if they are not there. */
static int64_t take_number(const char **at, char end)
{
    const size_t length = strspn(*at, "0123456789");
    if (length == 0 || length > 18 || (*at)[length] != end)
        return -1;
    const int64_t number = strtoll(*at, NULL, 10);
    *at += length + (end != '\0');
    return number;
}

static int64_t number_of(const char *text)
{
    return take_number(&text, '\0');
}

/* As in Sat, 31 Jan 2026 09:30:00 GMT. strptime would want the month in the locale's language. */
static int64_t date_ms_of(const char *text)
{
    static const char months[] = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec ";
    char name[5], iso[32];
    if (strlen(text) != 29)
        return -1;
    lgn_format(name, sizeof name, "%.4s", text + 8);
    const char *month = strstr(months, name);
    lgn_format(iso, sizeof iso, "%.4s-%02d-%.2sT%.8sZ", text + 12,
               month ? (int)(month - months) / 4 + 1 : 0, text + 5, text + 17);
    int64_t date_ms = -1;
    return lgn_parse_time(iso, 0, &date_ms) == 0 ? date_ms : -1;
}

static void parse_headers(struct lgn_s3_answer *answer, struct lgn_span headers)
{
#define COPY(name, field) lgn_span_copy(lgn_http_header(headers, name), field, sizeof(field))
    COPY("x-amz-version-id", answer->version_id);
    COPY("x-amz-checksum-crc32c", answer->crc32c);
    COPY("x-amz-meta-blake2b", answer->digest);
    COPY("x-amz-bucket-region", answer->region);
    COPY("x-amz-object-lock-mode", answer->lock_mode);
    answer->has_etag = lgn_http_header(headers, "etag").length > 0;
    answer->is_delete_marker = lgn_span_is(lgn_http_header(headers, "x-amz-delete-marker"), "true");
    answer->has_legal_hold =
        lgn_span_is(lgn_http_header(headers, "x-amz-object-lock-legal-hold"), "ON");

    char text[80];
    COPY("date", text);
    answer->date_ms = date_ms_of(text);
    COPY("last-modified", text);
    answer->modified_ms = date_ms_of(text);
    COPY("content-length", text);
    answer->content_length = number_of(text);
    COPY("x-amz-object-lock-retain-until-date", text);
    if (!text[0] || lgn_parse_time(text, 0, &answer->retain_until_ms) < 0)
        answer->retain_until_ms = -1;
    COPY("content-range", text);
    const char *range = strncmp(text, "bytes ", 6) == 0 ? text + 6 : "";
    answer->range_first = take_number(&range, '-');
    answer->range_last = take_number(&range, '/');
    answer->range_total = take_number(&range, '\0');
#undef COPY
}

static void reject(const struct parse *parse)
{
    XML_StopParser(parse->parser, XML_FALSE);
}

static void on_doctype(void *context, const char *name, const char *system_id,
                       const char *public_id, int has_subset)
{
    (void)name, (void)system_id, (void)public_id, (void)has_subset;
    reject(context);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    (void)attributes;
    struct parse *parse = context;
    const size_t length = strlen(parse->path);
    const char *colon = strrchr(name, ':');
    if (!lgn_format(parse->path + length, sizeof parse->path - length, "/%s",
                    colon ? colon + 1 : name))
        reject(parse);
    parse->text_length = 0;
    parse->is_text_cut = false;
}

static void on_text(void *context, const char *text, int length)
{
    struct parse *parse = context;
    parse->is_text_cut |=
        !lgn_span_copy((struct lgn_span){text, (size_t)length}, parse->text + parse->text_length,
                       sizeof parse->text - parse->text_length);
    parse->text_length += strlen(parse->text + parse->text_length);
}

static bool add_entry(struct parse *parse)
{
    const size_t length = strlen(parse->key);
    if (length == 0 || parse->size < 0)
        return false;
    struct lgn_s3_entry *entry =
        lgn_list_push_new(&parse->answer->entries, sizeof *entry + length + 1);
    if (entry) {
        entry->length = parse->size;
        memcpy(entry->key, parse->key, length);
    }
    parse->key[0] = '\0';
    parse->size = -1;
    return entry != NULL;
}

static bool end_in_listing(struct parse *parse, const char *path)
{
    struct lgn_s3_answer *answer = parse->answer;
    if (strcmp(path, "/Contents") == 0)
        return add_entry(parse);
    if (strcmp(path, "/Contents/Key") == 0)
        return !parse->is_text_cut && lgn_format(parse->key, sizeof parse->key, "%s", parse->text);
    if (strcmp(path, "/NextContinuationToken") == 0)
        return !parse->is_text_cut &&
               lgn_format(answer->next_token, sizeof answer->next_token, "%s", parse->text);
    if (strcmp(path, "/Contents/Size") == 0)
        parse->size = number_of(parse->text);
    if (strcmp(path, "/EncodingType") == 0)
        parse->is_encoded = strcmp(parse->text, "url") == 0;
    if (strcmp(path, "/IsTruncated") == 0) {
        answer->is_truncated = strcasecmp(parse->text, "true") == 0;
        parse->says_if_truncated = lgn_is_one_of(parse->text, "true false");
    }
    if (!path[0])
        answer->document = LGN_S3_LISTING;
    return path[0] || parse->says_if_truncated;
}

static void end_in_error(struct parse *parse, const char *path)
{
    struct lgn_s3_answer *answer = parse->answer;
    if (strcmp(path, "/Code") == 0)
        lgn_format(answer->code, sizeof answer->code, "%s", parse->text);
    if (strcmp(path, "/Message") == 0)
        lgn_format(answer->message, sizeof answer->message, "%s", parse->text);
    if (strcmp(path, "/Region") == 0 && !answer->region[0])
        lgn_format(answer->region, sizeof answer->region, "%s", parse->text);
    answer->document = LGN_S3_ERROR;
}

static void end_in_lock(struct parse *parse, const char *path)
{
    struct lgn_s3_answer *answer = parse->answer;
    const int64_t number = lgn_min(lgn_max(number_of(parse->text), 0), INT32_MAX / 365);
    if (strcmp(path, "/ObjectLockEnabled") == 0)
        answer->has_lock = strcmp(parse->text, "Enabled") == 0;
    if (strcmp(path, "/Rule/DefaultRetention/Mode") == 0)
        lgn_format(answer->lock_mode, sizeof answer->lock_mode, "%s", parse->text);
    if (strcmp(path, "/Rule/DefaultRetention/Days") == 0)
        answer->lock_days = lgn_max(answer->lock_days, number);
    if (strcmp(path, "/Rule/DefaultRetention/Years") == 0)
        answer->lock_days = lgn_max(answer->lock_days, 365 * number);
    answer->document = LGN_S3_LOCK_CONFIGURATION;
}

static void on_end(void *context, const char *name)
{
    (void)name;
    struct parse *parse = context;
    char *last = strrchr(parse->path, '/');
    if (!last) /* Expat may end an element that it was stopped in. */
        return;
    parse->text[parse->text_length] = '\0';
    const char *inside = strchrnul(parse->path + 1, '/');
    const struct lgn_span root = {parse->path + 1, (size_t)(inside - parse->path - 1)};
    if (lgn_span_is(root, "Error"))
        end_in_error(parse, inside);
    else if (lgn_span_is(root, "ObjectLockConfiguration"))
        end_in_lock(parse, inside);
    else if (!lgn_span_is(root, "ListBucketResult") || !end_in_listing(parse, inside))
        reject(parse);
    *last = '\0';
    parse->text_length = 0;
}

/* S3 writes a space as +. A zero byte stays encoded, so that it cannot cut a key short. */
static void decode_key(char *key)
{
    char *to = key;
    for (const char *from = key; *from; from++) {
        uint8_t byte = 0;
        if (from[0] == '%' && from[1] && from[2] &&
            sodium_hex2bin(&byte, 1, from + 1, 2, NULL, NULL, NULL) == 0 && byte != 0)
            from += 2;
        else
            byte = *from == '+' ? ' ' : (uint8_t)*from;
        *to++ = (char)byte;
    }
    *to = '\0';
}

static bool parse_document(struct lgn_s3_answer *answer, struct lgn_span xml)
{
    struct parse parse = {.answer = answer, .parser = XML_ParserCreate(NULL), .size = -1};
    if (!parse.parser)
        return false;
    XML_SetUserData(parse.parser, &parse);
    XML_SetElementHandler(parse.parser, on_start, on_end);
    XML_SetCharacterDataHandler(parse.parser, on_text);
    XML_SetStartDoctypeDeclHandler(parse.parser, on_doctype);
    const bool is_whole =
        XML_Parse(parse.parser, xml.bytes, (int)xml.length, XML_TRUE) == XML_STATUS_OK;
    XML_ParserFree(parse.parser);
    for (size_t i = 0; parse.is_encoded && i < answer->entries.count; i++)
        decode_key(((struct lgn_s3_entry *)answer->entries.items[i])->key);
    return is_whole;
}

void lgn_s3_answer_parse(struct lgn_s3_answer *answer, int status, struct lgn_span headers,
                         struct lgn_span xml)
{
    lgn_s3_answer_free(answer);
    *answer = (struct lgn_s3_answer){.status = status};
    parse_headers(answer, headers);
    xml = lgn_span_trim(xml); /* S3 may send spaces while it works. */
    if (xml.length > 0 && !parse_document(answer, xml)) {
        lgn_s3_answer_free(answer);
        answer->document = LGN_S3_NO_DOCUMENT;
        answer->code[0] = answer->message[0] = '\0';
    }
}

void lgn_s3_answer_free(struct lgn_s3_answer *answer)
{
    lgn_list_free_all(&answer->entries);
}

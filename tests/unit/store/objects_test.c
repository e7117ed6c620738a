/* The file:// store, and what the s3:// store parses and signs. Nothing here uses the network. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "store/objects/aws_file.h"
#include "store/objects/s3_client.h"
#include "support/test.h"

static struct lgn_objects *objects;
static const char *root;
static char listed[64 * 1024], last[LGN_OBJECT_KEY_MAX];

static int open_store(void **state)
{
    char url[PATH_MAX];
    root = test_memory_directory();
    lgn_format(url, sizeof url, "file://%s//", root);
    return lgn_objects_open(&objects, url, NULL);
}

static int close_store(void **state)
{
    objects->close(objects);
    return 0;
}

static const char *path_of(const char *name)
{
    static char path[PATH_MAX];
    assert_ok(lgn_path_join(path, root, name));
    return path;
}

static int read_text(void *context, void *bytes, int64_t length, int64_t offset)
{
    memcpy(bytes, (char *)context + offset, length);
    return 0;
}

static int put(const char *key, const char *text)
{
    return objects->put(objects,
                        &(struct lgn_object_upload){key, strlen(text), read_text, (void *)text, 0});
}

static int note_key(void *context, const char *key, int64_t length)
{
    lgn_format(listed + strlen(listed), sizeof listed - strlen(listed), "%s=%d ", key, (int)length);
    lgn_format(last, sizeof last, "%s", key);
    return 0;
}

static const char *list(const char *prefix, const char *after, int limit)
{
    char start[LGN_OBJECT_KEY_MAX];
    lgn_format(start, sizeof start, "%s", after);
    listed[0] = '\0';
    assert_ok(objects->list(objects, prefix, start, limit, note_key, NULL));
    return listed;
}

static void an_object_is_written_once_and_read_by_range(void **state)
{
    char bytes[8];
    assert_string_equal(objects->url + strlen("file://"), root);
    assert_ok(put("a/b/c", "hello"));
    assert_ok(put("a/b/c", "hello"));
    assert_fails(put("a/b/c", "jello"), -EEXIST, "other bytes");
    assert_fails(put("a/b/c", "hell"), -EEXIST, "other bytes");

    assert_int_equal(objects->get(objects, "a/b/c", bytes, 8, 1), 4);
    assert_memory_equal(bytes, "ello", 4);
    assert_int_equal(objects->get(objects, "a/b/c", bytes, 8, 9), 0);
    assert_fails(objects->get(objects, "a/b", bytes, 8, 0), -ENOENT, "has no a/b");
    assert_fails(put("a/../b", ""), -EIO, "is no key");

    assert_ok(objects->remove(objects, "a/b/c"));
    assert_ok(objects->remove(objects, "a/b/c"));
    assert_int_equal(rmdir(root), 0);
}

static void a_missing_directory_is_never_an_empty_store(void **state)
{
    char byte = 0;
    assert_int_equal(rmdir(root), 0);

    assert_fails(objects->get(objects, "a", &byte, 1, 0), -EHOSTUNREACH, "mount");
    assert_int_equal(objects->list(objects, "", "", 1, note_key, NULL), -EHOSTUNREACH);
    assert_int_equal(put("a", ""), -EHOSTUNREACH);
    assert_int_equal(objects->remove(objects, "a"), -EHOSTUNREACH);
    assert_int_equal(objects->prepare(objects), -EHOSTUNREACH);
}

static int read_changing(void *context, void *bytes, int64_t length, int64_t offset)
{
    memset(bytes, ++*(int *)context, length);
    return 0;
}

static int read_and_interrupt(void *context, void *bytes, int64_t length, int64_t offset)
{
    objects->interrupt(objects);
    return read_changing(context, bytes, length, offset);
}

static void an_upload_that_fails_leaves_nothing(void **state)
{
    int reads = 0;
    struct lgn_object_upload upload = {"a/b", LGN_MIB, read_changing, &reads, 0};
    assert_fails(objects->put(objects, &upload), -EIO, "reads back with other bytes");
    upload.read = read_and_interrupt;
    assert_int_equal(objects->put(objects, &upload), -ECANCELED);
    assert_int_equal(objects->remove(objects, "a"), -ECANCELED);
    assert_eventually(rmdir(root) == 0);
}

static void preparing_clears_what_a_crash_left(void **state)
{
    test_put_text(root, "~uploads/0123456789abcdef~a~b~c", "half");
    assert_ok(lgn_make_directories(path_of("a/b")));
    assert_string_equal(list("", "", 9), "");

    assert_ok(objects->prepare(objects));
    assert_int_equal(rmdir(root), 0);
}

static void keys_are_listed_in_the_order_of_their_bytes(void **state)
{
    const char *const keys[] = {"b", "a0", "a/2/3", "a/1", "a.1", "a-1/x"};
    for (size_t i = 0; i < LGN_COUNT_OF(keys); i++)
        assert_ok(put(keys[i], keys[i]));
    test_put_text(root, "lost+found/a", "");

    assert_string_equal(list("", "", 9), "a-1/x=5 a.1=3 a/1=3 a/2/3=5 a0=2 b=1 ");
    assert_string_equal(list("a", "a/1", 9), "a/2/3=5 a0=2 ");
    assert_string_equal(list("a/", "", 1), "a/1=3 ");
    assert_string_equal(list("a/2", "a/2", 9), "a/2/3=5 ");
    assert_string_equal(list("c/", "", 9), "");
    assert_string_equal(list("../", "", 9), "");
}

static void a_large_directory_is_not_read_again_for_each_page(void **state)
{
    char key[32];
    for (int i = 1000; i < 2100; i++) {
        lgn_format(key, sizeof key, "d/%d/a", i);
        test_put_text(root, key, "");
    }
    assert_string_equal(list("d/", "", 1), "d/1000/a=0 ");
    assert_ok(objects->remove(objects, "d/1001/a"));
    assert_ok(put("d/1002.5", ""));
    assert_ok(put("d/3000", ""));

    assert_string_equal(list("d/", last, 2), "d/1002/a=0 d/1003/a=0 ");
    assert_int_equal(strlen(list("d/", last, 1096)), 1096 * strlen("d/1004/a=0 "));
    assert_string_equal(list("d/", last, 9), "d/3000=0 ");
    assert_string_equal(list("d/", "d/1000/a", 1), "d/1002.5=0 ");
}

static void *put_and_remove(void *key)
{
    for (int i = 0; i < 300; i++)
        if (put(key, "x") < 0 || objects->remove(objects, key) < 0)
            return key;
    return NULL;
}

static void a_directory_may_go_while_another_thread_needs_it(void **state)
{
    pthread_t other;
    void *failed = NULL;
    pthread_create(&other, NULL, put_and_remove, "a/b/1");
    assert_null(put_and_remove("a/b/2"));
    pthread_join(other, &failed);
    assert_null(failed);
}

static int read_nothing(void *context, void *bytes, int64_t length, int64_t offset)
{
    return lgn_fail(-EBADMSG, "the segment is damaged");
}

static void a_failure_to_read_an_upload_is_the_result(void **state)
{
    const struct lgn_object_upload upload = {"a", 1, read_nothing, NULL, 0};
    assert_fails(objects->put(objects, &upload), -EBADMSG, "the segment is damaged");
    assert_int_equal(rmdir(root), 0);
}

/* To open a named pipe waits for its other end, as a dead mount waits for its server. */
static void a_file_system_that_hangs_is_given_up(void **state)
{
    struct lgn_objects *hasty = NULL;
    char byte = 0;
    assert_int_equal(mkfifo(path_of("pipe"), 0600), 0);
    assert_ok(lgn_objects_open(&hasty, objects->url,
                               &(struct lgn_objects_options){.timeout_ns = 20 * LGN_MS}));

    assert_fails(hasty->get(hasty, "pipe", &byte, 1, 0), -ETIMEDOUT, "no progress");
    hasty->close(hasty);
    close(open(path_of("pipe"), O_RDWR));
}

static void a_bad_url_is_refused_and_not_shown(void **state)
{
    const char *const urls[] = {"s3://",
                                "s3://key:hush@bucket/p",
                                "s3://bucket//hush",
                                "s3://bucket/../hush",
                                "https://hush/p",
                                "file://"};
    struct lgn_objects *opened = NULL;
    for (size_t i = 0; i < LGN_COUNT_OF(urls); i++) {
        assert_int_equal(lgn_objects_open(&opened, urls[i], NULL), -EINVAL);
        assert_null(strstr(lgn_errmsg(), "hush"));
    }
    assert_ok(lgn_objects_open(&opened, "s3://bucket/a/b//", NULL));
    assert_string_equal(opened->url, "s3://bucket/a/b");
    opened->close(opened);
}

static void a_bucket_on_aws_is_in_the_host_if_its_name_allows(void **state)
{
    static struct lgn_s3_client client = {.bucket = "ticks", .prefix = "a b/"};
    static struct lgn_aws_profile profile = {.region = "eu-west-2"};
    struct lgn_s3_address address;
    lgn_s3_address_of(&address, &client, &profile, "k");
    assert_string_equal(address.host, "ticks.s3.eu-west-2.amazonaws.com");
    assert_string_equal(address.path, "/a%20b/k");

    lgn_format(client.bucket, sizeof client.bucket, "my.ticks");
    lgn_s3_address_of(&address, &client, &profile, NULL);
    assert_string_equal(address.host, "s3.eu-west-2.amazonaws.com");
    assert_string_equal(address.path, "/my.ticks");
}

static struct lgn_aws_environment environment;
static struct lgn_aws_profile profile;

static int parse_profile(const char *name, const char *credentials, const char *config)
{
    environment.values[LGN_AWS_PROFILE] = (char *)name;
    return lgn_aws_profile_parse(&profile, &environment, lgn_span_of(credentials),
                                 lgn_span_of(config));
}

static void profiles_are_read_as_people_write_them(void **state)
{
    assert_ok(parse_profile(
        "desk",
        "[default]\naws_access_key_id=no\n[ desk ] # Ours\r\n; aws_session_token=old\r\n"
        "  AWS_ACCESS_KEY_ID = id  # New\r\n\taws_secret_access_key: \"a#b=\"",
        "[profile  \"desk\"]\ns3 =\n  region = no\nregion = eu-west-2\nservices = own\n"
        "[services own]\ns3 =\n  endpoint_url = HTTP://store:9000/\nsts =\n  endpoint_url = "
        "http://no\n"));
    assert_string_equal(profile.credentials.key_id, "id");
    assert_string_equal(profile.credentials.secret, "a#b=");
    assert_string_equal(profile.credentials.token, "");
    assert_string_equal(profile.region, "eu-west-2");
    assert_string_equal(profile.endpoint.host, "store:9000");

    char utf16[] = "\xFF\xFE[\0a\0]\0\r\0\n\0";
    assert_true(lgn_span_is(lgn_aws_file_decode(utf16, sizeof utf16 - 1), "[a]\r\n"));
}

static void what_a_profile_cannot_do_is_named(void **state)
{
    const char *keys = "[default]\naws_access_key_id=a\naws_secret_access_key=b";
    assert_fails(parse_profile("", keys, "[default]\nrole_arn=x"), -EACCES, "uses role_arn");
    assert_fails(parse_profile("a", keys, "[profile a]\nsso_session=x"), -EACCES,
                 "uses sso_session");
    assert_fails(parse_profile("b", keys, ""), -EACCES, "has the profile b");
    assert_fails(parse_profile("", "[default]\naws_access_key_id=a", ""), -EACCES, "incomplete");
    assert_fails(parse_profile("", keys, "[default]\nregion=a.b/"), -EHOSTUNREACH, "region");
    assert_fails(parse_profile("", keys, "[default]\nendpoint_url=http://a:hush@b"), -EHOSTUNREACH,
                 "endpoint");
    assert_null(strstr(lgn_errmsg(), "hush"));
}

static void a_session_never_falls_back_from_its_endpoint_to_aws(void **state)
{
    static struct lgn_aws_session session = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    session.environment.values[LGN_AWS_ACCESS_KEY_ID] = "a";
    session.environment.values[LGN_AWS_SECRET_ACCESS_KEY] = "b";
    lgn_format(session.environment.config_path, PATH_MAX, "%s", path_of("config"));
    test_put_text(root, "config", "[default]\nendpoint_url=http://own");
    assert_ok(lgn_aws_session_profile(&session, false, &profile));

    test_put_text(root, "config", "");
    assert_ok(lgn_aws_session_profile(&session, false, &profile));
    assert_string_equal(profile.endpoint.host, "own");
    assert_fails(lgn_aws_session_profile(&session, true, &profile), -EACCES, "endpoint has gone");
}

static void only_a_whole_listing_is_one(void **state)
{
    const char *xml =
        "\n<?xml version='1.0'?><ListBucketResult xmlns='x'><IsTruncated>true</IsTruncated>"
        "<Contents><Key>a+%2B&amp;%00</Key><Size>5000000000</Size><Owner><Key>no</Key></Owner></"
        "Contents>"
        "<NextContinuationToken>t+/=</NextContinuationToken><EncodingType>url</EncodingType></"
        "ListBucketResult>";
    struct lgn_s3_answer answer = {0};
    lgn_s3_answer_parse(&answer, 200, lgn_span_of("DATE: Thu, 01 Oct 1970 00:00:01 GMT\r\n"),
                        lgn_span_of(xml));
    const struct lgn_s3_entry *entry = answer.entries.items[0];
    assert_string_equal(entry->key, "a +&%00");
    assert_int_equal(entry->length, 5000000000);
    assert_string_equal(answer.next_token, "t+/=");
    assert_int_equal(answer.date_ms, 273 * INT64_C(86400000) + 1000);

    for (size_t length = 0; length < strlen(xml); length++) {
        lgn_s3_answer_parse(&answer, 200, lgn_span_of(""), (struct lgn_span){xml, length});
        assert_int_equal(answer.document, LGN_S3_NO_DOCUMENT);
        assert_int_equal(answer.entries.count, 0);
    }
}

#define WITH_STORE(test) cmocka_unit_test_setup_teardown(test, open_store, close_store)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_STORE(an_object_is_written_once_and_read_by_range),
        WITH_STORE(a_missing_directory_is_never_an_empty_store),
        WITH_STORE(an_upload_that_fails_leaves_nothing),
        WITH_STORE(preparing_clears_what_a_crash_left),
        WITH_STORE(keys_are_listed_in_the_order_of_their_bytes),
        WITH_STORE(a_large_directory_is_not_read_again_for_each_page),
        WITH_STORE(a_directory_may_go_while_another_thread_needs_it),
        WITH_STORE(a_failure_to_read_an_upload_is_the_result),
        WITH_STORE(a_file_system_that_hangs_is_given_up),
        cmocka_unit_test(a_bad_url_is_refused_and_not_shown),
        cmocka_unit_test(a_bucket_on_aws_is_in_the_host_if_its_name_allows),
        cmocka_unit_test(profiles_are_read_as_people_write_them),
        cmocka_unit_test(what_a_profile_cannot_do_is_named),
        WITH_STORE(a_session_never_falls_back_from_its_endpoint_to_aws),
        cmocka_unit_test(only_a_whole_listing_is_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

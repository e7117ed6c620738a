/* The answers of S3 and of a metadata address, and AWS's shared files. */
#include "fuzz/fuzz.h"

#include "store/objects/aws_file.h"
#include "store/objects/aws_metadata.h"
#include "store/objects/s3_answer.h"

static void check_credentials(const struct lgn_aws_credentials *credentials)
{
    fuzz_check(!strpbrk(credentials->key_id, " \r\n") && !strpbrk(credentials->token, " \r\n"));
}

void fuzz_one(struct lgn_span input)
{
    static struct lgn_s3_answer answer;
    const struct lgn_s3_entry *entry = NULL;
    lgn_s3_answer_parse(&answer, 200, input, input);
    LGN_LIST_EACH (entry, &answer.entries)
        fuzz_check(answer.document == LGN_S3_LISTING && entry->key[0] && entry->length >= 0);
    lgn_s3_answer_free(&answer);

    static struct lgn_aws_metadata metadata;
    if (lgn_aws_metadata_parse(&metadata, input))
        check_credentials(&metadata.credentials);

    static struct lgn_aws_environment environment;
    static struct lgn_aws_profile profile;
    char *bytes = lgn_span_dup(input);
    const struct lgn_span text = lgn_aws_file_decode(bytes, input.length);
    if (lgn_aws_profile_parse(&profile, &environment, text, text) == 0) {
        check_credentials(&profile.credentials);
        fuzz_check(!strpbrk(profile.endpoint.host, "@/ \r\n") && !strpbrk(profile.region, "./"));
    }
    free(bytes);
}

void fuzz_seeds(void)
{
    static const char *const seeds[] = {
        ("<ListBucketResult><IsTruncated>true</IsTruncated><Contents><Key>a%2Fb</Key><Size>1</Size>"
         "</Contents><NextContinuationToken>t</NextContinuationToken><EncodingType>url</"
         "EncodingType></ListBucketResult>"),
        "<Error><Code>SlowDown</Code><Message>a</Message><Region>b</Region></Error>",
        ("<ObjectLockConfiguration><ObjectLockEnabled>Enabled</"
         "ObjectLockEnabled><Rule><DefaultRetention>"
         "<Mode>COMPLIANCE</Mode><Years>7</Years></DefaultRetention></Rule></"
         "ObjectLockConfiguration>"),
        ("Date: Sat, 31 Jan 2026 09:30:00 GMT\r\nContent-Range: bytes 1-2/3\r\nContent-Length: "
         "2\r\n"
         "x-amz-object-lock-retain-until-date: 2030-01-01T00:00:00.000Z\r\n"),
        ("{\"AccessKeyId\":\"a\",\"SecretAccessKey\":\"b\",\"Token\":\"c\",\"Expiration\":\"2030-"
         "01-01T00:00:00Z\"}"),
        ("\xEF\xBB\xBF[profile default]\naws_access_key_id = a # "
         "b\naws_secret_access_key='c'\nregion=d\n"
         "services=e\nca_bundle=~/f\n[services e]\ns3=\n endpoint_url=https://[::1]:9/g\n"),
    };
    for (size_t i = 0; i < LGN_COUNT_OF(seeds); i++)
        fuzz_seed(seeds[i], strlen(seeds[i]));
}

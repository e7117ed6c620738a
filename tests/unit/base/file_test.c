#include "support/test.h"

#include <unistd.h>

#include "base/fork.h"

static void a_locked_directory_is_refused_until_its_owner_lets_go(void **state)
{
    const char *directory = test_disk_directory();
    const int owner = lgn_lock_directory(directory);
    assert_ok(owner);
    assert_fails(lgn_lock_directory(directory), -EBUSY, directory);
    lgn_close_marked(owner);
    const int successor = lgn_lock_directory(directory);
    assert_ok(successor);
    lgn_close_marked(successor);
}

static void a_file_too_large_for_its_file_system_names_its_size_and_leaves_nothing(void **state)
{
    char path[PATH_MAX];
    struct lgn_mapping mapping;
    assert_ok(lgn_path_join(path, test_memory_directory(), "huge"));
    assert_fails(lgn_mapping_create(&mapping, path, (size_t)1 << 50, 0), -ENOSPC,
                 "1125899906842624 bytes");
    assert_int_equal(access(path, F_OK), -1);
}

static void removing_a_tree_follows_no_link(void **state)
{
    const char *tree = test_disk_directory(), *outside = test_disk_directory();
    char deep[PATH_MAX], link[PATH_MAX], kept[PATH_MAX];
    assert_ok(lgn_path_join(deep, tree, "a/b/c"));
    assert_ok(lgn_path_join(link, deep, "link"));
    assert_ok(lgn_path_join(kept, outside, "kept"));
    assert_ok(lgn_make_directories(deep));
    assert_ok(lgn_make_directories(kept));
    assert_ok(symlink(outside, link));

    assert_ok(lgn_remove_tree(tree));
    assert_int_equal(access(tree, F_OK), -1);
    assert_int_equal(access(kept, F_OK), 0);
}

static void a_file_in_the_way_of_a_directory_is_named(void **state)
{
    char file[PATH_MAX], below[PATH_MAX];
    struct lgn_mapping mapping;
    assert_ok(lgn_path_join(file, test_disk_directory(), "file"));
    assert_ok(lgn_path_join(below, file, "below"));
    assert_ok(lgn_mapping_create(&mapping, file, 1, 0));
    assert_fails(lgn_make_directories(below), -ENOTDIR, "file is not a directory");
    lgn_mapping_close(&mapping);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_locked_directory_is_refused_until_its_owner_lets_go),
        cmocka_unit_test(a_file_too_large_for_its_file_system_names_its_size_and_leaves_nothing),
        cmocka_unit_test(removing_a_tree_follows_no_link),
        cmocka_unit_test(a_file_in_the_way_of_a_directory_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* A real media driver on its own threads, in a scratch directory. A failure fails the test. */
#pragma once

#include "driver/driver.h"
#include "shm/counter_types.h"

struct test_driver;

/* The driver's defaults, with 64 KiB terms, small files, a short tick and a new directory. */
struct lgn_driver_config test_driver_config(void);

/* NULL is test_driver_config(). The first runs the three agents on one thread, the second on three.
 */
struct test_driver *test_driver_start(const struct lgn_driver_config *config);
struct test_driver *test_driver_start_dedicated(const struct lgn_driver_config *config);

/* NULL is fine. */
void test_driver_stop(struct test_driver *driver);

const char *test_driver_dir(const struct test_driver *driver);
struct lgn_driver *test_driver_itself(const struct test_driver *driver);
struct lgn_cnc *test_driver_cnc(const struct test_driver *driver);
int64_t test_driver_counter(const struct test_driver *driver, enum lgn_system_counter id);
bool test_driver_was_asked_to_terminate(const struct test_driver *driver);

/* Duty cycles so far, over all its threads. */
int64_t test_driver_passes(const struct test_driver *driver);

/* A new client, which the caller disconnects. */
struct lgn_client *test_driver_connect(const struct test_driver *driver);

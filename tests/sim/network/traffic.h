/* Publishers of numbered messages, and subscribers that check every byte of them.
 *
 * Invariant: a message's length and contents follow from its number alone.
 */
#pragma once

#include "sim/network/world.h"

enum { TRAFFIC_STREAM = 7 };

struct writer {
    struct actor actor;
    struct world *world;
    struct lgn_publication *publication;
    int64_t sent;
    int64_t goal;     /* It offers until `sent` reaches this. */
    int64_t pause_ns; /* After each message. */
};

struct reader {
    struct actor actor;
    struct world *world;
    struct lgn_subscription *subscription;
    int64_t received;
    int64_t next;         /* The number after that of the latest message. */
    int64_t end_position; /* Of the latest image, if it left at its publisher's orderly end. */
    int64_t known_end;    /* What the latest image to leave said of its sender. */
    int images_gained, images_lost;

    /* A test changes these at will. */
    bool stalled;
    bool checks_nothing;
    bool may_skip;      /* Otherwise only an image's first message may jump ahead. */
    bool may_join_late; /* Otherwise not even that. */
    int64_t pause_ns;   /* After each fragment. */

    bool is_at_image_start;
    int64_t left_position; /* Of the latest image to leave. */
    bool left_in_message;
    bool is_carrying_on; /* The present one began there, inside a message. */
};

/* Each adds its publication or subscription, and lives as long as the world. */
struct writer *add_writer(struct node *node, const char *channel);
struct reader *add_reader(struct node *node, const char *channel);

void writer_close(struct writer *writer);
void reader_close(struct reader *reader);

bool reader_has_image(const struct reader *reader);

/* Waits until the writer is connected and each reader has an image. */
#define connect_all(writer, ...) traffic_connect(writer, (struct reader *[]){__VA_ARGS__, NULL})

/* Sends `count` more messages, and waits until each reader has had the last. */
#define deliver(writer, count, ...)                                                                \
    traffic_deliver(writer, count, (struct reader *[]){__VA_ARGS__, NULL})

void traffic_connect(struct writer *writer, struct reader **readers);
void traffic_deliver(struct writer *writer, int64_t count, struct reader **readers);

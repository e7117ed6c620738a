/* `longeron serve` in a process of its own, which a test may kill. It dies with the test. */
#pragma once

#include <sys/types.h>

#include "system/archive/rig.h"

struct served {
    const char *aeron_dir, *archive_dir;
    const char *arguments[8]; /* More of them, up to the first NULL. */
    pid_t pid;
    int output;
    char log[8192]; /* The end of what it has said, as of its start or its exit. */
};

/* Each starts it. The second waits until it is ready, and the third then connects the rig. */
void served_spawn(struct served *served);
void served_await(struct served *served);
void served_start(struct served *served, struct rig *rig);

void served_kill(struct served *served);

/* Each returns the exit status. The second asks for a clean stop first. */
int served_wait(struct served *served);
int served_stop(struct served *served);

/* Runs any other command to its end. Returns the status as waitpid() does, and what it said. */
int served_run(const char *arguments[], char *text, size_t capacity);

/* Fails the test unless `longeron verify` accepts the directory. */
void served_verify(const struct served *served);

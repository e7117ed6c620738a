#include "archive/runtime/task.h"

#include "base/assert.h"
#include "shm/sleeper.h"

void lgn_tasks_init(struct lgn_tasks *tasks)
{
    lgn_link_init(&tasks->awake);
    tasks->next = NULL;
}

int lgn_tasks_step(struct lgn_tasks *tasks)
{
    int work = 0;
    tasks->next = tasks->awake.next;
    while (tasks->next != &tasks->awake) {
        struct lgn_task *task = LGN_CONTAINER_OF(tasks->next, struct lgn_task, link);
        tasks->next = task->link.next;
        work += task->step(task);
    }
    return work;
}

void lgn_tasks_watch(struct lgn_tasks *tasks, struct lgn_sleeper *sleeper)
{
    for (struct lgn_link *link = tasks->awake.next; link != &tasks->awake; link = link->next) {
        struct lgn_task *task = LGN_CONTAINER_OF(link, struct lgn_task, link);
        if (task->watch)
            task->watch(task, sleeper);
        else
            lgn_sleeper_keep_polling(sleeper);
    }
}

void lgn_task_wake(struct lgn_tasks *tasks, struct lgn_task *task)
{
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD);
    if (!lgn_link_is_linked(&task->link))
        lgn_link_append(&tasks->awake, &task->link);
}

void lgn_task_rest(struct lgn_tasks *tasks, struct lgn_task *task)
{
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD);
    if (!lgn_link_is_linked(&task->link))
        return;
    if (tasks->next == &task->link)
        tasks->next = task->link.next;
    lgn_link_remove(&task->link);
}

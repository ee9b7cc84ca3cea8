#include "replication/client/inotify/notification.h"

#include <utlist.h>

#include "replication/base/memory.h"

struct notification *notification_append(struct notification **list, enum notification_kind kind,
                                         struct notified_inode file, const char *name,
                                         const char *new_name)
{
    struct notification *notification = memory_resize(NULL, sizeof *notification);
    *notification = (struct notification){
        .kind = kind,
        .file = file,
        .name = name ? memory_string(name) : NULL,
        .new_name = new_name ? memory_string(new_name) : NULL,
    };
    DL_APPEND(*list, notification);
    return notification;
}

void notification_free(struct notification *notification)
{
    free(notification->name);
    free(notification->new_name);
    free(notification);
}

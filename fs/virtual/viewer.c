#include "fs/virtual/viewer.h"

#include <sys/stat.h>

bool viewer_may_enter(const struct viewer *viewer, const struct meta_partition *partition)
{
    return viewer->administrator ||
           (partition && credentials_grant(&viewer->credentials, &partition->attributes, S_IXOTH));
}

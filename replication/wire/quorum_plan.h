/* The members that the quorum should have. metadata/membership.c works this out, and the quorum's
 * leader moves towards it. It is defined here because neither of those includes the other. */
#pragma once

#include "replication/base/base.h"

/* The last two sets are subsets of the first. */
struct quorum_plan {
    nodeset members;
    nodeset followers; /* A spare gets entries once it is one of these. */
    nodeset voters;
};

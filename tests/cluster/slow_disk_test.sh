#!/bin/bash
# Slow disks cost time and nothing else. A sync that does not end gets its node fenced.
. "$(dirname "$0")/lib.sh"
in_memory 1 2 3
slow_disks 0 1 2 3
cluster 3 --set replica.lag.time.max.ms=3000
partition p 1,2,3
must append "$T/1/p/f" first
controller=$(<"$T/1/.cluster/controller")
other=$((controller % 3 + 1)) third=$(((controller + 1) % 3 + 1))
lead "$T/1/p" "$controller"

slow_disks 300 1 2 3
crash "$controller"
check "a write survives the death of its leader and the controller" append "$T/$other/p/f" second
check "and names can change" touch "$T/$third/p/g"
slow_disks 0 1 2 3
start "$controller"
must within 60 in_sync p 1,2,3

# Not for ever, since nothing can wake a sync that sleeps.
lead "$T/$other/p" "$third"
slow_disks 10000 "$third"
append "$T/$other/p/f" third &
writing=$!
check "health blames a disk that hangs" \
	within 30 refused "node $third .* its disk hangs" "isrfs health $T/$other"
slow_disks 0 "$third"
check "a write survives that" wait $writing
check "the node rejoins by itself" within 60 in_sync p 1,2,3
check "with every line" holds "$T/$third/p/f" "$(lines first second third)"
finish

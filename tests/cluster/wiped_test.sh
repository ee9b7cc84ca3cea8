#!/bin/bash
# A node that has lost its storage may not come back under its old id.
. "$(dirname "$0")/lib.sh"
cluster 3
partition p 1,2,3
must append "$T/1/p/f" kept
stop 3
must mv "$(data_dir 3)" "$T/set-aside"

launch 3
check "the wiped node prints the remedy" within 30 grep -q 'node replace 3' "$T/log.3"
check "its peers carry on" append "$T/1/p/f" more
check "without it" in_sync p 1,2
check "it never shows the file as empty" not test -f "$T/3/p/f" -a ! -s "$T/3/p/f"

crash 2
check "nor does it make a majority" refused 'read-only|timed out' "mkdir $T/1/q"
kill -TERM "${pid[3]}" 2>/dev/null
must exits 3 1

must rm -rf "$(data_dir 3)"
must mv "$T/set-aside" "$(data_dir 3)"
start 2 3
check "with its own storage back it rejoins" within 30 in_sync p 1,2,3
check "and has every line" holds "$T/3/p/f" "$(lines kept more)"

stop 3
must rm -r "$(data_dir 3)"/partitions/p*
start 3
check "a replica that is missing is copied again" within 30 in_sync p 1,2,3
check "from its peers" within 10 grep -rqa more "$(data_dir 3)/partitions"
check "which lose nothing" holds "$T/1/p/f" "$(lines kept more)"
finish

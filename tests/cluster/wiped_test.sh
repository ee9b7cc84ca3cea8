#!/bin/bash
# A node that has lost its storage may not come back under its old id.
. "$(dirname "$0")/lib.sh"
cluster 3
partition p 1,2,3
must append "$T/1/p/f" kept
stop 3
must mv "$(data_dir 3)" "$T/set-aside"
must rm "$T/c/3/joined" # As in a fresh copy of its directory, so that only its peers can tell.

launch 3
check "the wiped node is told why" within 30 grep -q 'node 3 is refused.*wiped' "$T/log.3"
check "and exits" exits 3 1
# It exits at the first peer's word, so the other may never meet it.
check "the peer that told it says so too" \
	grep -qE "node 3 is refused.*wiped.*node replace 3 $T/c " "$T"/{1,2}/.cluster/errors
check "they carry on" append "$T/1/p/f" more
check "without it" in_sync p 1,2

crash 2
launch 3
check "nor does it make a majority" refused 'read-only|timed out' "mkdir $T/1/q"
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

for n in 1 2 3; do stop $n; done
must rm -r "$(data_dir 2)" "$(data_dir 3)"
for n in 2 3; do launch $n; done
for n in 2 3; do check "wiped node $n founds no second cluster with the other" exits $n 1; done
check "and says why" grep -q 'node 2 is refused.*wiped' "$T/log.2"
finish

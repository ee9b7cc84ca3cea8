#!/bin/bash
# A flipped byte in each kind of stored file is reported, never served or spread, and repaired.
. "$(dirname "$0")/lib.sh"
cluster 3
seq -f 'line %.0f' 200000 >"$T/lines"

# Each kind of file has a partition of its own to be damaged in.
declare -A pattern=([data]='*.data' [sums]='*.sums' [journal]='*.journal' [checkpoint]=checkpoint
	[bookmark]=bookmark [epochs]=leader-epoch-checkpoint)
for kind in "${!pattern[@]}"; do
	partition "$kind" 1,2,3
	must dd if="$T/lines" of="$T/1/$kind/f" bs=100k status=none
done
all_in_sync() { for kind in "${!pattern[@]}"; do in_sync "$kind" 1,2,3 || return; done; }

# flip_middle DIRECTORY PATTERN: of the one file there with such a name.
flip_middle() {
	local file
	file=$(find "$1" -type f -name "$2") && flip_at "$file" $(($(stat -c %s "$file") / 2))
}

must flip 2 'line 123456'
check "a running follower serves good bytes" cmp "$T/lines" "$T/2/data/f"
check "reports the damage" explained 2 'data.*damage'
check "and repairs it" within 30 grep -rqa 'line 123456' "$(data_dir 2)"/partitions/data.*
for kind in "${!pattern[@]}"; do must cmp "$T/lines" "$T/2/$kind/f"; done

stop 1
for kind in "${!pattern[@]}"; do must flip_middle "$(data_dir 1)/partitions/$kind".* "${pattern[$kind]}"; done
for kind in data journal; do check "dump finds the damaged $kind" refused 'damage' "isrfs dump $T/c/1 $kind"; done
start 1
check "the damaged node rejoins" within 30 all_in_sync

# Node 3 must now copy every batch from the damaged node.
for kind in "${!pattern[@]}"; do lead "$T/2/$kind" 1; done
stop 3
must rm -r "$(data_dir 3)"/partitions/*
start 3
check "an empty replica is filled again" within 60 all_in_sync
for kind in "${!pattern[@]}"; do
	for n in 1 3; do check "$kind: mount $n serves good bytes" cmp "$T/lines" "$T/$n/$kind/f"; done
	check "$kind: the damage is reported" explained 1 "\\<${kind}[./ ].*damage|damage.*\\<${kind}\\>"
	check "$kind: and repaired" within 30 isrfs dump "$T/c/1" "$kind"
	check "$kind: it has not spread" quietly isrfs dump "$T/c/3" "$kind"
done

for name in journal vote.1; do
	stop 2
	must flip_middle "$(data_dir 2)/quorum" $name
	must append "$T/1/data/beside-$name" line
	start 2
	check "quorum/$name: the damage is reported" within 10 explained 2 "quorum/$name.*damaged"
	check "quorum/$name: the node catches up" within 30 holds "$T/2/data/beside-$name" line
	check "quorum/$name: and rejoins" within 30 all_in_sync
	check "quorum/$name: with its data" cmp "$T/lines" "$T/2/data/f"
done
stop 1
check "the mended node makes a majority" within 30 mkdir "$T/2/new"
start 1
must within 30 all_in_sync

for n in 1 2 3; do must flip $n 'line 100000'; done
check "a block that nobody has is EIO" refused 'input/output' "cat $T/2/data/f >$T/served"
check "after good bytes only" cmp -n "$(stat -c %s "$T/served")" "$T/lines" "$T/served"
check "with its cause" explained 2 'data/f.*EIO'
check "the rest of the file still reads" same "$(tail -n 1 "$T/2/data/f")" "line 200000"
check "and takes lines" append "$T/2/data/f" more
finish

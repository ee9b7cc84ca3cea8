#!/bin/bash
# Power cuts: by default every line survives them, as does what is synced under
# a lazy flush.ms, and a suspect replica does not lead alone.
. "$(dirname "$0")/lib.sh"
on_disks 200M 1 2 3
cluster 3 --set delivery.timeout.ms=10000
partition lazy 1,2,3 flush.ms=600000
partition strict 1,2,3
partition leader-only 1,2,3 acks=1 flush.ms=600000
all=(lazy strict leader-only)
whole() { for name in "${all[@]}"; do in_sync "$name" 1,2,3 || return; done; }
seq 1000 >"$T/lines"
put() { dd if="$T/lines" of="$1" bs=1k status=none oflag=append conv=notrunc "${@:2}"; }

must put "$T/2/lazy/unsynced"
power_cut 1
start 1
check "a leader's power cut loses nothing" within 30 cmp "$T/lines" "$T/1/lazy/unsynced"
check "and it rejoins" within 30 whole

must put "$T/2/lazy/fsync" conv=fsync
must put "$T/3/lazy/o-sync" oflag=sync
must put "$T/3/leader-only/o-dsync" oflag=dsync
must put "$T/1/strict/plain"
must put "$T/1/lazy/tail"
power_cut 1 2 3
echo "data.dir=$(data_dir 3)" >>"$T/c/3/isrfs.conf"
check "dump sees the lines that only the write-ahead ring has" \
	cmp "$T/lines" <(isrfs dump "$T/c/3" strict --print-data | cut -sf 2)
must mv "$(data_dir 3)/ring" "$T/ring"
must cp "$(data_dir 2)/ring" "$(data_dir 3)/ring"
check "but not from another node's ring" refused "ring is not this node's" "isrfs dump $T/c/3 strict"
must cp "$T/ring" "$(data_dir 3)/ring"
start 1 2
check "the default needs only a majority back" within 30 append "$T/2/strict/after" line
check "and has lost nothing" cmp "$T/lines" "$T/2/strict/plain"
check "other partitions wait for the last replica" within 10 holds "$T/1/lazy/.state/leader" none
check "and name it, and the way out" within 10 explained 1 'lazy.*\<3\>.*elect.*--unclean'

start 3
check "with it they elect" within 30 whole
for file in lazy/fsync lazy/o-sync leader-only/o-dsync; do
	check "$file survives everywhere" same "$(cksum <"$T/lines")" "$(for n in 1 2 3; do cksum <"$T/$n/$file"; done | uniq)"
done
check "of unsynced lines only a tail may go" cmp -n "$(stat -c %s "$T/1/lazy/tail")" "$T/lines" "$T/1/lazy/tail"
check "the same tail on each mount" cmp "$T/2/lazy/tail" "$T/3/lazy/tail"

must put "$T/1/lazy/again" conv=fsync
power_cut 1 2 3
start 2 3
must within 30 holds "$T/2/lazy/.state/leader" none
check "elect --unclean ends the wait for a dead host" within 20 isrfs elect "$T/2/lazy" --unclean
check "appends resume" within 20 append "$T/3/lazy/after" line
check "and synced lines are still there" cmp "$T/lines" "$T/3/lazy/again"
start 1
must within 30 whole

must put "$T/1/lazy/clean"
for n in 1 2 3; do stop $n; done
for n in 1 2 3; do must halt_disk $n && remount_disk $n && new_boot $n; done
start 1 2 3
check "a clean stop flushes everything" within 30 cmp "$T/lines" "$T/2/lazy/clean"
finish

#!/bin/bash
# A node that is killed while its disk hangs cannot exit. Its callers must not wait for that.
. "$(dirname "$0")/lib.sh"
on_disks 200M 1
cluster 1 --set mount.hold.ms=5min
partition p 1
P=$T/1/p

stuck_on_disk() { grep -q '^State:.*disk sleep' "/proc/${pid[1]}"/task/*/status; }

# kill_stuck NAME: kills the node while it stores a line for a writer, whose pid is then $writer.
kill_stuck() {
	must touch "$P/$1"
	must gives ok append 1 "$P/$1"
	hang_disk 1
	(append "$P/$1" "$1") 2>"$T/said" &
	writer=$!
	must within 30 stuck_on_disk
	must kill -KILL "${pid[1]}"
}

kill_stuck first
must kill -KILL $writer
check "a writer can be killed" within 30 gone $writer
release_disk 1
must exits 1 137
echo mount.hold.ms=1s >"$T/c/1/isrfs.conf"
start 1
check "once the disk answers, the mount is resumed" gives ok write 1 'resumed|'

keeper=$(keeper 1)
kill_stuck second
check "after mount.hold.ms a waiting writer fails" within 30 gone $writer
check "and the mount has ended" not grep -q " $T/1 " /proc/self/mounts
check "an open descriptor fails too" gives ENOTCONN write 1 'late|'
check "though the node is still stuck" stuck_on_disk
release_disk 1
must exits 1 137
check "the keeper goes with it" within 30 gone "$keeper"
finish

#!/bin/bash
# The keeper: callers wait for a node and can be killed meanwhile, and each way in which a mount ends.
. "$(dirname "$0")/lib.sh"
cluster 1 --set mount.hold.ms=5min
partition p 1
M=$T/1 P=$T/1/p
must append "$P/f" first
must mkdir "$T/other"

mounted() { grep -q " $M " /proc/self/mounts; }
blocked() { [[ $(<"/proc/$1/wchan") == request_wait_answer ]]; }
logged() { grep -q "$1" "$T/log.1"; }
new_keeper() { [[ $(keeper 1) != "$1" ]] && readlink "/proc/$(keeper 1)"/fd/* | grep -x /dev/fuse; }
mount_fails() { refused "$1" "isrfs mount $T/c/1 ${*:2} --set boot.id.file=$T/boot.1"; }

# memory_file NAME: a path to the keeper's inbox or ledger.
memory_file() { find "/proc/$(keeper 1)/fd" -lname "/memfd:isrfs-$1 *"; }

# holding TEXT: a process that has written TEXT, and keeps its descriptor open, as $holder.
holding() {
	rm -f "$T/written"
	(exec >>"$P/f" && printf %s "$1" && touch "$T/written" && exec sleep 1000) &
	holder=$!
	must within 30 test -e "$T/written"
}

check "keeper.pid names the keeper" holds "/proc/$(keeper 1)/comm" isrfs-keeper
check "only its user can reach it" same "$(stat -c %a "$T/c/1/keeper.socket")" 700
check "a node has one keeper" refused 'has a keeper already' "isrfs keep $T/c/1"
switches() { awk '/^voluntary_ctxt/ { print $2 }' "/proc/$(keeper 1)/status"; }
began_ms=$(now_ms) before=$(switches)
for _ in {1..20}; do must quietly stat "$P/f"; done
check "while the node serves, it wakes once a second at most" \
	test $(($(switches) - before)) -le $((($(now_ms) - began_ms) / 1000 + 1))

### Without a node

must gives ok append 1 "$P/f"
must gives ok write 1 'kept '
(exec 3>>"$P/f" && echo writer >&3 && : >"$T/ready" && within 60 test -e "$T/go" && exec printf 'lost\n' >&3) &
writer=$!
must within 30 test -e "$T/ready"
holding 'half a'
exec 5>>"$P/f" 6>>"$P/flushed"
echo 'the shell closes a duplicate after this' >&6
kill_node 1
check "a descriptor that has not written closes at once" timeout 20 true
exec 5>&- 6>&-
check "and so does one that has not since a close" kill -0 "$(keeper 1)"

cat "$P/f" >"$T/copy" &
patient=$!
stat "$P/f" &
impatient=$!
touch "$T/go"
for caller in $patient $impatient $writer; do must within 30 blocked "$caller"; done
must kill -STOP $patient && must kill -CONT $patient
must kill -TERM $impatient $writer $holder
check "a caller can be killed" within 30 gone $impatient
check "so can one that is writing" within 30 gone $writer
check "and one that has left half a line" within 30 gone $holder
check "another mount point is refused" mount_fails "still holds this node's mount on $M" "$T/other"
check "and so are other options" mount_fails "with options 'allow_other'" "$M -o ro"
start 1
check "the caller that lived gets its answer" wait $patient
check "which is right" holds "$T/copy" "$(lines first writer)"
must gives ok write 1 'back|'
check "the dead left nothing in the file" holds "$P/f" "$(lines first writer 'kept back')"
check "and the half line is in lost+found" within 30 grep -rqx 'half a' "$T/c/1/lost+found"

### Without a keeper

old=$(keeper 1)
must kill -KILL "$old"
check "a keeper that dies is replaced" within 30 new_keeper "$old"
kill_node 1 && start 1
check "and the new one holds the mount" gives ok write 1 'again|'

kill_node 1
stat "$P/f" 2>"$T/said" &
must within 30 blocked $!
must end_keeper 1
check "if both die, callers fail at once" not wait $!
start 1
check "and the next start mounts afresh" append "$P/f" afresh

### How a mount ends

# ends NAME COMMAND...: afterwards nothing is left of the mount or its keeper.
ends() {
	local keeper
	keeper=$(keeper 1)
	must "${@:2}"
	check "$1 ends the keeper" within 30 gone "$keeper"
	check "and the mount" not mounted
	check "and leaves no file of the keeper's" same "$(find "$T/c/1" -name 'keeper.*')" ''
}

ends SIGTERM stop 1
start 1
ends umount umount "$M"
must exits 1 0
start 1 && kill_node 1
ends "umount without a node" umount --no-canonicalize "$M"
start 1 && kill_node 1
ends "SIGTERM to a keeper without a node" kill -TERM "$(keeper 1)"
start 1
must gives ok append 1 "$P/f"
must gives ok write 1 'refused'
kill_node 1
must mv "$T/c/1/data" "$T/data"
ends "a node that is refused" mount_fails 'is empty|not the|no data|recover' "$M"
must rm -rf "$T/c/1/data" && must mv "$T/data" "$T/c/1/data"

start 1
check "the next start saves that mount's half line" within 30 grep -rqx refused "$T/c/1/lost+found"
must gives ok append 1 "$P/f"
kill_node 1
must umount -l --no-canonicalize "$M"
start 1
check "a start after umount -l ends the detached mount" gives ENOTCONN write 1 'late|'

old=$(keeper 1)
kill_node 1
must mv "$T/c/1" "$T/moved" && must cp -a "$T/moved" "$T/c/1"
must rm -r "$T/moved"
start 1
check "a keeper whose node directory has gone does not hold up a start" gone "$old"

echo mount.hold.ms=1s >"$T/c/1/isrfs.conf"
must end_node USR1 1 0
start 1
must gives ok append 1 "$P/f"
ends mount.hold.ms end_node USR1 1 0
check "descriptors then give ENOTCONN" gives ENOTCONN write 1 'late|'

### A request that crashes the node

# The node calls fuse_reply_statfs() for statfs() and nothing else.
printf '#include <stdlib.h>\nint fuse_reply_statfs(void) { abort(); }\n' >"$T/crash.c"
must cc -shared -fPIC -o "$T/crash.so" "$T/crash.c"
launch_faulty() { LD_PRELOAD=$T/crash.so ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 launch 1; }
start_faulty() { launch_faulty && must within 30 holds "$M/.cluster/node" 1; }
echo mount.hold.ms=5min >"$T/c/1/isrfs.conf"
ulimit -c 0
start_faulty
must gives ok append 1 "$P/f"
in_background statfs stat -f "$P"
check "a request crashes the node" exits 1 134
launch_faulty
check "and then its successor" exits 1 134
launch_faulty
check "the third time it gets EIO" within 30 grep 'Input/output error' "$T/errors.statfs"
check "which is explained" explained 1 'has crashed this node twice'
check "and the mount lives" gives ok write 1 'alive|'

# A kill counts against no request, so only the hold can end such a loop.
sed -i 's/abort()/raise(9)/; s/stdlib/signal/' "$T/crash.c"
must cc -shared -fPIC -o "$T/crash.so" "$T/crash.c"
echo mount.hold.ms=2s >"$T/c/1/isrfs.conf"
kill_node 1
start_faulty
in_background loop stat -f "$P"
crash_once_more() {
	gone "${pid[1]}" && launch_faulty
	grep -E 'not connected|connection abort' "$T/errors.loop"
}
check "a node that keeps dying does not renew the hold" within 60 crash_once_more 2>/dev/null
echo mount.hold.ms=5min >"$T/c/1/isrfs.conf"
must within 30 not waiting loop
kill -KILL "${pid[1]}" 2>/dev/null
wait "${pid[1]}" 2>/dev/null
must end_keeper 1
start 1

### Saved state that cannot be read

# unreadable NAME PATTERN COMMAND...: COMMAND spoils the state of a mount that has no node.
unreadable() {
	must gives ok append 1 "$P/f"
	must gives ok write 1 'marked line'
	kill_node 1
	: >"$T/log.1"
	must "${@:3}"
	start 1
	check "$1: the next node says so" logged "$2"
	check "$1: the old mount has ended" gives ENOTCONN write 1 'late|'
	check "$1: a new one works" append "$P/f" "$1"
}

flip_saved() { flip_at "$(memory_file "$1")" "$2"; }

# The ledger is a large file that is mostly holes.
flip_line() {
	flip_saved ledger "$(python3 -Ic 'import os, sys
fd, at, found = os.open(sys.argv[1], os.O_RDONLY), -4096, -1
while found < 0:
    at = os.lseek(fd, at + 4096, os.SEEK_DATA)
    found = os.pread(fd, 8192, at).find(b"marked line")
print(at + found)' "$(memory_file ledger)")"
}

shorten() { truncate -s "$2" "$(memory_file "$1")"; }

unreadable "another version" 'saved state has version' flip_saved ledger 4
unreadable "a damaged header" 'saved state is damaged' flip_saved ledger 0
unreadable "a damaged record" 'bytes of the mount.s saved state are damaged' flip_line
unreadable "a short ledger" 'saved state .* damaged' shorten ledger 65600
unreadable "an empty ledger" 'saved state is damaged' shorten ledger 0

kill_node 1
ends "a damaged inbox" flip_saved inbox 0
start 1 && kill_node 1
ends "a short inbox" shorten inbox 0
start 1
finish

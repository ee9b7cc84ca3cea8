#!/bin/bash
# Appends on another host raise IN_MODIFY, and the process that raises it gets in nobody's way.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/watch.sh"
cluster 3 --set node.timeout.ms=120000 --set replica.lag.time.max.ms=120000 \
	--set delivery.timeout.ms=120000
partition p 1,2,3
partition pair 1,2
partition queue 1,2 acks=close
must touch "$T"/1/p/{f,g,mark,'odd name'} "$T"/1/{pair,queue}/{f,mark}

changes=modify,attrib,create,delete,move,close_write
count() { grep -cxF "MODIFY $2" "$T/events.$1"; }
heard() { (($(count "$1" "$2") >= ${3:-1})); }

# drain NAME FILE: appends to FILE, which is called mark, and waits for that. Events keep their order.
drain() {
	local before
	before=$(count "$1" mark)
	must append "$2" mark
	must within 30 heard "$1" mark $((before + 1))
}

times() { stat -c '%x %y %z %a' "$1"; }

has_message() { ss -xpH | awk -v who="pid=$helper," '$3 > 0 && index($0, who)' | grep .; }
in_call() { ! has_message && grep '^State:.*sleep' "/proc/$helper/status"; }

# hold_inotify_process N: stops that node's helper with a message unread, so that later events queue up.
hold_inotify_process() {
	stop_inotify_process "$1"
	must append "$T/1/pair/f" caught
	must within 30 has_message
}

# catch_inotify_process N: leaves the node frozen, with its helper inside a call to the mount.
catch_inotify_process() {
	hold_inotify_process "$1"
	freeze "$1"
	must kill -CONT "$helper"
	must within 30 in_call
}

watch file "$T/2/p/f" $changes
watch follower "$T/2/p" $changes
watch leader "$T/1/p" $changes
must append "$T/3/p/f" one
check "a watch on the file hears" within 30 heard file ''
check "and one on its partition" within 30 heard follower f
check "on the leader too" within 30 heard leader f
must append "$T/1/p/odd name" one
check "the event names the file" within 30 heard follower 'odd name'
drain leader "$T/3/p/mark"
check "a local append raises only its own" same "$(count leader 'odd name')" 1

must touch -d '2001-02-03 04:05:06' "$T/1/p/g"
before=$(times "$T/1/p/g")
drain follower "$T/1/p/mark"
check "remote changes of times raise nothing" holds "$T/events.follower" \
	"$(lines 'MODIFY f' 'MODIFY odd name' 'MODIFY mark' 'MODIFY mark')"

watch pair "$T/2/pair" $changes
hold_inotify_process 2
must append "$T/1/p/f" two
must holds "$T/2/p/f" "$(lines one two)"
leo=$(<"$T/2/p/.state/leo")
freeze 3
in_background held append "$T/1/p/g" held
in_background local append "$T/2/p/f" three
must within 30 holds "$T/2/p/.state/leo" $((leo + 2))
must kill -CONT "$helper"
drain pair "$T/1/pair/mark"
check "a file whose writer waits holds up no other's event" waiting local
check "nothing is raised for bytes above HW" not heard follower g
thaw 3
check "it is once they can be read" within 30 heard follower g
for name in held local; do must within 30 ended $name 0; done
stamp=$(stat -c %y "$T/2/p/g")
check "the event sets no time" same "$(times "$T/2/p/g")" "${before:0:35} $stamp $stamp 644"

# A writer that waits holds its file's lock, and the helper must not wait for that with the
# directory's in hand.
partition locked 1,2,3 acks=1
must touch "$T/1/locked/f"
watch locked "$T/2/locked" $changes
freeze 3
in_background syncing append_synced "$T/2/locked/f" line
must within 30 holds "$T/2/locked/.state/leo" 1
must mv "$T/1/locked/f" "$T/1/locked/g"
must touch "$T/1/locked/new"
check "the rename of a file whose writer waits blocks no lookup" timeout -s KILL 10 test -e "$T/2/locked/new"
check "the writer is still waiting" waiting syncing
thaw 3
check "the rename is told once it has finished" within 30 grep -x 'MOVED_TO g' "$T/events.locked"

watch queue "$T/2/queue" $changes
freeze 1
must gives ok append 1 "$T/2/queue/f"
must gives ok write 1 'queued|'
must within 30 heard queue f
thaw 1
check "under acks=close a local append is raised again when it commits" within 30 heard queue f 2
must gives ok close 1

drain follower "$T/1/p/mark"
before=$(count follower f) begun=$(now_ms)
for i in {1..1000}; do echo "$i"; done >>"$T/1/p/f"
drain follower "$T/1/p/mark"
check "events are coalesced" test $(($(count follower f) - before)) -le $((($(now_ms) - begun) / 50 + 1))

for i in {1..25}; do echo x >>"$T/1/p/many.$i"; done
heard_all() { same "$(sort -u "$T/events.follower" | grep -c "MODIFY many")" 25; }
check "each of many files is heard" within 30 heard_all

watch bare "$T/3/pair" $changes
must append "$T/2/pair/f" far
check "a node without a replica hears" within 30 heard bare f
must append "$T/3/pair/own" near
drain bare "$T/1/pair/mark"
check "its own appends only once" same "$(count bare own)" 1
lead "$T/1/pair" 2
must append "$T/1/pair/f" farther
check "and from a new leader too" within 30 heard bare f 2
lead "$T/1/pair" 1
for replicas in 1,2,3 1,2; do
	must quietly isrfs reassign "$T/1/pair" --replicas $replicas
	drain bare "$T/1/pair/mark"
	before=$(count bare f)
	must append "$T/1/pair/f" moved
	check "and after a move to $replicas" within 30 heard bare f $((before + 1))
done

partition turn 1,2 rotate.bytes=100
must gives ok append 1 "$T/1/turn/f"
must append "$T/1/turn/f" "$(printf %0100d 0)"
must within 30 compgen -G "$T/1/turn/f.*"
watch turn "$T/1/turn/f" $changes
must gives ok write 1 'redirected|'
check "a local writer that rotation has redirected is heard in the new file" within 30 heard turn ''
must gives ok close 1

helper=$(inotify_process 2)
check "the helper holds neither the device nor the node's files" \
	not grep -E "fuse|$T" <(ls -l "/proc/$helper/fd")
check "ps does not take it for the node" same "$(ps -o args= -p "$helper" | xargs)" isrfs-inotify
check "the pid file names the node" holds "$T/c/2/isrfs.pid" "${pid[2]}"

catch_inotify_process 2
check "a call of the helper does not make the mount busy" umount --no-canonicalize "$T/2"
thaw 2
check "and the node then exits" exits 2 0
check "after its helper" gone "$helper"

start 2
must within 30 in_sync pair 1,2
must mount -i -o remount,bind,ro "$T/2"
must refused read-only "echo x >>$T/2/pair/f"
watch ro "$T/2/pair" $changes
must append "$T/1/pair/mark" mark
check "a mount that was made read-only afterwards hears" within 30 heard ro mark
catch_inotify_process 2
check "a node that is killed during such a call ends" end_node KILL 2 137
check "and so does its helper" within 30 gone "$helper"
must end_keeper 2

start 2
must kill -KILL "$(inotify_process 2)"
check "the loss of the helper is reported" within 30 explained 2 'isrfs-inotify has ended'
check "and the node carries on" append "$T/2/pair/f" after

# The sandbox has a mount namespace of its own, so this device is seen by nobody else.
stop 3
must cp "$(command -v isrfs)" "$T/isrfs"
must mkdir "$T/dev"
must mount -t tmpfs none "$T/dev"
must mknod -m 666 "$T/dev/fuse" c 10 229
must mount --bind "$T/dev/fuse" /dev/fuse
must chmod 755 "$T/c"
must chown -R 65534 "$T/c/3" "$T/3" "$T/1/pair/f"
as_user=(setpriv --reuid 65534 --regid 65534 --clear-groups)
"${as_user[@]}" "$T/isrfs" mount "$T/c/3" "$T/3" -f --set "boot.id.file=$T/boot.3" 2>>"$T/log.3" &
pid[3]=$!
must within 30 "${as_user[@]}" test -O "$T/3/pair/f"
watch user "$T/3/pair" $changes "${as_user[@]}"
must append "$T/1/pair/f" theirs
check "a mount that is not root's raises events too" within 30 heard user f
must chmod 777 "$T/1/pair"
must install -m 666 /dev/null "$T/1/pair/shared"
check "for the names in a partition that its user may write" within 30 grep -x 'CREATE shared' "$T/events.user"
must append "$T/1/pair/shared" ours
check "and for another's file that its user may write" within 30 heard user shared
check "which stays whole" holds "$T/1/pair/shared" ours
must chmod 1777 "$T/1/pair"
watch sticky "$T/3/pair" move,delete "${as_user[@]}"
must mv "$T/1/pair/shared" "$T/1/pair/moved"
must rm "$T/1/pair/moved"
check "and for another's names in a sticky partition" within 30 \
	holds "$T/events.sticky" "$(lines 'MOVED_FROM shared' 'MOVED_TO moved' 'DELETE moved')"
check "whose owner stays" same "$("${as_user[@]}" stat -c '%u %a' "$T/3/pair")" "0 1777"
finish

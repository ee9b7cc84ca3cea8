#!/bin/bash
# flock across hosts: who is let in, who waits, and every way in which a lock ends.
. "$(dirname "$0")/lib.sh"
cluster 3 --set node.timeout.ms=300000
partition p 1,2,3
must touch "$T/1/p/lock"
lock=([1]="$T/1/p/lock" "$T/2/p/lock" "$T/3/p/lock")

free() { flock -n "$@" true; }
taken() { flock -n -E 9 "$@" true; same "status $?" "status 9"; }

# hold NODE: a process, $holder, has the lock on that node when this returns.
hold() {
	rm -f "$T/held"
	(exec 7<"${lock[$1]}" && flock 7 && touch "$T/held" && exec sleep 600) &
	holder=$!
	disown
	must within 20 test -e "$T/held"
}

### Modes

exec 7<"${lock[1]}" 8<"${lock[2]}"
must flock 7
check "an exclusive lock keeps out another host" taken -s "${lock[2]}"
check "and another descriptor on its own" taken -s "${lock[1]}"
check "but not its duplicates" flock -n 7
check "flock -w gives up" same "$(flock -w 0.1 -E 9 "${lock[3]}" true; echo $?)" 9
must flock -s 7
check "made shared, it admits readers" flock -n -s 8
check "but no writer" taken "${lock[3]}"
check "nor can one of two readers become a writer" not flock -n 8
check "which costs it its lock, so the other can" flock -n 7
must flock -u 7
exec 8<&-
check "unlocking frees it, with nothing left by the one that gave up" free "${lock[2]}"

one_after_another() {
	local i
	for i in {1..30}; do free "${lock[i % 3 + 1]}" || return; done
}
check "a lock is free as soon as its holder has exited" one_after_another

### Waiting

must flock 7
{ exec 7<&-; flock "${lock[2]}" true; echo $? >"$T/status.waiter"; } &
env --default-signal flock "${lock[3]}" touch "$T/interrupted" 7<&- &
impatient=$!
disown
has_open() { [[ $(readlink "/proc/$1"/fd/*) == *"$2"* ]]; }
must within 20 has_open $impatient "${lock[3]}"
must kill -INT $impatient
check "Ctrl-C ends a wait" within 10 gone $impatient
check "a waiter waits" waiting waiter
exec 7<&-
check "until the last close" within 20 ended waiter 0
check "the interrupted one never ran" not test -e "$T/interrupted"

# Each takes the next number, which two holders at once would double.
must append "$T/1/p/numbers" 0
must append "$T/1/p/.state/config" acks=close
count() {
	local i
	for i in {1..10}; do
		# shellcheck disable=SC2016
		flock "$1" sh -c 'echo $(($(tail -n 1 "$0") + 1)) >>"$0"' "$1" || return
	done
}
for n in 1 2 3; do for each in a b; do in_background "$n$each" count "$T/$n/p/numbers"; done; done
for each in {1,2,3}{a,b}; do must within 60 ended "$each" 0; done
check "six processes on three hosts take turns" holds "$T/1/p/numbers" "$(seq 0 60)"

### What is not locked

must gives ok append 1 "${lock[1]}"
must gives ok lockf 1
check "an fcntl lock does not keep flock out" free "${lock[1]}"
check "a virtual file is refused" refused 'no locks' "flock -n $T/1/p/.state/hw true"
check "and that is explained" explained 1 'ENOLCK.*virtual file'

### Rotation

partition r 1,2,3 rotate.bytes=1MiB
must touch "$T/1/r/log"
exec 7<"$T/1/r/log"
must flock 7
must sh -c "seq 300000 >>$T/1/r/log"
must within 20 compgen -G "$T/2/r/log.*"
check "a rotation does not let another in" taken "$T/2/r/log"
exec 7<&-

### The holder's end

hold 1
must kill -KILL $holder
check "a killed holder's lock is released" flock -w 20 "${lock[2]}" true

hold 1
must mv "$T/2/p/lock" "$T/2/p/moved"
check "a lock follows its file" taken "$T/2/p/moved"
must mv "$T/2/p/moved" "$T/2/p/lock"
in_background heir flock "${lock[3]}" true
crash 1
check "it ends with its node" within 30 ended heir 0
kill -KILL $holder
start 1
check "and does not come back with it" flock -w 20 "${lock[2]}" true

hold 2
flock "${lock[2]}" true 2>/dev/null &
must within 20 has_open $! "${lock[2]}"
stop 2
check "a node that stops fails its waiters" not wait $!
check "and lets go" free "${lock[3]}"
kill -KILL $holder

### Queued lines

# They cannot be committed before node 2 is back, which takes far longer than unlocking.
must append "$T/1/p/.state/config" min.insync.replicas=3
must gives ok append 2 "$T/3/p/queue"
must gives ok flock 2
must gives ok write 2 'whole|half'
launch 2
must gives ok unlock 2
check "unlocking commits whole lines first" holds "$T/1/p/queue" whole
must gives ok write 2 'way|'
must gives ok close 2
check "and cuts none in two" grep -qP '\thalfway$' "$T/1/p/.from/start/.all"
finish

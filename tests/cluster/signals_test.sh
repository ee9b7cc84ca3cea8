#!/bin/bash
# Signals to callers that wait: none doubles a line, and a dying caller is let go.
. "$(dirname "$0")/lib.sh"
cluster 3 --set node.timeout.ms=300000 --set replica.lag.time.max.ms=300000 \
	--set delivery.timeout.ms=300000

# Each case has a partition of its own, so that one's wait says nothing about another's.
crowd=$(seq -f crowd-%g 0 19)
for name in handled twice exec KILL TERM QUIT INT; do partition $name 1,2,3; done
partition queued 1,2,3 acks=close
partition free 1,2
must quietly isrfs create "$T/1/crowd" --partitions 20 --replicas 1,2,3
for name in handled twice exec KILL TERM QUIT INT queued free $crowd; do must append "$T/1/$name/f" first; done

declare -A caller
# begin NAME COMMAND...: returns once the command's line is in the leader's log, where it waits.
begin() {
	env --default-signal "${@:2}" >"$T/said.$1" 2>&1 &
	caller[$1]=$!
	disown # Or the shell reports how it dies.
	must within 10 holds "$T/1/$1/.state/leo" 2
}
patient() { begin "$1" file_call signals "$T/1/$1/f"; }
released() { within 10 gone "${caller[$1]}"; } 2>/dev/null
ulimit -c 0

freeze 3
# On some kernels this caller holds a lock that much of its /proc directory needs.
begin exec file_call exec "$T/1/exec/f"
patient handled
must kill -USR1 "${caller[handled]}"
patient twice
must kill -USR1 "${caller[twice]}"

for signal in KILL TERM QUIT; do
	patient $signal
	must kill -$signal "${caller[$signal]}"
	check "SIG$signal releases a waiting writer" released $signal
done
patient INT
must kill -INT "${caller[INT]}"
check "so does Ctrl-C, even if it is handled" released INT
check "but not with EINTR, as the line was sent" holds "$T/said.INT" ETIMEDOUT
must kill -KILL "${caller[twice]}"
check "a fatal signal is noticed after a handled one" released twice

mkfifo "$T/calls"
exec 7<>"$T/calls"
lines "append 1 $T/1/queued/f" 'write 1 queued|' >&7
begin queued bash -c "exec descriptors <$T/calls"
must kill -KILL "${caller[queued]}"
check "a killed writer does not wait for its queue" released queued

for name in $crowd; do patient "$name"; done
check "waiting writers do not hold up another file" quietly timeout 10 bash -c "echo free >> $T/1/free/f"
check "nor readers of their own" holds "$T/1/handled/f" first
check "the writer that handled its signal still waits" not gone "${caller[handled]}"

thaw 3
check "until its line is committed" released handled
check "and then succeeds" holds "$T/said.handled" ok
check "a close inside exec ends too" within 10 holds "$T/said.exec" ok
for name in $crowd; do must released "$name"; done
for name in handled twice KILL TERM QUIT INT; do
	must append "$T/1/$name/f" last
	check "$name: the line is there once" holds "$T/2/$name/f" "$(lines first patient last)"
done

# With no majority, commands wait for 5 s. A caller that is killed first never learns the error.
freeze 2
freeze 3
must within 30 holds "$T/1/.cluster/controller" none
must quietly ls "$T/1"
asleep() { grep -q '^State:.*sleep' "/proc/$1/status" && grep -qE 'request_wait|fuse' "/proc/$1/wchan"; }
for command in "mkdir $T/1/late" "isrfs create $T/1/late --partitions 100"; do
	bash -c "exec $command" &
	caller[command]=$!
	must within 10 asleep $!
	must kill -TERM $!
	check "SIGTERM releases ${command%% /*}" released command
done
check "before its wait ran out" not grep -E 'EROFS' "$T/1/.cluster/errors"

file_call signals "$T/1/handled/f" >"$T/said.stopped" &
caller[stopped]=$!
must within 10 holds "$T/1/handled/.state/leo" 4
must kill -USR1 "${caller[stopped]}"
check "a node stops although a writer waits" end_node TERM 1 0
check "and releases it" released stopped
check "with an error that claims no outcome" grep -qxE 'ENOTCONN|ETIMEDOUT' "$T/said.stopped"
thaw 2
thaw 3
finish

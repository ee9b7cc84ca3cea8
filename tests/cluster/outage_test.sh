#!/bin/bash
# An outage is a pause, then an error that says what became of the line.
. "$(dirname "$0")/lib.sh"
cluster 3 --set node.timeout.ms=120000 --set replica.lag.time.max.ms=120000
partition p 1,3 min.insync.replicas=2 delivery.timeout.ms=3000
partition queue 1,3 min.insync.replicas=2 delivery.timeout.ms=3000 acks=close
partition patient 1,3 min.insync.replicas=2 delivery.timeout.ms=120000
partition lonely 3 delivery.timeout.ms=3000
for name in p queue patient lonely; do must touch "$T/1/$name/f"; done
must append "$T/1/p/f" before

freeze 3
check "a line that was sent and not committed is ETIMEDOUT" refused 'timed out' "echo unknown >>$T/2/p/f"
check "with its cause" explained 2 'p/f.*ETIMEDOUT'
thaw 3
check "appends resume" within 20 append "$T/2/p/f" after
check "that line is there once, or never" grep -qxE 'before (unknown )?after' <(paste -sd' ' "$T/1/p/f")

must within 20 in_sync p 1,3
must gives ok append 5 "$T/2/p/repeated"
freeze 3
must gives ETIMEDOUT write 5 'one|tw'
thaw 3
check "a buffer that is written again after ETIMEDOUT" within 20 gives ok write 5 'one|two|'
check "is stored once" holds "$T/1/p/repeated" "$(lines one two)"

must gives ok append 1 "$T/2/p/spliced"
must gives ok write 1 ab
must gives ok append 2 "$T/2/p/whole"
must gives ok append 3 "$T/2/queue/f"
crash 3
for name in p queue patient; do must within 20 holds "$T/2/$name/.state/isr" 1; done
in_background patient append "$T/2/patient/f" waited
check "acks=close queues a line" gives ok write 3 'queued|'
in_background lonely append "$T/1/lonely/f" refused

check "too few replicas is EROFS" gives EROFS write 1 'c|de'
check "with its cause" explained 2 'p/spliced.*EROFS.*(in.?sync|isr)'
# Were each to wait for delivery.timeout.ms, these would take five minutes.
check "further writes fail at once" refused '^100$' \
	"for i in {1..100}; do echo no >>$T/2/p/f; done 2>&1 | grep -c Read-only; false"
check "a whole line fails too" gives EROFS write 2 'refused|'
check "no leader is EROFS" within 20 grep -q Read-only "$T/errors.lonely"
check "a queue that still waits is ETIMEDOUT to fsync" gives ETIMEDOUT fsync 3
check "reading still works" grep -qx after "$T/1/p/f"
check "a patient writer is still waiting" waiting patient

# As a background job it ignores SIGINT until it has its handler.
file_call retry "$T/2/patient/retried" >"$T/said.retry" &
retrier=$!
must within 20 test -e "$T/1/patient/retried"
interrupted() { [[ -s $T/said.retry ]] || { kill -INT "$retrier" && false; }; }
must within 20 interrupted

start 3
check "it sees only a pause" within 30 ended patient 0
check "and its line is there" holds "$T/3/patient/f" waited
for name in p queue; do must within 30 in_sync "$name" 1,3; done
check "a descriptor that lost whole lines carries on" within 10 gives ok write 2 'taken|'
check "so does one that lost part of a line" gives ok write 1 'f|g|'
check "from the start of the next" holds "$T/1/p/spliced" g
check "and one whose queue waited" within 10 gives ok write 3 'later|'
must gives ok close 3
check "which has lost nothing" holds "$T/1/queue/f" "$(lines queued later)"
check "a write that is repeated after Ctrl-C succeeds" within 30 holds "$T/said.retry" "$(lines EINTR ok)"
check "and is there once" within 10 holds "$T/1/patient/retried" "$(lines one tw)"
check "what was refused is absent" same "$(cat "$T/1/p/whole" "$T/3/lonely/f")" taken
check "all of it" not grep -x no "$T/1/p/f"

must gives ok view 4 "$T/1/p/whole"
must rm "$T/3/p/whole"
check "a write to a removed file is ESTALE" gives ESTALE write 2 'unreadable|'
check "with its cause" explained 2 ESTALE
check "a replica's reader still reads it" gives ok read 4

crash 2
check "a stopped node's descriptor is ENOTCONN" gives ENOTCONN write 2 'late|'
crash 3
check "a change of names needs a majority" refused 'read-only|timed out' "mkdir $T/1/minority"
check "and says so" explained 1 'minority.*(controller|majority)'
start 2
check "with which it works again" within 30 mkdir "$T/1/majority"
finish

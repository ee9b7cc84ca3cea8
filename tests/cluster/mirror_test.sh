#!/bin/bash
# isrfs mirror, between two clusters, with the commands of docs/operations/mirrors.md.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/clients.sh"
. "$(dirname "$0")/mirrors.sh"
. "$(dirname "$0")/pages.sh"
page=operations/mirrors.md
cluster 3 --set min.insync.replicas=1
second_site 7
add_client web --allow 'orders:append,read'
add_client far --allow 'orders:read' --allow 'drop:append'
mount_client web 5
mount_client far 6
must quietly isrfs client add "$T/site" web "$T/7" --allow 'orders:read'
must cp -a "$T/site/clients/web" "$T/c/8"
start_client 8
S=$T/1/orders M=$T/7/orders

follow_source() {
	bash -c "exec $(block 7 'Running a mirror' 1 | sed "s,/mnt/source,$T/6,")" 2>"$T/said" &
	mirror=$!
}
stop_mirror() { kill -KILL "$mirror" && wait "$mirror"; } 2>/dev/null
mirror_once() { isrfs mirror "$T/2/$1" "$T/7/$1" && alike "$T/2/$1" "$T/7/$1"; }

# mirrored NAME: the source may still be rotating, so it may take more than one run.
mirrored() { within 30 mirror_once "$1"; }

partition orders 1,2,3 rotate.bytes=2KiB
must append "$T/5/orders/queue" 'job 1' 'job 2'
must quietly isrfs consume "$S/queue" --cursor workers
must quietly isrfs consume "$T/5/orders/queue" --cursor of-web
must append "$S/queue" 'job 3'
follow_source
check "a mirror reads through a client's mount" within 30 alike "$S" "$M"
check "and keeps a foreign client's name" same "$(jq -r .origin "$M/.from/start/.all.json" | uniq)" "$(lines 'client web' 'node 1')"
check "which is no client there" same "$(sed 1d "$T/7/.cluster/clients" | wc -l)" 1
check "it reports its lag" within 30 grep -q 'offset 3, lag' "$T/said"
check "and so do the metrics" grep -q '^isrfs_mirror_age_seconds{partition="orders"} [0-9]' "$T/7/.cluster/metrics"
for command in "echo x >>$M/queue" "touch $M/new" "rm $M/queue" "mv $M/queue $M/x" "chmod 600 $M/queue" \
	"echo rotate.bytes=1 >$M/.state/config"; do
	check "${command//$T/} is refused" refused 'not permitted' "$command"
done
check "and the cause is given" explained 7 'is a mirror'

must append "$S/log" first
must within 30 test -e "$M/log"
cat "$M/.follow/start/log" >"$T/followed" &
follower=$!
inotifywait -m -e modify "$M" >"$T/events" 2>&1 &
watcher=$!
must within 30 grep -q established "$T/events"
writer "$T/2/orders/log" w &
load=$!
for step in stop_mirror 'kill_node 7' 'crash 1' stop_mirror; do
	must advances w
	$step
	must advances w
	case $step in
	stop_mirror) follow_source ;;
	kill_node*) launch 7 ;;
	crash*) start 1 ;;
	esac
done
must eval "seq 2000 | dd of=$T/2/orders/log oflag=append conv=notrunc bs=1000 status=none"
must append "$T/2/orders/queue" 'job 4'
must touch "$T/stop"
wait $load
check "it has each record once, through crashes of itself and of both sides" within 60 alike "$S" "$M"
check "a stream on the mirror follows the rotations" within 30 cmp "$T/followed" "$S/.from/start/log"
check "and inotify tells of appends" within 30 grep -q 'MODIFY queue$' "$T/events"
kill $follower $watcher
stop_mirror

check "the page's release" follow 7 'Moving to the second site' 1
check "consumers carry on" same "$(follow 7 'Moving to the second site' 2)" "$(lines 'job '{3,4})"
check "a client's too, under the same name" same "$(isrfs consume "$T/8/orders/queue" --cursor of-web)" "$(lines 'job '{3,4})"
must eval "seq 1000 >>$M/new"
check "it takes writes, and rotates again" within 30 holds "$M/new" ''
check "and is a mirror no more" refused 'holds something else' "isrfs mirror $S $M"
check "nor released twice" refused 'not a mirror' "isrfs mirror --release $M"
check "the history has both" same "$(grep -oP '\t\K(mirror|release) orders' "$T/7/.cluster/history" | xargs)" 'mirror orders release orders'

partition drop 1,2,3
check "a client needs the right to read" refused 'no right' "isrfs mirror $T/6/drop $T/7/drop"
check "and cannot be the target" refused 'cannot be the target' "isrfs mirror $S $T/6/new"
check "a partition is not its own mirror" refused itself "isrfs mirror $T/1/drop $T/2/drop"

partition names 1,2,3 rotate.bytes=10
N=$T/2/names
for name in a b c chain; do must append "$N/$name" "in $name"; done
must append "$N/chain" 'long enough to be rotated'
must quietly isrfs consume "$N/a" --cursor stays
must quietly isrfs consume "$N/b" --cursor goes
must append "$N/chain" live
must mirrored names
must quietly isrfs consume "$T/7/names/c" --cursor local
must eval "mv $N/a $N/t && mv $N/b $N/a && mv $N/t $N/b && rm $N/c && echo anew >>$N/c && echo brief >>$N/t && rm $N/t"
must append "$N/chain" 'rotated, and then removed'
must append "$N/chain" next
must eval "grep -lE 'live|then removed' $N/chain.* | xargs rm"
must append "$N/.state/cursors" 'goes delete'
must append "$N/.state/config" framing=write
must chown 100 "$N/a"
must eval "isrfs mirror $N $T/7/names >$T/said"
check "it tells of the records that rm took before they were copied" grep -q 'rm took 2 records' "$T/said"
check "a cursor that was made in a mirror stays" append "$T/7/names/.state/cursors" 'local delete'
check "swaps, removals, attributes and settings are repeated" within 30 alike "$N" "$T/7/names"
check "and a rotation chain goes on across a removal" cmp "$N/.from/start/chain" "$T/7/names/.from/start/chain"
check "another source is refused" refused 'another partition' "isrfs mirror $S $T/7/names"
must eval "rm -r $N && mkdir $N"
check "and so is one that was made again" refused 'made again' "isrfs mirror $N $T/7/names"

partition moves 1,2,3 rotate.bytes=20
V=$T/2/moves
must append "$V/q" 0
must append "$V/early" 1
must quietly isrfs consume "$V/q" --cursor theirs
must mirrored moves
must quietly isrfs consume "$T/7/moves/q" --cursor ours
must eval "mv $V/q $V/q.5 && mv $V/early $V/q && mv $V/q $V/q.4 && echo 2 >>$V/q && mv $V/q $V/q.3"
must eval "echo 3 >$V/new && mv $V/new $V/q && mv $V/q $V/q.2"
must append "$V/q" '4, which is then rotated'
must append "$V/q" 5
must eval "mv $V/q $V/q.1 && echo 6 >>$V/q && echo other >>$V/other"
must quietly isrfs mirror "$V" "$T/7/moves"
check "a mirror's cursor gets the files that bore its name only between two runs" \
	same "$(isrfs consume "$T/7/moves/q" --cursor ours)" "$(lines 1 2 3 '4, which is then rotated' 5 6)"

must eval "seq 998 | xargs -P 4 -I @ isrfs consume $T/7/moves/other --cursor many-@ >/dev/null"
must quietly isrfs consume "$V/q" --cursor one-too-many
check "a limit of the target ends a mirror that follows" refused '1,000 cursors' "timeout 60 isrfs mirror $V $T/7/moves --follow"

partition chained 1,2,3 rotate.bytes=20
W=$T/2/chained
must append "$W/q" 0
must mirrored chained
must quietly isrfs consume "$T/7/chained/q" --cursor ours
must mv "$W/q" "$W/moved"
must quietly isrfs mirror "$W" "$T/7/chained"
must append "$W/moved" '1, which is then rotated'
must append "$W/moved" 2
must rm "$W"/moved.2*
must quietly isrfs mirror "$W" "$T/7/chained"
check "and goes on with the successor of a file that was rotated and removed between two" \
	same "$(isrfs consume "$T/7/chained/q" --cursor ours 2>/dev/null)" 2

partition fast 1,2,3 rotate.bytes=1 retention.bytes=1
expired() { (($(grep -c "expire $1/" "$T/2/.cluster/history") >= $2)); }
for line in one two; do must append "$T/2/fast/f" $line; done
must within 30 expired fast 1
check "a first copy begins with what is kept" mirrored fast
must append "$T/2/fast/f" three
must within 30 expired fast 2
check "expiry is repeated" mirrored fast
for line in four five; do must append "$T/2/fast/f" $line; done
must within 30 expired fast 4
check "a source that outran it stops a mirror" refused outran "isrfs mirror $T/2/fast $T/7/fast"
check "which keeps what it had" holds "$T/7/fast/.from/start/f" three

partition audit 1,2,3 retention.lock=true retention.ms=1s
must append "$T/2/audit/f" one
must mirrored audit
must append "$T/2/audit/.state/config" rotate.bytes=1
must within 30 expired audit 1
check "a locked mirror outlives the expiry of a file that it took for live" quietly isrfs mirror "$T/2/audit" "$T/7/audit"
check "and removes it in its own time" mirrored audit
must isrfs mirror --release "$T/7/audit"
check "the lock outlasts the release" refused 'not permitted' "rm $T/7/audit/f"

partition cut 1,2
must append "$T/2/cut/f" shared
must mirrored cut
stop 2
must within 30 holds "$T/1/cut/.state/isr" 1
must append "$T/1/cut/f" only-on-1
must quietly isrfs mirror "$T/1/cut" "$T/7/cut"
crash 1
start 2
must within 30 holds "$T/2/cut/.state/leader" none
must within 30 isrfs elect "$T/2/cut" --unclean
check "a source that was cut stops a mirror" refused 'was cut' "isrfs mirror $T/2/cut $T/7/cut"
must within 30 append "$T/2/cut/f" replacement more
check "also once it has grown again" refused 'was cut' "isrfs mirror $T/2/cut $T/7/cut"
check "and the mirror keeps the lost record" holds "$T/7/cut/f" "$(lines shared only-on-1)"
finish

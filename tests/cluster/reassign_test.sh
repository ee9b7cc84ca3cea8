#!/bin/bash
# A partition moves while it is in use, and the move outlives the command that began it.
. "$(dirname "$0")/lib.sh"
cluster 4
partition p 1,2,3
seq 300000 >"$T/numbers"
must cp "$T/numbers" "$T/1/p/old"
must touch "$T/1/p/f"
stores() { compgen -G "$(data_dir "$1")/partitions/p.*"; }
reassign() { timeout 60 isrfs reassign "$T/2/p" --replicas "$1" >"$T/said" 2>>"$T/progress"; }

# reader N: follows the file through one descriptor, whose end must never fail or move back.
reader() { until [[ -e $T/stop ]]; do cat && sleep 0.02; done <"$T/$1/p/f" >"$T/read.$1" 2>"$T/read-errors.$1"; }

load=() followers=()
for n in 1 4; do
	writer "$T/$n/p/f" "w$n" &
	load+=($!)
	reader "$n" &
	load+=($!)
	cat "$T/$n/p/.follow/start/f" >"$T/followed.$n" &
	followers+=($!)
	must advances "w$n"
done
exec 3<"$T/1/p/old" 4>>"$T/1/p/held"

check "it moves" reassign 4,2,3
check "and says so" holds "$T/said" "p: on 4,2,3, with min.insync.replicas=2"
check "every node knows at once" same "$(cat "$T"/1/p/.state/{ar,isr,leader})" "$(lines 4,2,3 2,3,4 4)"
check "the old replica is deleted" within 20 not stores 1
check "a descriptor on its node still reads" cmp "$T/numbers" - <&3
check "and writes" eval 'echo after >&4'
exec 3<&- 4>&-
check "the new one has the bytes" grep -rqs 299999 "$(data_dir 4)/partitions"

check "it shrinks" reassign 3
check "and so does the factor" grep -qx replication.factor=1 "$T/2/p/.state/config"
check "it grows, onto nodes that had it before" reassign 2,1,3
for n in 1 4; do must advances "w$n"; done
touch "$T/stop" && wait "${load[@]}"
for n in 1 4; do
	check "the writer on node $n saw no error" holds "$T/errors.w$n" ""
	check "nothing of it is lost" intact "$T/2/p/f" "w$n"
	check "the reader there saw none" holds "$T/read-errors.$n" ""
	check "and read the file as it is" prefix "$T/read.$n" "$T/2/p/f"
	check "so did a reader of .follow" within 20 cmp "$T/followed.$n" "$T/2/p/f"
done
kill "${followers[@]}" && wait "${followers[@]}"

stop 4
isrfs reassign "$T/2/p" --replicas 4,1,3 2>"$T/progress" &
check "a move to a node that is down waits, and says why" within 20 grep 'node 4 is not copying' "$T/progress"
kill $! && wait $!
check "it outlives its command" grep -q 'Replicas: 2,1,3,4.*Target: 4,1,3' <(isrfs describe "$T/2/p")
check "the partition takes writes meanwhile" append "$T/2/p/f" meanwhile
must quietly isrfs create "$T/2/t" --partitions 10 --replicas 1
moving() { same "$(isrfs describe "$T/2/t" | grep -c Target:)" "$1"; }
isrfs reassign "$T/2/t" --replicas 4 2>"$T/progress" &
must within 20 grep 't-0: .* not copying' "$T/progress"
kill $! && wait $!
check "a topic moves eight partitions at a time" moving 8
check "and a second run takes in the rest" quietly timeout 60 isrfs reassign "$T/2/t" --replicas 3
check "to the last" holds "$T/2/t-9/.state/ar" 3
check "it is undone" reassign 2,1,3
check "with the old replicas untouched" same "$(cat "$T"/2/p/.state/{ar,isr})" "$(lines 2,1,3 1,2,3)"

isrfs reassign "$T/2/p" --replicas 4,1,3 2>"$T/progress" &
must within 20 holds "$T/2/p/.state/ar" 2,1,3,4
kill $! && wait $!
start 4
check "a move that nobody watches finishes" within 30 holds "$T/2/p/.state/ar" 4,1,3
check "with every byte" cmp "$T/numbers" "$T/4/p/old"

check "an unknown node is refused" refused 'no node 9' "isrfs reassign $T/2/p --replicas 1,9"
check "and one named twice" refused 'different node ids' "isrfs reassign $T/2/p --replicas 1,1"
check "and an unknown partition" refused "no partition or topic 'q'" "isrfs reassign $T/2/q --replicas 1"
check "and a mount point alone" refused 'no name follows' "isrfs reassign $T/2 --replicas 1"
check "none of which changes anything" holds "$T/2/p/.state/ar" 4,1,3
finish

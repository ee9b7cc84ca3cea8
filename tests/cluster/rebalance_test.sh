#!/bin/bash
# isrfs rebalance evens out replicas and leaders under load, and the lead returns by itself.
. "$(dirname "$0")/lib.sh"
cluster 3
must quietly isrfs create "$T/1/t" --partitions 12 --replicas 1,2
for i in $(seq 0 11); do must append "$T/1/t-$i/f" "first $i"; done
writer "$T/3/t-0/f" w &
load=$!
must advances w

# counts FILTER: how often each node appears in that part of the descriptions.
counts() { isrfs describe "$T/2" --json | jq -c "[.[] | $1] | group_by(.) | map(length)"; }
rebalance() { timeout 120 isrfs rebalance "$T/2" "$@" >"$T/said" 2>"$T/warned"; }

check "a dry run prints the plan" eval "rebalance --dry-run && grep -q '^t-0: from 1,2 to ' $T/said"
check "and changes nothing" same "$(counts '.replicas[]')" '[12,12]'
check "it runs" rebalance
check "the replicas are even" same "$(counts '.replicas[]')" '[8,8,8]'
check "and the leaders" same "$(counts .leader)" '[4,4,4]'
check "each partition has its lines" same "$(cat "$T"/3/t-*/f | grep -c ^first)" 12
check "a second run has nothing to do" eval "rebalance && holds $T/said 'nothing to move'"

P=$T/2/t-0
IFS=, read -r first second <"$P/.state/ar"
lead "$P" "$second"
check "it takes back a deliberate election" eval "rebalance && holds $P/.state/leader $first"
touch "$T/stop" && wait $load
check "the writer saw no error" holds "$T/errors.w" ""
check "nothing is lost" intact "$T/1/t-0/f" w

P=$T/$second/t-0
must append "$P/.state/config" leader.return.ms=200
stop "$first"
must within 10 holds "$P/.state/leader" "$second"
check "what is not in sync stays" grep -q 't-0 stays as it is' <(isrfs rebalance "$T/$second" --dry-run 2>&1)
start "$first"
check "the lead returns by itself" within 30 holds "$P/.state/leader" "$first"
check "a partition is refused" refused 'not a mount point' "isrfs rebalance $P"

# A full pipe holds it between making its plan and carrying it out, until $T/go exists.
held_up() {
	set -o pipefail
	{
		dd if=/dev/zero of=/dev/stdout oflag=nonblock bs=4096 2>/dev/null
		isrfs rebalance "$T/1"
	} | { within 60 test -e "$T/go" && cat >/dev/null; }
}
must quietly isrfs node add "$T/c" "$(address 4)" "$T/1"
must quietly isrfs create "$T/1/z" --replicas 1,2,4
must quietly timeout 60 isrfs reassign "$T/1/t" --replicas 1
in_background stale held_up
must within 20 grep 'z stays' "$T/errors.stale"
must quietly timeout 60 isrfs reassign "$T/1/t" --replicas 1,2,3
must touch "$T/go"
check "a plan that an operator has overtaken ends" within 60 ended stale 0
check "and takes no replica away" same "$(counts '.replicas | length')" '[13]'

# Node 4 does not start, so the replicas of node 2 have nowhere to go.
isrfs node remove 2 "$T/1" 2>"$T/progress" &
must within 20 grep 'left to move' "$T/progress"
kill $! && wait $!
check "it leaves the partitions of a leaving node to the removal" rebalance
check "and says so" grep -q 't-0 stays as it is.*leaving' "$T/warned"
finish

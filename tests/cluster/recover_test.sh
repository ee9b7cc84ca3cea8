#!/bin/bash
# A wiped node is replaced; then a majority is lost for good, and the cluster is recovered.
. "$(dirname "$0")/lib.sh"

members() { same "$(sed 1d "$T/$1/.cluster/nodes" | cut -f1,3 | tr '\t\n' ': ')" "$2 "; }

cluster 3
partition p 1,2,3
partition lone 3
must append "$T/1/p/f" kept
crash 3
must rm -r "$(data_dir 3)"
launch 3
check "a wiped node exits" exits 3 1
check "and prints the command" grep -q "isrfs node replace 3 $T/c $T/3" "$T/log.3"
check "its last replica stands in the way" refused 'last replica.*\(lone\)' \
	"isrfs node replace 3 $T/c $T/1"
check "of a removal too" refused 'last replica.*\(lone\)' "isrfs node remove 3 $T/1"
check "as the majority does of another" refused 'no majority' "isrfs node remove 2 $T/1"
must rmdir "$T/1/lone"

check "then it is replaced" quietly isrfs node replace 3 "$T/c" "$T/1"
check "but not twice" refused 'already being replaced' "isrfs node replace 3 $T/c $T/1"
check "at its own address" grep -q "^4.$(address 3)" "$T/2/.cluster/nodes"
start 4
check "the fresh node takes over its replica" within 30 in_sync p 1,2,4
check "and its vote" within 30 members 4 '1:yes 2:yes 4:yes'
check "with every line" holds "$T/4/p/f" kept

for n in 5 6; do must quietly isrfs node add "$T/c" "$(address $n)" "$T/1"; done
start 5 6
must within 30 members 1 '1:yes 2:yes 4:yes 5:yes 6:yes'
partition far 5,6
must append "$T/1/far/f" doomed
check "a running node is not recovered" refused 'stop this node first' "isrfs recover -y $T/c/1"
stop 1
check "nor a cluster that has its majority" refused 'no majority is lost' "isrfs recover -y $T/c/1"

must append_synced "$T/2/p/f" missed
must within 10 in_sync p 2,4
for n in 4 5 6; do crash $n; done
check "nor from a survivor that is behind" refused 'node 2 has newer' "isrfs recover -y $T/c/1"
start 1
stop 2
check "it says what may be lost, and asks" refused 'not confirmed' \
	"isrfs recover $T/c/2 <<<no >$T/said"
check "naming the nodes" grep -q 'node 5 .* SHUT OUT' "$T/said"
check "and the partitions" grep -qzE 'EVERY LINE[^:]*:\s+far\s' "$T/said"
late_yes() { within 60 test -e "$T/answer" && echo yes; }
recover_late() { late_yes | isrfs recover "$T/c/2" >"$T/asked"; }
in_background late recover_late
must within 30 grep -q 'go ahead' "$T/asked"
start 4
must touch "$T/answer"
check "a node that returns while it asks stops it" within 30 ended late 1
check "as it makes a majority" grep -q 'no majority is lost' "$T/errors.late"
crash 4
must quietly isrfs recover "$T/c/2" <<<yes

start 2
check "the other survivor follows, and votes again" within 30 members 1 '1:yes 2:yes'
check "and catches up" within 30 in_sync p 1,2
check "appends work" append "$T/1/p/f" after
check "after all that was committed" holds "$T/1/p/f" "$(lines kept missed after)"
check "a partition that had no survivor takes them too" append "$T/1/far/f" anew
check "from empty" holds "$T/1/far/f" anew
check "the cluster is healthy" quietly isrfs health "$T/2" --wait 30s

for n in 4 5 6; do launch $n; done
for n in 4 5 6; do check "lost node $n is shut out when it returns" exits $n 1; done
check "and says why" grep -q 'node 5 was removed' "$T/log.5"
check "as do the survivors" within 10 grep -qE 'node [456], which was removed' "$T"/log.[12]

must quietly isrfs node add "$T/c" "$(address 7)" "$T/1"
crash 1
crash 2
start 7
check "a newcomer that reaches nobody shows no empty tree" refused 'input/output' "ls $T/7"
start 1 2
check "and joins once it does" within 30 grep -qx after "$T/7/p/f"
finish

#!/bin/bash
# One node grows to three and to seven, and shrinks to one again, under a writer.
. "$(dirname "$0")/lib.sh"

# voters NODE IDS: by that node's account, these vote.
voters() { same "$(awk '$3 == "yes" { print $1 }' "$T/$1/.cluster/nodes" | paste -sd,)" "$2"; }
members() { same "$(sed 1d "$T/$1/.cluster/nodes" | cut -f1 | paste -sd,)" "$2"; }
add() { must quietly isrfs node add "$T/c" "$(address "$1")" "$T/$2"; }
removes() { timeout 60 isrfs node remove "$1" "$T/$2" >"$T/said" 2>&1 || ! cat "$T/said"; }

cluster 1 --set node.timeout.ms=5s
partition p 1
writer "$T/1/p/f" first &
load=$!
must advances first

check "the last node stays" refused 'last node' "isrfs node remove 1 $T/1"
add 2 1
add 3 1
check "a new node has the settings of the others" grep -qx node.timeout.ms=5000 "$T/c/3/isrfs.conf"
check "nodes that have not started cost no majority" mkdir "$T/1/early"
check "and get no replica" holds "$T/1/early/.state/ar" 1
start 2 3
check "once started they vote" within 30 voters 3 1,2,3
must mkdir "$T/3/later"
check "and new partitions get three replicas" grep -qx replication.factor=3 "$T/3/later/.state/config"
must quietly timeout 60 isrfs reassign "$T/1/p" --replicas 1,2,3
must cp -r "$T/c/1" "$T/copy"
must rm -r "$T/copy/data"
must mkdir "$T/empty"
check "wiped, and out of its peers' reach, the first node does not found the cluster again" \
	refused 'wiped.*node replace 1' "isrfs mount -f $T/copy $T/empty --set listen=127.0.0.1:7419"
writer "$T/3/p/f" second &
load="$load $!"

must quietly isrfs init "$T/other"
check "a duplicate address is refused" refused 'node 2 is already at' \
	"isrfs node add $T/c $(address 2) $T/1"
check "so is another cluster's directory" refused 'another cluster' \
	"isrfs node add $T/other $(address 4) $T/1"
check "a node's directory" refused 'node 1 alone' "isrfs node add $T/c/1 $(address 4) $T/1"
check "a path that is no mount" refused 'not an isrfs mount' "isrfs node add $T/c $(address 4) $T/c"
check "an unknown id" refused 'no node 9' "isrfs node remove 9 $T/1"
check "and replacing a node that is up" refused 'is up' "isrfs node replace 2 $T/c $T/1"
check "none of which changes the cluster" members 1 1,2,3
check "or writes a directory" test ! -e "$T/c/4" -a ! -e "$T/other/4"

add 4 2
must rm -r "$T/c/4"
add 4 2
check "an add that lost its directory can be run again" members 2 1,2,3,4
for n in 5 6 7; do add $n 2; done
start 4 5 6 7
for n in 3 7; do must within 30 settled $n; done
check "of seven, the first five vote" within 30 voters 7 1,2,3,4,5
check "a newcomer reads what was there" within 10 grep -qx 'first 1' "$T/7/p/f"

must advances first
touch "$T/stop"
# shellcheck disable=SC2086
wait $load
must rm "$T/stop"
writer "$T/7/p/f" third &
load=$!

check "the first controller is removed, from its own mount" removes 1 1
check "it stops by itself" exits 1 0
check "a stand-by gets its vote" within 30 voters 7 2,3,4,5,6
launch 1
check "the removed node does not start again" exits 1 1
check "and says why" grep -q 'isrfs: node 1 was removed' "$T/log.1"
check "removing it again is no error" removes 1 7

crash 2
check "a dead node is removed" removes 2 7
launch 2
check "when it returns it is told, and exits" exits 2 1
check "saying why" grep -q 'node 2 was removed' "$T/log.2"

for n in 3 4 5 6; do
	check "node $n is removed" removes $n 7
	must exits $n 0
	((n != 5)) || check "two nodes draw a warning" grep -q 'must both be up' "$T/said"
done
check "one node is left" members 7 7
check "with the only vote" voters 7 7
check "and every partition" holds "$T/7/p/.state/ar" 7
must advances third
touch "$T/stop" && wait $load
for name in first second third; do
	check "the $name writer saw no error" holds "$T/errors.$name" ""
	check "and lost nothing" intact "$T/7/p/f" $name
done
stop 7
start 7
check "it restarts alone" within 30 mkdir "$T/7/last"
finish

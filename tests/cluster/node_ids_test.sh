#!/bin/bash
# A cluster that has given out 64 ids goes on. Node 68 then has the place of node 4, and nothing
# else of it. Most of the founders never start.
. "$(dirname "$0")/lib.sh"
init_cluster 64
start 1 2 3 4 5
up() { grep -qP "^$2\t.*\tup\t" "$T/$1/.cluster/nodes"; }
for n in 1 2 3 4 5; do must within 30 up 1 "$n"; done
partition p 1,2,3
must within 10 append "$T/4/p/f" old
check "a 65th member is refused" refused 'limit of 64 nodes' "isrfs node add $T/c $(address 65) $T/1"

stop 5
cp -a "$T/c/4" "$T/old"
must quietly timeout 60 isrfs node remove 4 "$T/1"
must exits 4 0
check "the next free id is given out" grep -q 'Added node 68,' <(isrfs node add "$T/c" "$(address 4)" "$T/1")
check "the old data directory is not the new node's" refused 'belongs to node 4 of this cluster' \
	"isrfs mount -f $T/c/68 $T/4 --set data.dir=$T/old/data"
start 68
check "it joins" within 30 up 1 68
check "and is listed last" grep -q '^68' <(tail -n 1 "$T/1/.cluster/nodes")
must within 10 append "$T/68/p/f" new
check "each record keeps its origin" same \
	"$(grep -o '"origin":"[^"]*"' "$T/1/p/.from/start/.all.json" | cut -d '"' -f 4 | paste -sd,)" 'node 4,node 68'

check "the old id names nobody" refused 'no node 4' "isrfs reassign $T/1/p --replicas 1,2,4"
check "nor removes anybody" grep -q 'already been removed' <(isrfs node remove 4 "$T/1")
check "the new one takes a replica" quietly timeout 60 isrfs reassign "$T/68/p" --replicas 68,1,2
check "in sync" within 30 in_sync p 1,2,68
lead "$T/1/p" 68
must append "$T/68/p/.state/config" retention.ms=30d
check "history names it" grep -qP '\tnode 68\t0\t.*retention' "$T/1/.cluster/history"
check "verify finds it" grep -q 'on node 68' <(isrfs verify "$T/1/p")
check "the old certificate is refused" refused 'node 4 was removed' \
	"isrfs mount -f $T/old $T/4 --set listen=$(address 65)"

start 5
check "a node that was away writes through it" within 30 append "$T/5/p/f" late
check "and knows its id" within 30 up 5 68
check "renew covers it" grep -q 'to node 68 at' <(isrfs renew "$T/c" 68)
check "but not the old one" refused 'node 4 has been removed' "isrfs renew $T/c 4"
crash 68 && start 68
check "it starts again" within 30 in_sync p 1,2,68
finish

#!/bin/bash
# A removal that must wait says for what, and never costs the majority.
. "$(dirname "$0")/lib.sh"
cluster 2
partition p 1,2
must quietly isrfs node add "$T/c" "$(address 3)" "$T/1" --witness
start 3
must within 30 grep -P '^3\t[^\t]*\tyes' "$T/1/.cluster/nodes"
must quietly isrfs node add "$T/c" "$(address 4)" "$T/1"

remove() { timeout 120 isrfs node remove 2 "$T/1" >"$T/said"; }
in_background removal remove
check "it names the node that is to take the replica" within 20 grep 'nodes.* down: 4' "$T/errors.removal"
stop 3
must quietly timeout 60 isrfs reassign "$T/1/p" --replicas 1
check "and then the voter that is down" within 30 grep 'voters.* down: 3' "$T/errors.removal"
check "the majority stands meanwhile" mkdir "$T/1/q"
start 3
check "it ends when the voter is back" within 60 ended removal 0
must exits 2 0
finish

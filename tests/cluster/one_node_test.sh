#!/bin/bash
# The smallest cluster: one node is its own majority and its own ISR.
. "$(dirname "$0")/lib.sh"
cluster 1
must mkdir "$T/1/p"
P=$T/1/p
check "it takes a line" append "$P/f" one
check "as the only replica" same "$(cat "$P"/.state/{ar,isr,leader,hw})" "$(lines 1 1 1 1)"
check "more replicas than nodes are refused" refused . "isrfs create $T/1/q --set replication.factor=3"
check "and make nothing" test ! -e "$T/1/q"

crash 1
start 1
check "a crash loses nothing" holds "$P/f" one
check "it leads again by itself" append "$P/f" two
check "in a new epoch" same "$(cut -d' ' -f2 "$P/.state/leader-epoch-cache")" "$(lines 0 1)"

must append_synced "$P/f" three
crash 1
new_boot 1
start 1
check "after a reboot too" append "$P/f" four
check "with every line" holds "$P/f" "$(lines one two three four)"

for n in 2 3; do must quietly isrfs node add "$T/c" "$(address $n)" "$T/1"; done
partition brief 1 rotate.bytes=4 retention.ms=1s
must append "$T/1/brief/f" first
check "nodes that have yet to start do not hold up retention" within 20 holds "$T/1/brief/.from/start/f" ""
finish

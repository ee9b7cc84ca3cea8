#!/bin/bash
# A leader's uplink is overloaded by writers and readers; then its port drops long packets.
. "$(dirname "$0")/lib.sh"
on_hosts 3
for n in 1 2 3; do
	must on hub ip link set "port$n" mtu 9000
	must on "$n" ip link set eth0 mtu 9000 gso_max_segs 1
done
cluster 3
partition read 1,2
for i in 1 2 3 4; do partition "p$i" 1,2,3; done
yes "$(printf %099d 0)" | head -c 500000 >"$T/lines"
must cp "$T/lines" "$T/1/read/f"

throttle_from 1 20mbit
jobs=()
for i in 1 2 3 4; do
	dd if="$T/lines" of="$T/1/p$i/f" bs=1M status=none &
	jobs+=($!)
	cmp "$T/lines" "$T/3/read/f" &
	jobs+=($!)
done
check "a line gets through" append "$T/3/p1/other" line
for job in "${jobs[@]}"; do check "a writer or reader succeeds" wait "$job"; done
unthrottle 1
for i in 1 2 3 4; do check "a batch that came in pieces is whole" cmp "$T/lines" "$T/3/p$i/f"; done

must on hub ip link set port1 mtu 1500
long=$(printf %03000d 0)
check "a long line is written, after a failover" append "$T/2/p1/long" "$long"
check "the leader has changed" within 30 grep -qx '[23]' "$T/2/p1/.state/leader"
blames_the_link() { isrfs health "$T/$1" 2>&1 | grep -q 'between node 1 and nodes 2,3, but data does not'; }
for n in 1 2 3; do check "health on node $n names the link" within 30 blames_the_link $n; done

must on hub ip link set port1 mtu 9000
check "the node rejoins once its port is mended" within 60 quietly isrfs health "$T/1"
check "and has the line once" holds "$T/1/p1/long" "$long"
finish

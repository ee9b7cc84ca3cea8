#!/bin/bash
# isrfs verify finds damage that no reader has met, mends what it can, and says what it cannot.
. "$(dirname "$0")/lib.sh"
on_disks 200M 3
cluster 3
partition p 1,2,3
partition alone 2
seq 500000 >"$T/numbers"
must cp "$T/numbers" "$T/1/p/big"
for i in $(seq 20); do must append "$T/1/p/small" "line $i"; done
must append_synced "$T/1/p/small" end
must append "$T/1/alone/f" irreplaceable
replica() { echo "$(data_dir "$1")"/partitions/p.*; }
verify() { timeout 120 isrfs verify "$@" >"$T/said"; }
said() { grep -qE "$1" "$T/said" || ! cat "$T/said"; }
committed() { for n in 1 2 3; do holds "$T/$n/p/.state/hw" 500021 || return; done; }
must within 10 committed

check "a sound cluster passes" verify "$T/1"
check "each replica is named" said "^p on node 3: 500021 records, $(cat "$T"/1/p/* | wc -c) bytes, sound"
check "and the sum" said '^4 of 4 replicas checked.* 0 mended, 0 not'

must flip 1 499999
must flip_at "$(replica 2)"/0*.journal 500
must rm "$(replica 3)/2.data"
check "a flipped byte, a damaged entry and a deleted file are mended" verify "$T/2/p"
for n in 1 2 3; do check "node $n is named" said "^p on node $n: .* 1 damaged and mended"; done
check "the bytes are right again" cmp "$T/numbers" "$(replica 1)/1.data"
check "a second run finds nothing" eval "verify $T/2/p && said ' 0 mended, 0 not'"
must within 30 in_sync p 1,2,3

disk_reads() { sed -n 's/^read_bytes: //p' "/proc/${pid[3]}/io"; }
must sync -f "$T/disk.3"
must cmp "$T/numbers" "$T/3/p/big"
before=$(disk_reads)
must verify "$T/1/p"
check "it reads the disk, though the file is in memory" test $(($(disk_reads) - before)) -ge "$(wc -c <"$T/numbers")"

must flip 2 irreplaceable
check "damage to the only copy fails it" not verify "$T/1"
check "and is named" said '^alone on node 2: .* 1 damaged and NOT mended'
check "the rest is still checked" said '^4 of 4 replicas checked.* 0 mended, 1 not'

stop 3
check "a node that is down fails it" not verify "$T/1/p"
check "and is named" said '^p on node 3: NOT checked: the node does not answer'
check "an unknown name is refused" refused "no partition or topic 'q'" "isrfs verify $T/1/q"
finish

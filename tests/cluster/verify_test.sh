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
check "the replicas are compared" said '^p: 3 replicas agree'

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

# forge FILE WORD: adds the CRC's polynomial to the word's first bytes, so every checksum still fits.
forge() {
	python3 -I - "$@" <<'END'
import sys
with open(sys.argv[1], "r+b") as file:
    at = file.read().index(sys.argv[2].encode())
    file.seek(at)
    file.write(bytes(a ^ b for a, b in zip(sys.argv[2].encode(), b"\xf1\x76\xec\x05\x01")))
END
}
check "a removed file is no difference" eval "cp $T/numbers $T/1/p/gone && rm $T/1/p/gone && verify $T/1/p"
must forge "$(replica 3)/1.data" 499999
check "bytes that were changed to fit their checksums fail it" not verify "$T/1/p"
check "though the replica seems sound" said '^p on node 3: .* sound'
check "the partition is named" said '^p: the replicas DIFFER'
check "and the odd replica stands out" same "$(awk '/^  node/ { print $3 }' "$T/said" | uniq -c | awk '{ print $1 }')" "$(lines 2 1)"

must flip 2 irreplaceable
check "damage to the only copy fails it" not verify "$T/1"
check "and is named" said '^alone on node 2: .* 1 damaged and NOT mended'
check "the rest is still checked" said '^4 of 4 replicas checked.* 0 mended, 1 not'

stop 3
check "a node that is down fails it" not verify "$T/1/p"
check "and is named" said '^p on node 3: NOT checked: the node does not answer'
check "an unknown name is refused" refused "no partition or topic 'q'" "isrfs verify $T/1/q"
finish

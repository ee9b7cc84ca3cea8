#!/bin/bash
# Ten times retention.bytes passes through a partition, a line to each write, beside a small old
# file. The disk stays level, journal included, and a follower that was down catches up.
# RETENTION_KIB sets the scale.
# shellcheck source-path=SCRIPTDIR disable=SC2317
. "$(dirname "$0")/lib.sh"
cluster 3 --set flush.ms=1000 # Forty thousand writes, and none of them about durability.

LINE_BYTES=64 ENTRY_BYTES=80
retention_kib=${RETENTION_KIB:-256}
round_lines=$((retention_kib * 1024 / LINE_BYTES))

# The files, and a journal half as long again as their entries, plus the waste that is let be and
# the small parts. Without merging, the third round would pass this.
level_kib=$((retention_kib + round_lines * ENTRY_BYTES * 3 / 2 / 1024 + 320 + 100))

used_kib() { du -sk "$(data_dir "$1")/partitions" | cut -f1; }
level() {
	local n kib
	for n; do
		kib=$(used_kib "$n")
		((kib <= level_kib)) || ! echo "      node $n uses $kib KiB, over $level_kib" || return
	done
}

numbered() { seq -f "$1 %0$((LINE_BYTES - 3)).0f" "$2" "$3"; }

# pour NODE ROUND: that node's half of a round.
pour() {
	numbered "$1" $((($2 - 1) * round_lines / 2 + 1)) $(($2 * round_lines / 2)) |
		dd of="$T/$1/p/log" bs=$LINE_BYTES iflag=fullblock oflag=append conv=notrunc status=none
}

# newest_kept NODE: the end of what that node wrote is in $T/all, with no gap.
newest_kept() {
	local count
	count=$(grep -c "^$1 " "$T/all")
	cmp <(grep "^$1 " "$T/all") <(numbered "$1" $((5 * round_lines - count + 1)) $((5 * round_lines)))
}

partition p 1,2,3 "retention.bytes=${retention_kib}KiB" "rotate.bytes=$((retention_kib / 4))KiB"
must append "$T/1/p/small" 0
must touch "$T/1/p/log"
up=(1 2 3)
for round in $(seq 10); do
	pour 1 "$round" &
	must pour 2 "$round"
	must wait $!
	must append "$T/2/p/small" "$round"
	check "round $round leaves the disks level" within 30 level "${up[@]}"
	echo "      KiB on nodes ${up[*]}:$(for n in "${up[@]}"; do printf ' %s' "$(used_kib "$n")"; done)"

	if ((round == 3)); then
		crash 3
		up=(1 2)
	elif ((round == 8)); then
		start 3
		check "the follower catches up" within 60 in_sync p 1,2,3
		up=(1 2 3)
	fi
done

must append "$T/1/p/.state/config" rotate.bytes=off retention.bytes=off
stop 3
start 3
must within 30 in_sync p 1,2,3
lead "$T/3/p" 3
check "every line took its offset" holds "$T/3/p/.state/leo" $((10 * round_lines + 11))
check "the small old file is whole" holds "$T/3/p/small" "$(seq 0 10)"
cat "$T"/3/p/log.* "$T/3/p/log" >"$T/all"
check "the newest lines are kept" test "$(wc -l <"$T/all")" -ge $((round_lines / 2))
for n in 1 2; do check "and node $n's have no gap" newest_kept $n; done
for n in 1 2 3; do
	check "node $n's dump is sound" quietly sh -c "isrfs dump $T/c/$n p >$T/dump"
	check "and shows merged batches" grep -q checksum=merged "$T/dump"
done
check "nothing was damaged or refused" not grep -iE 'damaged|shrink' "$T"/[123]/.cluster/errors
finish

# shellcheck shell=bash
# What must hold of a full disk on every file system. Each has a test that sources this after
# lib.sh. One node is enough: full_disk_test.sh shows what its peers do.

D=$T/disk.1

# on_file_system SIZE TYPE [MKFS_OPTION]...: starts the node, with a partition p.
on_file_system() {
	command -v "mkfs.$2" >/dev/null || skip "mkfs.$2 is not installed"
	# shellcheck disable=SC2034 # lib.sh reads it.
	disks[1]=$D
	must truncate -s "$1" "$D.img"
	must quietly "mkfs.$2" -q "${@:3}" "$D.img"
	must mkdir "$D"
	mount -o loop "$D.img" "$D" || skip "this kernel does not mount $2 on a loop device"
	cluster 1
	partition p 1 delivery.timeout.ms=10s
}

free_mib() { sync -f "$D" && df --output=avail -BM "$D" | tail -n 1 | tr -d ' M'; }
stored_mib() { du -scm --apparent-size "$T"/1/p/big* | tail -n 1 | cut -f 1; }
metric() { grep -qx "isrfs_$1 $2" "$T/1/.cluster/metrics"; }
full_for() { refused "$1" "isrfs health $T/1" && metric disk_full 1; }

add_lines() { dd if="$T/lines" of="$1" bs=1M oflag=append conv=notrunc status=none; }

# Four files grow in turn, so that XFS sets space aside for each.
pour() {
	local i
	for ((i = 0; i < 1000; i++)); do add_lines "$T/1/p/big$((i % 4))" || return; done
}

# fills_to_the_reserve FLUSH_MS
fills_to_the_reserve() {
	local before
	yes "$(printf %01023d 0)" | head -c 4M >"$T/lines"
	must append "$T/1/p/.state/config" "flush.ms=$1"
	before=$(free_mib)
	must not pour 2>"$T/error"
	check "flush.ms=$1: a full disk is ENOSPC" grep -q 'No space' "$T/error"
	echo "      $(stored_mib) MiB stored of $before free, and $(free_mib) left"
	check "not before the reserve" test "$(stored_mib)" -ge $((before - 64 - 8))
	check "and not far into it" test "$(stored_mib)" -le $((before - 32))
	check "health and the metrics say so" within 10 full_for disk.reserve.bytes
	must rm "$T"/1/p/big*
	check "appends resume after rm" within 20 append "$T/1/p/f" resumed
	must within 20 eval "((\$(free_mib) > before - 8))"
}

take_every_block() {
	local size
	for size in 16M 1M 64K 4K; do
		until ! fallocate -l $size "$D/hog.$((++hogs))"; do :; done 2>/dev/null
	done
	cat /dev/zero >>"$D/hog.1" 2>/dev/null
	sync -f "$D"
}

survives_losing_every_block() {
	local i hogs=0
	for i in $(seq 20); do must add_lines "$T/1/p/big"; done
	take_every_block
	check "with no block left, an append is ENOSPC" refused 'no space' "cat $T/lines >>$T/1/p/f"
	for i in $(seq 100); do touch "$T/1/p/name.$i" || break; done
	check "names still change" rm "$T/1/p/name.100"
	take_every_block
	check "rm works" rm "$T/1/p/big"
	check "and appends resume" within 20 append "$T/1/p/f" resumed
	must rm "$D"/hog.*
}

led_throughout() { check "the lead never changed" holds "$T/1/p/.state/leader-epoch" 0; }

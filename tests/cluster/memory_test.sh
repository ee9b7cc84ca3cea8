#!/bin/bash
# Idle connections, a fast writer and unfinished lines meet limits, not a growing heap.
export ASAN_OPTIONS=quarantine_size_mb=4 # Else freed memory would count.
. "$(dirname "$0")/lib.sh"
ulimit -n 4096 || skip "4,096 descriptors are not allowed"
cluster 3 --set node.timeout.ms=120000 --set replica.lag.time.max.ms=120000 \
	--set delivery.timeout.ms=120000
partition p 1,2,3
partition queue 1,2,3 acks=close

status_mib() { awk -v key="$2:" '$1 == key { print int($2 / 1024) }' "/proc/${pid[$1]}/status"; }

# Forgets the node's peak, so that `grew_under` measures from here.
mark() { echo 5 >"/proc/${pid[$1]}/clear_refs" && resident[$1]=$(status_mib "$1" VmRSS); }

# grew_under NODE MIB
grew_under() {
	local growth=$(($(status_mib "$1" VmHWM) - resident[$1]))
	((growth < $2)) || ! echo "      grew by $growth MiB"
}

sockets() { find "/proc/${pid[1]}/fd" -lname 'socket:*' | wc -l; }
sockets_at_most() { (($(sockets) <= $1)); }

mark 1
usual=$(sockets) port=/dev/tcp/$(address 1 | tr : /) idle=()
for _ in {1..1500}; do exec {connection}<>"$port" && idle+=("$connection"); done
check "1,500 idle connections are made" same ${#idle[@]} 1500
check "the node holds only some" sockets_at_most 400
check "appends go on" append "$T/2/p/f" beside
stop 3
start 3
check "a peer still gets in" within 30 in_sync p 1,2,3
check "the idle ones are dropped" within 30 sockets_at_most "$usual"
check "memory stays level" grew_under 1 32
for connection in "${idle[@]}"; do exec {connection}>&-; done

must within 30 in_sync queue 1,2,3
must touch "$T/2/queue/f"
mark 1 && mark 2
yes "$(printf %0999d 0)" | head -n 1000 >"$T/megabyte"
for _ in {1..256}; do echo "$T/megabyte"; done | xargs -d '\n' cat >"$T/flood"
pour() { dd if="$T/flood" of="$T/2/queue/f" bs=1M oflag=append conv=notrunc status=none; }

# The writer has stopped when the leader's LEO is the same at two looks, a second apart.
leo_at_rest() { local leo; leo=$(<"$T/1/queue/.state/leo") && sleep 1 && ((leo > 0)) && holds "$T/1/queue/.state/leo" "$leo"; }
freeze 3
in_background pour pour
must within 60 leo_at_rest
check "an acks=close writer is held back" test "$(<"$T/1/queue/.state/leo")" -lt 128000
check "not failed" waiting pour
thaw 3
check "it finishes when the follower does" within 120 ended pour 0
check "with every byte" cmp "$T/flood" "$T/3/queue/f"
check "its node never held the 256 MB" grew_under 2 96
check "nor did the leader" grew_under 1 96
must rm "$T/1/queue/f"

mark 2
check "3,000 descriptors leave a line unfinished" quietly sh -c "unfinished_lines $T/2/p/pieces >$T/counts"
check "64 MiB are kept back, and the rest is ENOBUFS" holds "$T/counts" "1024 1976"
check "with its cause" explained 2 'pieces.*ENOBUFS'
# Beside the heap's 128 MiB, the ledger has each byte as a piece, and again as a line.
check "memory follows the 64 MiB kept, not the 188 offered" grew_under 2 $((128 + 2 * 64))
check "the lines that were kept are whole" same "$(uniq -c "$T/1/p/pieces" | awk '{ print $1, length($2) }')" "1024 65536"
check "and there is room again" within 10 sh -c "printf piece >>$T/2/p/after && test -s $T/2/p/after"

# Each of these names has a list of 500 files, which takes 16 KB.
partition rotated 1,2,3 rotate.bytes=1KiB flush.ms=1000
many_rotated() { local files=("$T"/1/rotated/f.*) && ((${#files[@]} >= 500)); }
until many_rotated; do
	must dd if="$T/megabyte" of="$T/1/rotated/f" bs=2000 count=100 oflag=append conv=notrunc status=none
done
mark 1
check "4,000 starts are each used once" quietly stat -c %s "$T"/1/rotated/.from/@{1..4000}/f
check "and their lists are not kept" grew_under 1 32
check "an early one can still be read" cmp "$T/1/rotated/.from/@1/f" "$T/1/rotated/.from/start/f"
finish

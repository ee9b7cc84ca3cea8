#!/bin/bash
# A start that cannot work says why, and changes nothing.
. "$(dirname "$0")/lib.sh"
cluster 1
partition p 1
must append "$T/1/p/f" kept
stop 1

stored() { (cd "$T/c" && find . -type f ! -name isrfs.pid -exec cksum {} + | sort); }
before=$(stored)
run="isrfs mount $T/c/1 $T/1 -f"

check "an unknown setting, with the nearest" refused 'node.timout.ms.*node\.timeout\.ms' "$run --set node.timout.ms=1s"
check "a bad value" refused 'soon' "$run --set node.timeout.ms=soon"
check "a partition's setting" refused 'acks' "$run --set acks=1"
check "an address without a port" refused '127.0.0.1' "$run --set listen=127.0.0.1"
check "a port out of range" refused 99999 "$run --set listen=127.0.0.1:99999"
check "an address of no interface" refused '10.78.0.9' "$run --set listen=10.78.0.9:7420"
check "a missing boot id" refused nowhere "$run --set boot.id.file=$T/nowhere"
check "a missing node directory" refused nowhere "isrfs mount $T/nowhere $T/1 -f"
check "a directory that is no node's" refused "$T/c" "isrfs mount $T/c $T/1 -f"
check "a missing mount point" refused nowhere "isrfs mount $T/c/1 $T/nowhere -f"
check "also in the background" refused nowhere "isrfs mount $T/c/1 $T/nowhere"
check "a missing /dev/fuse" refused /dev/fuse "unshare --mount sh -c 'mount -t tmpfs none /dev && $run'"

chmod 000 "$T/c/1"
check "an unreadable node directory" refused 'permission denied' \
	"setpriv --bounding-set -dac_override,-dac_read_search --inh-caps -all $run"
chmod 700 "$T/c/1"

cp "$T/c/1/isrfs.conf" "$T/good.conf"
append "$T/c/1/isrfs.conf" 'disk.reserve.bytes = plenty'
check "a bad line in isrfs.conf" refused 'isrfs.conf.*plenty' "$run"
cp "$T/good.conf" "$T/c/1/isrfs.conf"

must quietly isrfs init "$T/other" "$(address 1)"
must mkdir "$T/elsewhere"
isrfs mount "$T/other/1" "$T/elsewhere" -f 2>"$T/log.other" &
other=$!
must within 30 holds "$T/elsewhere/.cluster/node" 1
check "a busy port" refused '7421.*in use' "$run"
kill $other && wait $other

check "nothing stored has changed" same "$(stored)" "$before"
check "nothing is left mounted" not mountpoint -q "$T/1"
start 1
check "a good start then works" holds "$T/1/p/f" kept
check "a second use of the directory is refused" refused "${pid[1]}|in use|already" \
	"isrfs mount $T/c/1 $T/elsewhere -f --set listen=$(address 2)"
check "and leaves the first alone" append "$T/1/p/f" more
finish

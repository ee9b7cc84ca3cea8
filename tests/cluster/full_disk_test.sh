#!/bin/bash
# One full replica leaves the ISR; with too few left, appends give ENOSPC until space is freed.
. "$(dirname "$0")/lib.sh"
on_disks 100M 1 2 3
cluster 3
partition p 1,2,3
must append "$T/1/p/f" before

append_then() { append "$T/3/p/f" tick && "$@"; }

fill_disk 1
check "a full leader hands over, and leaves the ISR" within 30 append_then in_sync p 2,3
check "and says why" explained 1 'space|full|reserve'
check "its mount still appends" append "$T/1/p/f" through-1
check "and reads" grep -qx through-1 "$T/1/p/f"

fill_disk 2
check "two full replicas of three are ENOSPC" within 30 refused 'no space' "echo maybe >>$T/3/p/f"
check "also on a full node's mount" refused 'no space' "echo refused >>$T/1/p/f"
empty_disk 1
empty_disk 2
check "appends resume by themselves" within 30 append "$T/3/p/f" resumed
check "both rejoin" within 30 in_sync p 1,2,3
check "the refused line is absent" not grep refused "$T/2/p/f"
cp "$T/3/p/f" "$T/kept"

check "filling every disk is ENOSPC" refused 'no space' \
	"yes $(printf %099d 0) | dd of=$T/1/p/big bs=1M count=100 iflag=fullblock oflag=append conv=notrunc"
check "with its cause" explained 1 'p/big.*ENOSPC'
check "no line was torn" same "$(uniq "$T/2/p/big")" "$(printf %099d 0)"
for n in 1 2 3; do check "mount $n still reads" cmp "$T/kept" "$T/$n/p/f"; done
check "names still change" mv "$T/3/p/big" "$T/3/p/huge"
check "rm works" rm "$T/2/p/huge"
check "and makes room" within 30 append "$T/3/p/f" again
check "on every replica" within 30 in_sync p 1,2,3
finish

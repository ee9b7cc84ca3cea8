#!/bin/bash
# A node without a replica serves the partition from its leader, and never fakes it.
. "$(dirname "$0")/lib.sh"
cluster 3
partition p 3
A=$T/1/p
seq 500000 >"$T/numbers"

check "it writes" cp "$T/numbers" "$A/f"
check "and reads" cmp "$T/numbers" "$T/2/p/f"
check "also from the middle" same "$(tail -n 1 "$A/f")" 500000
check "it shows the leader's offsets" same "$(cat "$A"/.state/{leo,hw})" "$(lines 500000 500000)"
check "and stores nothing" not grep -rqs 499999 "$(data_dir 1)"

for outage in "freeze thaw" "crash start"; do
	read -r fault remedy <<<"$outage"
	"$fault" 3
	check "$fault: a read is EIO, not a short file" refused 'input/output' "cat $A/f >/dev/null"
	check "with its cause" explained 1 'p/f.*EIO'
	check "the file is still listed" same "$(cd "$A" && echo *)" f
	check "the offsets are as last heard" holds "$A/.state/hw" 500000
	check "every virtual file answers" quietly timeout 30 cat "$A"/.state/* "$T"/1/.cluster/{node,controller,nodes,config,errors}
	"$remedy" 3
	check "$remedy: reads resume" within 30 cmp "$T/numbers" "$A/f"
done
check "and so do appends" within 10 append "$A/f" more
finish

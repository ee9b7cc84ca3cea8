#!/bin/bash
# What has finished on one mount shows at once on the others, with or without a replica.
. "$(dirname "$0")/lib.sh"
cluster 4
partition p 1,2,3

# Each step is made on one mount and looked for, without waiting, on the next.
rounds() {
	local i here there
	for ((i = 1; i <= $1; i++)); do
		here=$T/$((i % 4 + 1)) there=$T/$(((i + 1 + i / 4 % 3) % 4 + 1))
		"$2" "$i" || { echo "      round $i, from $here to $there" && return 1; }
	done
}
appended() { append "$here/p/f" "$1" && same "$(tail -n 1 "$there/p/f")" "$1"; }
grown() { append "$here/p/sized" x && same "$(stat -c %s "$there/p/sized")" $((2 * $1)); }
named() {
	test ! -e "$there/p/new$1" && touch "$here/p/new$1" && test -e "$there/p/new$1" &&
		mv "$here/p/new$1" "$here/p/moved$1" && same "$(cd "$there/p" && echo new* moved*)" "new* moved$1" &&
		chmod 600 "$here/p/moved$1" && same "$(stat -c %a "$there/p/moved$1")" 600 &&
		rm "$here/p/moved$1" && test ! -e "$there/p/moved$1"
}
configured() { append "$here/p/.state/config" "flush.ms=$((900 + $1))" && grep -qx "flush.ms=$((900 + $1))" "$there/p/.state/config"; }
partitioned() { mkdir "$here/d$1" && test -d "$there/d$1" && rmdir "$here/d$1" && test ! -e "$there/d$1"; }

check "a line" rounds 96 appended
check "a size" rounds 96 grown
check "names and modes" rounds 12 named
check "a setting" rounds 12 configured
check "a partition" rounds 12 partitioned

exec {reader}<"$T/3/p/sized"
cat <&"$reader" >/dev/null
must append "$T/1/p/sized" more
check "an open descriptor reads on from its end" same "$(cat <&"$reader")" more
finish

#!/bin/bash
# The checks that judge a chaos run can fail: each is shown a local file that breaks its rule.
. "$(dirname "$0")/lib.sh"

# judges PATTERN LINE...: of a file for which lines 1 to 3 were acknowledged, and 4 refused.
judges() {
	lines "${@:2}" >"$T/file"
	refused "$1" "awk -f $(dirname "$0")/chaos.awk $T/file $T/verdicts"
}
lines 'acked w 1 3' 'refused w 4 4' 'error w EROFS' >"$T/verdicts"
one='w 1 .$' two='w 2 ..$' three='w 3 ...$'

check "a true file passes" same "$(awk -f "$(dirname "$0")/chaos.awk" <(lines "$one" "$two" "$three") "$T/verdicts")" 3
check "a lost line" judges 'w 2 .*lost' "$one" "$three"
check "a doubled line" judges 'w 2 .*twice' "$one" "$two" "$two" "$three"
check "a reordered line" judges 'w 3 .*order' "$one" "$three" "$two"
check "a torn line" judges 'line 2 is torn' "$one" "w 2 .$three"
check "a refused line" judges 'w 4 was refused' "$one" "$two" "$three" 'w 4 ....$'

new_boot 1
# notices PATTERN COMMAND...: the reader objects when COMMAND alters what it has read.
notices() {
	lines "$one" "$two" >"$T/file" && rm -f "$T/copy" "$T/status.reader"
	in_background reader chaos_reader "$T/file" "$T/copy" "$T/boot.1" "$T/stop"
	within 10 cmp "$T/file" "$T/copy" && "${@:2}" && within 10 ended reader 1 &&
		grep -q "$1" "$T/errors.reader"
}
check "a changed byte" notices changed flip_at "$T/file" 3
check "a shrunken file" notices shrank truncate -s 7 "$T/file"
finish

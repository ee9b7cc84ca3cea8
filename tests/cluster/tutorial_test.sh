#!/bin/bash
# Each command of docs/guide/tutorial.md prints what that page shows, where `...` is any text.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/pages.sh"
page=guide/tutorial.md
cd "$T" || exit

# A busy machine or a full disk must not change who leads, or what `health` says.
isrfs() {
	[[ $1 != init ]] || set -- "$@" --set node.timeout.ms=30s --set disk.warn.percent=100
	command isrfs "$@"
}

# prints COMMAND TEXT: it runs in this shell, so that `cd` holds.
prints() {
	local got pattern
	eval "$1" >"$T/printed" 2>&1 </dev/null
	got=$(<"$T/printed")
	pattern=$(sed 's/[][*?\\]/\\&/g; s/\.\.\./*/g' <<<"$2")
	# shellcheck disable=SC2053 # It is a pattern.
	[[ $got == $pattern ]] || same "$got" "$2"
}

commands=() outputs=()
while IFS= read -r line; do
	if [[ $line == '$ '* ]]; then
		commands+=("${line#$ }") outputs+=('')
	else
		outputs[-1]+=${outputs[-1]:+$'\n'}$line
	fi
done < <(sed -n 's/^    //p' "$docs/$page")

for i in "${!commands[@]}"; do check "${commands[i]}" prints "${commands[i]}" "${outputs[i]}"; done
check "every node has unmounted" within 30 not grep -F "$T/tutorial" /proc/mounts
check "and exited" within 30 not pgrep -x isrfs
finish

#!/bin/bash
# The man page and the completion keep step with the program's --help and its settings.
. "$(dirname "$0")/lib.sh"
packaging=$(dirname "$0")/../../tools/packaging
# shellcheck source=/dev/null
. "$packaging/completion.bash"
cluster 1

joined() { paste -sd ' '; }

# offered WORD...: what completes the last word after `isrfs`.
offered() {
	COMP_WORDS=(isrfs "$@") COMP_CWORD=$#
	_isrfs isrfs "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
	lines "${COMPREPLY[@]}" | sort | joined
}

options_in() { grep -oE '(^|[ [])--?[a-z][a-z-]*' | tr -d ' [' | sort -u | grep -vxE -e '-h|--help' | joined; }
manual() { sed 's/\\-/-/g' "$packaging/isrfs.1"; }

# tags PATTERN: the heads of the paragraphs, in the subsections whose title matches.
tags() { manual | awk -v title="^.SS $1" '/^\.S[HS]/ { inside = $0 ~ title } inside && tag; { tag = /^\.TP/ }'; }

commands=$(isrfs --help | awk '/^  [a-z]/ { print $1 }' | sort -u | joined)
check "the man page has each command, and no other" \
	same "$(manual | awk '/^\.SS isrfs/ { print $3 }' | sort -u | joined)" "$commands"
check "so has the completion" same "$(offered '')" "--help --version $commands"
check "the man page has the version" grep -qF "\"$(isrfs --version)\"" "$packaging/isrfs.1"

for command in $commands; do
	wanted=$(isrfs "$command" --help | sed '/^$/q' | options_in)
	check "$command: the man page has its options" same "$(tags "isrfs $command " | options_in)" "$wanted"
	check "$command: so has the completion" same "$(offered "$command" - | options_in)" "$wanted"
done

verbs=$(isrfs node --help | grep -oP '^(Usage:)? +isrfs node \K[a-z]+' | sort | joined)
check "the man page has each form of node" \
	same "$(manual | awk '/^\.SS isrfs node/ { print $4 }' | sort | joined)" "$verbs"
check "so has the completion" same "$(offered node '')" "$verbs"

keys_in() { grep -oP '^[# ]*\K[a-z.]+(?==)' "$1" | sort | joined; }
keys_under() { tags "$1 settings" | grep -oP ' \K[a-z.]+' | sort | joined; }
check "the man page has each partition setting" same "$(keys_under Partition)" "$(keys_in "$T/1/.cluster/config")"
check "and each node setting" same "$(keys_under Node)" "$(keys_in "$T/c/1/isrfs.conf")"
check "create --set completes the former" same "$(offered create --set '' | tr -d =)" "$(keys_under Partition)"
check "mount --set the latter" same "$(offered mount --set '' | tr -d =)" "$(keys_under Node)"
check "a path is left to bash" same "$(offered mount /va)" ''
check "and so are the arguments of consume's command" same "$(offered consume f -- grep -)" ''
finish

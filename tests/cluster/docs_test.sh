#!/bin/bash
# The manual's links lead somewhere, and what it names exists.
. "$(dirname "$0")/lib.sh"
cd "$(dirname "$0")/../.." || exit

pages=(./*.md docs/*.md docs/*/*.md)

anchors() { sed -nE 's/^#+ //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'; }

broken_links() {
	local page link path
	grep -oP '\]\(\K(?!https?:)[^)]+' "${pages[@]}" | while IFS=: read -r page link; do
		path=$(dirname "$page")/${link%%#*}
		[[ $link != '#'* ]] || path=$page
		[[ -e $path ]] && { [[ $link != *'#'* ]] || anchors "$path" | grep -qxF "${link#*#}"; } ||
			echo "$page: $link"
	done
}

# absent FILE: the lines of the input that FILE does not hold.
absent() {
	local text
	while IFS= read -r text; do grep -qF -- "$text" "$1" || echo "$text"; done
}

quoted() { grep -oP '\x60[^\x60]+\x60' | tr -d '`'; }

# A page may leave out a path's first folders. One with capitals in it, such as NAME, is no real path.
missing_paths() {
	local page path
	local file='[a-z0-9_./*-]+\.(c|h|sh|flags)' other='(\.ci|fs|replication|tests|tools)/[a-z0-9_./*-]*'
	grep -oP "(?<![\w./*-])($file|$other)(?![\w/*-])" "${pages[@]}" | sort -u | while IFS=: read -r page path; do
		path=${path%[./]}
		[[ $(find ./{.ci,fs,replication,tests,tools} -path "*/$path" -print -quit) ]] || echo "$page: $path"
	done
}

# As the compiler does, this joins strings that follow each other.
find fs replication tools -name '*.c' -exec cat {} + | sed -zE 's/"\s+"//g' >"$T/source"

check "every link has its page and heading" same "$(broken_links)" ''
check "every source path that a page names exists" diff /dev/null <(missing_paths)
check "every function that the pages on the code name is in the source" \
	same "$(cat docs/architecture.md docs/internals/* | grep -oP '\x60\K\w+\((?=\))' | absent "$T/source")" ''
check "every message in errors.md is in the source" \
	same "$(grep '^|' docs/reference/errors.md | cut -d '|' -f 2 | quoted | sed 's/ \.\.\. /\n/' | absent "$T/source")" ''
check "commands.md has a section for each command" \
	same "$(isrfs --help | awk '/^  [a-z]/ { print "## " $1 }' | absent docs/reference/commands.md)" ''
finish

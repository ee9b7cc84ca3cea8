# shellcheck shell=bash
# Runs the commands of a page under docs/ as they stand there. Set $page, after sourcing lib.sh.
# They run in $T, with the manual's paths and hosts changed to this cluster's.
docs=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../docs")

# block NODE HEADING INDEX: that indented block under that heading, as it is to be run on NODE.
block() {
	awk -v heading="$2" -v wanted="$3" '
		sub(/^#+ /, "") { inside = $0 == heading; next }
		{ code = sub(/^    /, ""); count += inside && code && !previous; previous = code }
		inside && code && count == wanted { print; found = 1 }
		END { if (!found) print "echo the page has no such block; exit 1" }' "$docs/${page:?}" |
		sed -E "s,/(mnt/isrfs|var/lib/isrfs|usr/local/bin|backup)\b,$T/\1,g
			s,/mnt/isrfs,/$1,g; s,/var/lib/isrfs,/c/$1,g; s, cluster , c ,
			s,alpha:7420,$(address 1),; s,beta:7420,$(address 2),; s,gamma:7420,$(address 3),"
}

# follow NODE HEADING INDEX: runs the block, and fails with its first command that does.
follow() { (cd "$T" && HOSTNAME=host$1 exec bash -eo pipefail -c "$(block "$@")"); }

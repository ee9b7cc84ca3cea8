# shellcheck shell=bash
# What the benchmarks add to the cluster tests' library, which puts the script in its sandbox.
# $RESULTS names the file that figures are appended to, and $LABELS is a JSON object for each.

# shellcheck source=../cluster/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../cluster/lib.sh"

PATH=$BUILD/tests/bench:$PATH:/usr/sbin:/sbin
cd "$T" || exit

# wanted CASE: $CASES selects it.
wanted() { [[ ! ${CASES:-} || " $CASES " == *" $1 "* ]]; }

# record CASE COMMAND...: keeps the JSON object that COMMAND prints, or the fact that it failed.
record() {
	local figures
	echo "$1" >>"$T/steps"
	if ! figures=$("${@:2}") || [[ ! $figures ]]; then
		figures='{"failed":true}'
		failed=$((failed + 1))
	fi
	jq -c --arg case "$1" --argjson labels "$LABELS" --argjson load "$(cut -d' ' -f1 /proc/loadavg)" \
		'$labels + {$case} + . + {$load}' <<<"$figures" | tee -a "$RESULTS" >&2
}

# into FILE COMMAND...: redirects the command's output, but not that of the `must` around it.
into() { "${@:2}" >"$1"; }

# isrfs_pids N: the node, its children, and its keeper, which is nobody's child.
isrfs_pids() {
	echo "${pid[$1]}"
	pgrep -P "${pid[$1]}"
	[[ ! -s $T/c/$1/keeper.pid ]] || cat "$T/c/$1/keeper.pid"
}

# resident_mib PID...: their sum. They share their programs and libraries, which count once.
resident_mib() {
	local id
	for id; do cat "/proc/$id/status"; done | awk '
		$1 == "RssAnon:" || $1 == "RssShmem:" { own += $2 }
		$1 == "RssFile:" && $2 > shared { shared = $2 }
		END { print (own + shared) / 1024 }'
}

# every_partition N FILTER: the filter holds for each, as node N sees them.
every_partition() { isrfs describe "$T/$1" --json | jq -e "all($2)"; }

# lines_in MIB
lines_in() { echo $(($1 * 2 ** 20 / 100)); }

# conclude: the end of the sandbox ends the nodes.
conclude() {
	((failed == 0)) || verdict
	exit 0
}

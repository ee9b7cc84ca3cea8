# shellcheck shell=bash
# What `scale` and `overload` share. Their arguments are the job, and its size as a percentage.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

LABELS="{\"percent\":$2}"
job=$1 percent=$2

# share FULL_SIZE
share() { echo $(($1 * percent / 100)); }

# note FIGURE VALUE
note() { record "$job" jq -n "{$1: ($2)}"; }

# clocked FIGURE COMMAND...: notes its milliseconds.
clocked() {
	local start=$EPOCHREALTIME
	must "${@:2}"
	note "$1" "($EPOCHREALTIME - $start) * 1000"
}

# loaded PREFIX ARG...: runs a workload, and notes its figures as PREFIX_NAME.
loaded() {
	must into figures file_load "${@:2}"
	note_figures "$1"
}

note_figures() { record "$job" jq "with_entries(.key |= \"$1_\" + .)" figures; }

cpu_ns() { cat "/proc/$1"/task/*/schedstat | awk '{ ns += $1 } END { printf "%.0f", ns }'; }

# note_idle_cpu N...: the busiest node's, once the last flush is over.
note_idle_cpu() {
	local n before=() seconds=4
	sleep 2
	for n; do before[n]=$(cpu_ns "${pid[n]}"); done
	sleep "$seconds"
	note idle_cpu "$(for n; do echo $(($(cpu_ns "${pid[n]}") - before[n])); done |
		sort -n | tail -n 1) / $seconds / 1e7"
}

# in_parallel COUNT COMMAND...: runs it that many times at once, with 0, 1, ... as a last argument.
in_parallel() {
	local i jobs=()
	for ((i = 0; i < $1; i++)); do
		"${@:2}" "$i" &
		jobs+=($!)
	done
	for i in "${jobs[@]}"; do wait "$i" || return; done
}

# shellcheck disable=SC2046 # It is a list.
node_mib() { resident_mib $(isrfs_pids "$1"); }

# If the job ends early, the report shows which of its figures are missing.
note begun true

# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with ../measure.
# A FUSE daemon that does nothing: the most that any can take of one write for each line.
#
# It shares one processor with its writer. Left alone, the scheduler gives each its own, and every
# write then wakes two processors from sleep. That takes four times as long as the write, and a
# daemon that keeps the processors busy, as isrfs does, can come out ahead.

cases[unsynced]=close
one_processor=(taskset --cpu-list "$(awk -F '[\t,-]' '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)")

start_system() {
	mkdir null
	"${one_processor[@]}" null_fs null >log.null 2>&1 &
	must within 30 test -f null/log
}

version() { :; }
new_log() { places=(null/log); }

# It keeps no bytes to read back, but counts them.
load() {
	local before figures
	before=$(stat -c %s null/log) && figures=$("${one_processor[@]}" file_load -d "$@") &&
		same $(($(stat -c %s null/log) - before)) "$(jq '.samples * 100' <<<"$figures")" >&2 &&
		echo "$figures"
}

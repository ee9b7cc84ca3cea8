# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with ../measure.
# A FUSE daemon that does nothing: the most that any can take of one write for each line.

cases=close

start_system() {
	mkdir null
	null_fs null >log.null 2>&1 &
	must within 30 test -f null/log
}

new_log() { places=(null/log); }

# It keeps no bytes to read back, but counts them.
load() {
	local before figures
	before=$(stat -c %s null/log) && figures=$(file_load -d "$@") &&
		same $(($(stat -c %s null/log) - before)) "$(jq '.samples * 100' <<<"$figures")" >&2 &&
		echo "$figures"
}

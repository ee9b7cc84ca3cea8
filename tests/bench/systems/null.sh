# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with ../measure.
# A FUSE daemon that does nothing, for one write for each line. Like isrfs, it runs wherever the
# scheduler puts it, except in the case `pinned`.

cases[unsynced]='close pinned'

start_system() {
	mkdir null
	null_fs null >log.null 2>&1 &
	pid[1]=$!
	must within 30 test -f null/log
}

version() { :; }
new_log() { leader=1 places=(null/log); }

# It keeps no bytes to read back, but counts them.
load() {
	local before figures
	before=$(stat -c %s null/log) && figures=$(file_load -d "$@") &&
		same $(($(stat -c %s null/log) - before)) "$(jq '.samples * 100' <<<"$figures")" >&2 &&
		echo "$figures"
}

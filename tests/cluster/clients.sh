# shellcheck shell=bash
# Mounts of clients. Source it after lib.sh. Host H is mounted at $T/H, has its copy of the client's
# directory in $T/c/H, and logs to $T/log.H. It is a number above the nodes' ids, so `stop`, `crash`
# and the like work on it too.

add_client() { must quietly isrfs client add "$T/c" "$1" "$T/1" "${@:2}"; }

# start_client H...: returns when the mounts answer.
start_client() {
	local h
	for h; do launch "$h"; done
	for h; do must within 30 test -e "$T/$h/.cluster/clients"; done
}

# mount_client NAME H...: on new hosts.
mount_client() {
	local h
	for h in "${@:2}"; do must cp -a "$T/c/clients/$1" "$T/c/$h"; done
	start_client "${@:2}"
	for h in "${@:2}"; do must within 30 grep -q 'began a session' "$T/log.$h"; done
}

# mounts_are NAME COUNT
mounts_are() { same "$(awk -F '\t' -v name="$1" '$1 == name { print $3 }' "$T/1/.cluster/clients")" "$2"; }

# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with ../measure.
# A Valkey primary and two replicas on loopback, each with an append-only file, and mutual TLS.
#
# Under `appendfsync always` a server syncs before it sends anything, so WAIT returns when all three
# disks have the line. WAITAOF would wait for a replica's next report, which comes once a second: the
# one that it asks for is worded before the sync.

cases[synced]='line six'
cases[unsynced]='line six visible memory'
PATH=$PEERS/valkey:$PATH

version() { valkey-server --version | sed -E 's/.* v=(\S+) .*/Valkey \1/'; }
load() { valkey_load "$@"; }
node_pids() { echo "${pid[$1]}"; }

# cli N COMMAND...
cli() { valkey-cli -e --tls --cert tls/node.pem --key tls/node.key --cacert tls/ca.pem -p "760$1" "${@:2}"; }

launch_server() {
	local role=(--replicaof 127.0.0.1 7601)
	(($1 > 1)) || role=()
	mkdir "valkey.$1"
	valkey-server --bind 127.0.0.1 --port 0 --tls-port "760$1" --tls-replication yes \
		--tls-cert-file "$T/tls/node.pem" --tls-key-file "$T/tls/node.key" --tls-ca-cert-file "$T/tls/ca.pem" \
		--dir "valkey.$1" --save '' --appendonly yes --repl-diskless-sync-delay 0 "${role[@]}" >"log.$1" 2>&1 &
	pid[$1]=$!
}

replicas_online() { same "$(cli 1 info replication | grep -c state=online)" 2; }

start_system() {
	local n
	make_certificates
	for n in 1 2 3; do launch_server "$n"; done
	must within 60 replicas_online
}

# Only the primary takes writes, so it is the place of all six writers. A replica is the reader's.
new_log() {
	local n policy=everysec
	[[ $flush != synced ]] || policy=always
	for n in 1 2 3; do must quietly cli "$n" config set appendfsync "$policy"; done
	must quietly cli 1 del log
	places=(127.0.0.1:760{1,1,1,1,1,1,3})
}

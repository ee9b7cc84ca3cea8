# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with ../measure.
# NATS JetStream on loopback, with file storage, and mutual TLS for routes and clients.
#
# sync_interval belongs to a server, so there are two clusters: nodes 1 to 3 as they come, and nodes 4
# to 6, which sync each message.

cases[synced]='line six'
cases[unsynced]='line six visible bulk memory stall-kill'
PATH=$PEERS/nats:$PATH

version() { nats-server --version | sed 's/nats-server: v/NATS /'; }
load() { nats_load "$@"; }
node_pids() { echo "${pid[$1]}"; }
monitor() { curl -fsS --noproxy '*' --max-time 5 "http://127.0.0.1:822$1/$2"; }
first_node() { if [[ $flush == synced ]]; then echo 4; else echo 1; fi; }

# api SUBJECT [BODY]: prints the reply, unless it is an error.
api() {
	nats_request "tls://127.0.0.1:422$(first_node)" "\$JS.API.$1" "${2:-}" | jq -e 'select(.error | not)'
}

configure() {
	local tls='tls { cert_file: tls/node.pem, key_file: tls/node.key, ca_file: tls/ca.pem, verify: true }'
	local routes=(nats://127.0.0.1:622{1,2,3}) syncing=''
	(($1 <= 3)) || routes=(nats://127.0.0.1:622{4,5,6}) syncing=', sync_interval: always'
	cat >"nats.$1.conf" <<-END
		server_name: n$1
		listen: 127.0.0.1:422$1
		http: 127.0.0.1:822$1
		$tls
		jetstream { store_dir: "$T/nats.$1"$syncing }
		cluster {
		name: bench
		listen: 127.0.0.1:622$1
		routes: ["${routes[0]}", "${routes[1]}", "${routes[2]}"]
		$tls
		}
	END
}

launch_server() {
	nats-server --config "nats.$1.conf" >>"log.$1" 2>&1 &
	pid[$1]=$!
}

await_health() {
	local n
	for n in "${!pid[@]}"; do must within 60 monitor "$n" healthz; done
}

start_system() {
	local n
	make_certificates
	for n in {1..6}; do configure "$n" && launch_server "$n"; done
	await_health
	must same "$(monitor 4 jsz | jq .config.sync_always)" true
}

revive() { launch_server "$1" && await_health; }

# Prints the stream's leader, if both followers are current.
stream_leader() {
	api STREAM.INFO.log |
		jq -er '.cluster | select([.replicas[]? | select(.current)] | length == 2) | .leader[1:]'
}

new_stream() {
	api STREAM.DELETE.log
	api STREAM.CREATE.log '{"name": "log", "storage": "file", "num_replicas": 3}' &&
		within 10 stream_leader
}

# A stream's leader cannot be chosen, so this is tried until chance obliges.
new_stream_on_controller() {
	new_stream && same "n$(stream_leader)" "$(monitor 1 jsz | jq -r .meta_cluster.leader)"
}

new_log() {
	if [[ $1 == stall ]]; then
		must within 120 new_stream_on_controller
	else
		must within 60 new_stream
	fi
	arrange "$(stream_leader)" tls://127.0.0.1:422%d
}

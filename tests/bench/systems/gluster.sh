# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with ../measure.
# A GlusterFS volume of three replicas, with mutual TLS between mounts and bricks.
#
# Its daemons listen on every interface and use fixed paths. So each host gets a network namespace,
# and a mount namespace in which those paths lead into the sandbox.

cases[synced]=sync
cases[unsynced]='line echo bulk small memory'
write_behind=off logs=0

version() { glusterfs --version | sed -E 's/^glusterfs/GlusterFS/; q'; }
load() { file_load "$@"; }
node_pids() { pgrep --ns "${pid[$1]}" --nslist net; }
cli_on() { nsenter --target "${pid[$1]}" --net --mount gluster --mode=script "${@:2}"; }
cli() { cli_on 1 "$@"; }

launch_daemon() {
	mkdir -p "host.$1"/{state,logs,brick} "$1"
	# shellcheck disable=SC2016 # The inner shell expands it.
	nsenter --net="net.$1" unshare --mount sh -ec '
		mount --bind "$1/state" /var/lib/glusterd
		mount --bind "$1/logs" /var/log/glusterfs
		mount -t tmpfs run /run
		exec glusterd --no-daemon' sh "$T/host.$1" >"log.$1" 2>&1 &
	pid[$1]=$!
}

daemon_ready() { [[ -S /proc/${pid[$1]}/root/run/glusterd.socket ]] && cli_on "$1" peer status; }
peers_joined() { same "$(cli peer status | grep -c 'in Cluster (Connected)')" 2; }

# mount_ready N: its current configuration is the one asked for, and reaches every brick by TLS.
mount_ready() {
	local graph=$T/$1/.meta/graphs/active state=off
	[[ ! -e $graph/bench-write-behind ]] || state=on
	same "$state" "$write_behind" &&
		grep -qx on "$graph/bench-client-0/options/transport.socket.ssl-enabled" &&
		same "$(cat "$graph"/bench-client-*/private | grep -c '^connected = 1')" 3
}

await_mounts() {
	local n
	for n in 1 2 3; do must within 60 mount_ready "$n"; done
}

create_volume() {
	must quietly cli volume create bench replica 3 \
		"10.78.0.1:$T/host.1/brick" "10.78.0.2:$T/host.2/brick" "10.78.0.3:$T/host.3/brick" force
	# Without flush-behind, close waits for what write-behind holds.
	must quietly cli volume set bench client.ssl on server.ssl on auth.ssl-allow bench \
		ssl.own-cert "$T/tls/node.pem" ssl.private-key "$T/tls/node.key" ssl.ca-list "$T/tls/ca.pem" \
		ssl.cipher-list ECDHE-RSA-AES128-GCM-SHA256 \
		performance.write-behind off performance.flush-behind off
	must quietly cli volume start bench
}

start_system() {
	local n
	must mount -t tmpfs run /run
	must mkdir -p /var/lib/glusterd /var/log/glusterfs
	make_certificates
	on_hosts 3
	for n in 1 2 3; do launch_daemon "$n"; done
	for n in 1 2 3; do must within 120 daemon_ready "$n"; done
	for n in 2 3; do must within 60 cli peer probe "10.78.0.$n"; done
	must within 60 peers_joined
	create_volume
	for n in 1 2 3; do
		must on "$n" glusterfs --volfile-server="10.78.0.$n" --volfile-id=bench \
			--log-file="$T/log.mount.$n" "$T/$n"
	done
	await_mounts
}

# With write-behind, a write returns before any brick has it.
new_log() {
	local setting=off name=log$((++logs))
	[[ $1 != pipelines ]] || setting=on
	if [[ $setting != "$write_behind" ]]; then
		write_behind=$setting
		must quietly cli volume set bench performance.write-behind "$setting"
		await_mounts
	fi
	must rm -f "$T/1"/log*
	arrange 1 "$T/%d/$name"
	must touch "${places[0]}"
}

# A brick keeps a plain file, however it was written, so large writes save minutes.
new_small_log() {
	new_log pipelines
	small_places=("$T"/{1,2,3}/small) small_write_bytes=131072
	must touch "${small_places[0]}"
}

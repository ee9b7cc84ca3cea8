# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with ../measure.
# Three nodes with their default settings. An unsynced log is a partition with flush.ms=1000.

cases[synced]='line follower six partitions files echo visible bulk bulk-waits create lock cursor'
cases[synced]+=' memory stall-term stall-kill stall-stop'
cases[synced]+=' local local-cut pinned restart keeper'
cases[unsynced]='line follower six partitions files echo sync close visible followers bulk small'
logs=0 synced_settings=()

start_system() { cluster 3 --set "node.timeout.ms=$NODE_TIMEOUT_MS"; }
version() { isrfs --version; }
load() { file_load "$@"; }
node_pids() { isrfs_pids "$1"; }

# new_partition NAME [KEY=VALUE]...: the controller leads it.
new_partition() {
	local controller
	partition "$1" 1,2,3 "${@:2}"
	must within 30 settled 1
	controller=$(<"$T/1/.cluster/controller")
	lead "$T/1/$1" "$controller"
	must within 30 in_sync "$1" 1,2,3
	arrange "$controller" "$T/%d/$1/log"
}

# spread FORMAT: makes 32 places of the numbers from 0, on each of the mounts in turn.
spread() {
	local i
	places=()
	for ((i = 0; i < 32; i++)); do places+=("$T/$((i % 3 + 1))/${1/\%d/$i}"); done
}

new_log() {
	local name=p$((++logs)) settings=("${synced_settings[@]}")
	[[ $flush == synced ]] || settings=(flush.ms=1000)
	[[ $1 != pipelines ]] || settings+=(acks=close)
	[[ $1 != spools ]] || settings+=(acks=local)
	must rm -rf "$T/1"/p[0-9]*
	if [[ $1 == partitions ]]; then
		must quietly isrfs create "$T/1/$name" --partitions 32 "${settings[@]/#/--set=}"
		must within 60 every_partition 1 '.isr | length == 3'
		spread "$name-%d/log"
	else
		new_partition "$name" "${settings[@]}"
		[[ $1 != files ]] || spread "$name/log%d"
	fi
	[[ $flush != synced ]] || must grep -q '^flush.ms=0\b' "${places[0]%/*}/.state/config"
	must touch "${places[@]}"
}

# Under framing=write no two writes share a batch.
new_small_log() {
	new_partition small flush.ms=1000 acks=close framing=write
	small_places=("${places[@]}") small_write_bytes=100
	must touch "${places[0]}"
}

revive() {
	local n
	start "$1"
	for n in 1 2 3; do must within 30 settled "$n"; done
}

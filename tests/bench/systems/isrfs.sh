# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with ../measure.
# Three nodes with their default settings, but for flush.ms: the peers do not wait for their disks.

cases='line follower echo six sync visible followers close bulk bulk-waits small memory'
cases+=' stall-term stall-kill stall-stop'
stall_runs=$RUNS
logs=0

start_system() { cluster 3 --set flush.ms=1000 --set "node.timeout.ms=$NODE_TIMEOUT_MS"; }
load() { file_load "$@"; }
node_pids() { echo "${pid[$1]}"; }

new_log() {
	local settings=() controller
	case $1 in
	pipelines) settings=(acks=close) ;;
	small) settings=(acks=close framing=write) ;;
	esac
	((logs == 0)) || must rm -r "$T/1/p$logs"
	partition "p$((++logs))" 1,2,3 "${settings[@]}"
	must within 30 settled 1
	controller=$(<"$T/1/.cluster/controller")
	lead "$T/1/p$logs" "$controller"
	must within 30 in_sync "p$logs" 1,2,3
	arrange "$controller" "$T/%d/p$logs/log"
	must touch "${places[0]}"
}

revive() {
	local n
	start "$1"
	for n in 1 2 3; do must within 30 settled "$n"; done
}

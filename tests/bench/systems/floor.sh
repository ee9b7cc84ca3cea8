# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with ../measure.
# Three bare processes that sync each line: see ../client_floor.c.

cases[synced]=line
warming=''

start_system() { :; }
version() { :; }
load() { floor_load "$@"; }

new_log() {
	must rm -rf floor
	must mkdir floor
	places=(floor)
}

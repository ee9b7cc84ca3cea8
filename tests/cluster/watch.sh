# shellcheck shell=bash
# Watches, for the tests of inotify. Source it after lib.sh.
# shellcheck disable=SC2154 # lib.sh sets pid.

# watch NAME PATH EVENTS [WRAPPER...]: $T/events.NAME lists the events of a file or a directory.
watch() {
	"${@:4}" inotifywait -m -e "$3" --format '%e %f' "$2" >>"$T/events.$1" 2>"$T/watching.$1" &
	must within 30 grep -q established "$T/watching.$1"
}

inotify_process() { pgrep -P "${pid[$1]}" -x isrfs-inotify; }

# stop_inotify_process N: that node raises no event, until `kill -CONT $helper`.
stop_inotify_process() {
	helper=$(inotify_process "$1")
	must kill -STOP "$helper"
	must within 30 frozen "$helper"
}

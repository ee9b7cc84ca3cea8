#!/bin/bash
# Each recipe of docs/guide/recipes.md, with the commands taken from that page.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/pages.sh"
page=guide/recipes.md
cluster 3

# program NAME: makes $T/NAME of the input.
program() { cat >"$T/$1" && chmod +x "$T/$1"; }

recipe='One log for many hosts'
program server <<<$'#!/bin/sh\nseq 50; echo ERROR >&2'
must quietly follow 1 "$recipe" 1
must append_synced "$T/1/logs/app.log" old # Under acks=local, only fsync waits for the commit.
follow 3 "$recipe" 3 >"$T/watched" 2>/dev/null &
probe() { append "$T/1/logs/app.log" probe && grep -q probe "$T/watched"; }
must within 30 probe
arrived() { cmp <(grep "^host$1 " "$T/2/logs/app.log") <("$T/server" 2>&1 | sed "s/^/host$1 /"); }
for n in 1 2 3; do in_background "server$n" follow $n "$recipe" 2; done
for n in 1 2 3; do
	must within 30 ended "server$n" 0
	check "host $n's lines all arrive, in order" within 30 arrived $n
	check "and reach the watcher" within 30 grep -x "host$n ERROR" "$T/watched"
done
check "which skips what came before it" not grep -qx old "$T/watched"

recipe='Replaying the last hour'
must cp "$T/1/logs/app.log" "$T/log"
must append "$T/1/logs/.state/config" rotate.bytes=100
must within 30 holds "$T/2/logs/app.log" ''
check "a replay reads across a rotation" same "$(follow 2 "$recipe" 1)" "$(grep ERROR "$T/log")"
check "and .all has every line" cmp <(follow 2 "$recipe" 2 | cut -f 3) "$T/log"

recipe='Feeding a log shipper'
python3 -I - "$T/shipped" 2>/dev/null <<'END' &
import http.server, sys
statuses = [503, 304, 308, 301]
class Collector(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = statuses.pop() if statuses else 204
        with open(sys.argv[1], "ab") as shipped:
            shipped.write(body if status == 204 else b"")
        self.send_response(status)
        self.send_header("Location", "/")
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", 8080), Collector).serve_forever()
END
for n in 1 2; do no_proxy=localhost follow $n "$recipe" 1 2>>"$T/errors.shipper" & done
must append "$T/3/logs/app.log" new
must append "$T/log" new
check "two shippers send each line once" within 30 cmp "$T/shipped" "$T/log"
for status in 301 308 304 503; do
	check "although the collector answered $status" grep -q $status "$T/errors.shipper"
done
caught_up() { follow 3 "$recipe" 2 | grep -x "shipper $(wc -l <"$T/log") 0"; }
check "and then have no lag" within 30 caught_up

recipe='A job queue'
program run-job <<<$'#!/bin/sh\nread -r job && [ "$job" != bad -o -e mended ] && echo "$ISRFS_OFFSET $job" >>done'
must quietly follow 1 "$recipe" 1
for n in 1 2; do in_background "worker$n" follow $n "$recipe" 3; done
check "a job is accepted" same "$(follow 3 "$recipe" 2)" accepted
must append "$T/3/jobs/queue" bad good
check "each good job is run once" within 30 holds "$T/done" "$(lines '0 resize photo-17.jpg' '2 good')"
check "a bad one is kept" holds "$T/3/jobs/failed" bad
for n in 1 2; do check "and worker $n goes on" waiting "worker$n"; done
must touch "$T/mended"
check "it can be submitted again" follow 3 "$recipe" 4
check "and is then run" within 30 grep -x '4 bad' "$T/done"

recipe='A cron job on one host only'
must quietly follow 1 "$recipe" 1
must mkdir -p "$T/usr/local/bin"
program usr/local/bin/send-report <<<$'#!/bin/sh\necho "$NOW" >>"$REPORTS"'
program usr/local/bin/date <<<$'#!/bin/sh\necho "$NOW"'
for n in 1 2 3; do block $n "$recipe" 2 | program "usr/local/bin/once$n"; done

# cron NODE TIME [WRAPPER]...: runs the crontab's line on a host whose clock shows TIME.
cron() {
	local command
	command=$(block "$1" "$recipe" 3 | cut -d ' ' -f 7- | sed "s,/once ,/once$1 ,")
	NOW=$2 REPORTS=$T/reports PATH=$T/usr/local/bin:$PATH "${@:3}" sh -c "$command"
}

hour=$((EPOCHSECONDS / 3600 * 3600 - 7200))
check "the host whose clock is ahead runs the job" cron 1 $((hour - 5))
for n in 2 3; do check "host $n comes after it has ended" cron $n $((hour + n)); done
check "and does not run it again" holds "$T/reports" $((hour - 5))
for n in 1 2 3; do in_background "cron$n" cron $n $((hour + 3600)); done
for n in 1 2 3; do must within 30 ended "cron$n" 0; done
check "of three at once, one runs it" holds "$T/reports" "$(lines $((hour - 5)) $((hour + 3600)))"
for n in 1 2; do must cron $n $((hour + 10800)) unshare --pid --fork; done
check "also of containers with the same name and process id" same "$(grep -c $((hour + 10800)) "$T/reports")" 1
crash 1
for n in 2 3; do must cron $n $((hour + 7200)); done
check "and so does one of two when a host is dead" same "$(grep -c $((hour + 7200)) "$T/reports")" 1
finish

#!/bin/bash
# Programs that keep logs open, and logrotate. Each has a configuration of its own under $T.
. "$(dirname "$0")/lib.sh"
PATH=$PATH:/usr/sbin:/sbin
cluster 2
partition p 1,2
A=$T/1/p B=$T/2/p

has_lines() { same "$(grep -c "$2" "$1")" "$3"; }

### Python

# log_from_python HANDLER NAME COUNT
log_from_python() {
	python3 -I - "$@" <<-'END'
		import logging, sys
		from logging import FileHandler
		from logging.handlers import RotatingFileHandler, WatchedFileHandler
		logging.basicConfig(handlers=[eval(sys.argv[1])], format="%(message)s")
		for i in range(1, int(sys.argv[3]) + 1):
		    logging.error("%s %d", sys.argv[2], i)
	END
}

in_background one log_from_python "FileHandler('$A/py')" one 200
check "Python's WatchedFileHandler" log_from_python "WatchedFileHandler('$B/py')" two 200
check "beside a FileHandler on another host" within 30 ended one 0
for name in one two; do
	check "every line of $name is there, in order" cmp <(grep $name "$B/py") <(seq -f "$name %g" 200)
done
log_from_python "RotatingFileHandler('$A/turn', maxBytes=100, backupCount=2)" n 60 2>"$T/said"
check "RotatingFileHandler meets no error" holds "$T/said" ''
check "and keeps the last files" same "$(cat "$B"/turn{.2,.1,} | tail -n 30)" "$(seq -f 'n %g' 31 60)"

partition turning 1,2 rotate.bytes=200
in_background held log_from_python "FileHandler('$T/1/turning/py')" one 200
log_from_python "WatchedFileHandler('$T/2/turning/py')" two 200 2>"$T/said"
must within 30 ended held 0
check "neither handler minds rotate.bytes" same "$(cat "$T/said" "$T/errors.held")" ''
must append "$T/1/turning/.state/config" rotate.bytes=off
for name in one two; do
	check "and $name's lines are in the rotated files, in order" \
		cmp <(grep -h $name "$T"/2/turning/py{.*,}) <(seq -f "$name %g" 200)
done

### nginx

cat >"$T/nginx.conf" <<END
daemon off;
user nobody nogroup;
pid $T/nginx.pid;
events {}
http {
	$(printf "%s_temp_path $T/nginx;\n" client_body fastcgi proxy scgi uwsgi)
	log_format short '\$uri \$status';
	access_log $A/access.log short;
	server { listen 127.0.0.1:8080; return 204; }
}
END
get() { printf 'GET %s HTTP/1.0\r\n\r\n' "$1" >&3 && grep -q ' 204 ' <&3; } 3<>/dev/tcp/127.0.0.1/8080
nginx -c "$T/nginx.conf" -e "$A/error.log" &
must within 30 get /first
check "nginx writes its access log" within 30 holds "$B/access.log" '/first 204'

### logrotate

# rotate FILE DIRECTIVE...
rotate() {
	lines "$1 {" "${@:2}" "}" >"$T/logrotate.conf"
	logrotate --force --state "$T/logrotate.state" "$T/logrotate.conf"
}

logged() { get "$1" && grep -x "$1 204" "$B/access.log"; }
for round in 1 2 3 4; do
	check "logrotate renames, compresses and creates ($round)" rotate "$A/access.log" 'rotate 2' \
		compress delaycompress 'create 640 nobody nogroup' postrotate "kill -USR1 $(<"$T/nginx.pid")" endscript
	check "and nginx carries on in the new file" within 30 logged "/round$round"
done
check "two old files are kept" same "$(cd "$B" && echo access.log*)" 'access.log access.log.1 access.log.2.gz'
check "with their lines" quietly zgrep /round2 "$B/access.log.2.gz"
must kill "$(<"$T/nginx.pid")"

must append "$A/app" one
check "copytruncate fails" not rotate "$A/app" 'rotate 2' copytruncate 2>"$T/said"
check "saying why" grep -q 'truncating.*not permitted' "$T/said"
check "and the log is whole" holds "$B/app" one

### rsyslog

must mkdir "$T/rsyslog"
cat >"$T/rsyslog.conf" <<END
global(workDirectory="$T/rsyslog")
module(load="imuxsock" SysSock.Use="off")
module(load="imfile")
template(name="bare" type="string" string="%msg:::drop-last-lf%\n")
ruleset(name="write") { action(type="omfile" file="$A/syslog" template="bare") }
ruleset(name="ship") { action(type="omfile" file="$T/shipped" template="bare") }
input(type="imuxsock" Socket="$T/socket" ruleset="write")
input(type="imfile" File="$A/input" Tag="input" ruleset="ship")
END
run_rsyslog() {
	rsyslogd -n -f "$T/rsyslog.conf" -i "$T/rsyslog.pid" 2>>"$T/log.rsyslog" &
	rsyslog=$!
	must within 30 test -S "$T/socket"
}
stop_rsyslog() { must kill "$rsyslog" && must wait "$rsyslog"; }
say() { logger --socket "$T/socket" --socket-errors=on "$@"; }

must append "$B/input" one
quietly rsyslogd -N 1 -f "$T/rsyslog.conf" || ! grep -qs 'rsyslogd (enforce)' /sys/kernel/security/apparmor/profiles ||
	skip "AppArmor keeps rsyslogd from a private configuration"
run_rsyslog
must say < <(seq -f 'message %g' 300)
check "rsyslog writes" within 30 has_lines "$B/syslog" '^ *message [0-9]*$' 300
check "imfile reads what is there" within 30 holds "$T/shipped" one
must append "$B/input" two
check "and hears of a remote append" within 30 holds "$T/shipped" "$(lines one two)"
stop_rsyslog
must append "$B/input" three
run_rsyslog
check "it resumes where it stopped" within 30 holds "$T/shipped" "$(lines one two three)"

must mv "$B/input" "$B/input.1"
must append "$B/input" four
check "and follows a rotation made on another host" within 30 holds "$T/shipped" "$(lines one two three four)"

must say before
must within 30 grep before "$B/syslog"
stop 1
start 1
must say after
check "rsyslog opens its file again after the node restarts" within 30 grep after "$B/syslog"
stop_rsyslog
finish

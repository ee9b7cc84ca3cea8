# shellcheck shell=bash
# For the tests of mirror, backup and restore. Source it after lib.sh.

# second_site N: a cluster of one node, mounted at $T/N. N is a number above the first cluster's ids.
second_site() {
	must quietly isrfs init "$T/site" "$(address "$1")"
	must mv "$T/site/1" "$T/c/$1"
	launch "$1"
	must within 30 holds "$T/$1/.cluster/controller" 1
}

# portrait PARTITION_PATH: all that a copy must have the same.
portrait() {
	(cd "$1" && stat -c '%n %a %u %g %Y' . && find . -mindepth 1 -printf '%p %m %U %G %s %T@\n' | sort) &&
		cat "$1/.from/start/.all.json" && sort "$1/.state/cursors" &&
		grep -vE '^(replication.factor|min.insync.replicas)=' "$1/.state/config"
}

# alike PARTITION_PATH PARTITION_PATH
alike() {
	portrait "$1" >"$T/portrait.1" && portrait "$2" >"$T/portrait.2" && diff "$T"/portrait.[12]
}

as_other() { setpriv --reuid 100 --regid 100 --clear-groups "$@"; }

# shellcheck shell=bash
# What the recording of a release's data and its test share.

# shellcheck source=../lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"
# shellcheck source=../clients.sh
. "$(dirname "${BASH_SOURCE[0]}")/../clients.sh"
export TZ=UTC

# From 2.0.0 on, an archive has a host of the client "web".
web=9

# survey N: all that mount N shows of what is stored. The partition "spooled" is left out, since
# it grows after the start.
survey() {
	local name
	cd "$T/$1" || return
	find . -name .cluster -prune -o -name spooled -prune -o -type f -printf '%p %i %m %U:%G %s %T@\n' | sort
	for name in *; do
		[[ $name != spooled ]] || continue
		grep -H . "$name"/.state/{hw,ar,cursors}
		grep -HE '^(acks|framing|flush\.ms|rotate\.bytes|retention\.bytes)=' "$name/.state/config"
		cksum "$name"/* "$name/.from/start/.all"
	done
	cd - >/dev/null || return
}

# survey_2 N: the same for what came with 2.0.0.
survey_2() {
	cd "$T/$1" || return
	cksum {orders,events,audit}/.from/start/.all.json
	grep -E '^(retention\.(lock|ms)|quota\.bytes)=' audit/.state/config
	cut -f 1,2 .cluster/clients
	cd - >/dev/null || return
}

# The archives hold no key, so the cluster gets a new authority.
certify() {
	must quietly openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
		-subj "/O=isrfs $(jq -r .cluster "$T/c/cluster.json")/CN=authority" \
		-keyout "$T/c/ca.key" -out "$T/c/ca.pem"
	must quietly isrfs renew "$T/c"
	[[ ! -d $T/c/$web ]] || must cp "$T"/c/clients/web/{ca.pem,node.pem,node.key} "$T/c/$web"
}

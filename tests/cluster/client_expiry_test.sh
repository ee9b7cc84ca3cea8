#!/bin/bash
# One host of a client whose certificate nears its end shows, and one that has expired is told why.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/certificates.sh"
. "$(dirname "$0")/clients.sh"
cluster 1
must ln -s c "$T/authority"
add_client web --allow logs:append
mount_client web 11
for h in 12 13; do must cp -a "$T/c/clients/web" "$T/c/$h"; done
must quietly backdate "$T/c/12/node.pem" '10 days'
must quietly backdate "$T/c/13/node.pem" '1 hour ago'
end_s=$(date -d "$(openssl x509 -in "$T/c/12/node.pem" -noout -enddate | cut -d= -f2)" +%s)
shows() { grep -x "isrfs_client_$2{client=\"web\"} $3" "$T/$1/.cluster/metrics"; }

check "an expired client is refused" refused 'has expired.*isrfs renew' "mkdir $T/13 && isrfs mount $T/c/13 $T/13"
check "the node is healthy" within 30 isrfs health "$T/1"
start_client 12
for h in 1 12; do
	check "health on host $h names the client" within 30 refused 'client web expires at' "isrfs health $T/$h"
	check "and its metrics have the time" within 30 shows "$h" certificate_expiry_timestamp_seconds "$end_s"
done
check "the node's metrics count the mounts" within 30 shows 1 mounts 2
check "the host warns" within 30 explained 12 "client's certificate expires at"
check "the other host is healthy" within 30 isrfs health "$T/11"

must cp "$T/c/clients/web/node.pem" "$T/c/12"
must kill -HUP "${pid[12]}"
check "a new certificate ends the warning" within 30 isrfs health "$T/1"
finish

# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with ../measure.
# Apache Kafka on loopback: three nodes, each a broker and a KRaft controller, with mutual TLS on
# every connection. One client process, ../kafka/Load.java, serves all runs, so that it stays warm.

cases[synced]='line six'
cases[unsynced]='line six visible bulk memory stall-kill'

# The compilers need tens of thousands of requests on each path, which six writers make soonest.
warming='unsynced/bulk unsynced/six unsynced/line unsynced/visible synced/line' warming_seconds=2

jvm=(java -cp "$PEERS/kafka/*" -XX:-UsePerfData "-Djava.io.tmpdir=$T" -Djava.net.preferIPv4Stack=true
	-Dorg.slf4j.simpleLogger.defaultLogLevel=warn)
# These are the options of Kafka's own start script.
broker_options=(-Xms1G -Xmx1G -XX:+UseG1GC -XX:MaxGCPauseMillis=20
	-XX:InitiatingHeapOccupancyPercent=35 -XX:+ExplicitGCInvokesConcurrent -XX:MaxInlineLevel=15)

version() { basename "$PEERS"/kafka/kafka-clients-*.jar .jar | sed 's/kafka-clients-/Kafka /'; }
node_pids() { echo "${pid[$1]}"; }

tls_properties() {
	cat <<-END
		ssl.keystore.type=PEM
		ssl.keystore.location=tls/keystore.pem
		ssl.truststore.type=PEM
		ssl.truststore.location=tls/ca.pem
		ssl.enabled.protocols=TLSv1.3
		ssl.cipher.suites=TLS_AES_128_GCM_SHA256
	END
}

broker_properties() {
	tls_properties
	cat <<-END
		ssl.client.auth=required
		node.id=$1
		process.roles=broker,controller
		listeners=SSL://127.0.0.1:909$1,CONTROLLER://127.0.0.1:919$1
		listener.security.protocol.map=SSL:SSL,CONTROLLER:SSL
		inter.broker.listener.name=SSL
		controller.listener.names=CONTROLLER
		controller.quorum.voters=1@127.0.0.1:9191,2@127.0.0.1:9192,3@127.0.0.1:9193
		log.dirs=$T/kafka.$1
		log.segment.delete.delay.ms=0
		auto.create.topics.enable=false
		min.insync.replicas=2
		message.max.bytes=4194304
		replica.fetch.max.bytes=8388608
		socket.send.buffer.bytes=-1
		socket.receive.buffer.bytes=-1
		replica.socket.receive.buffer.bytes=-1
		broker.session.timeout.ms=$NODE_TIMEOUT_MS
		broker.heartbeat.interval.ms=$((NODE_TIMEOUT_MS / 4))
		controller.quorum.fetch.timeout.ms=$NODE_TIMEOUT_MS
	END
}

launch_broker() {
	"${jvm[@]}" "${broker_options[@]}" kafka.Kafka "kafka.$1.properties" >>"log.$1" 2>&1 &
	pid[$1]=$!
}

launch_client() {
	{ tls_properties && lines security.protocol=SSL \
		bootstrap.servers=127.0.0.1:9091,127.0.0.1:9092,127.0.0.1:9093; } >client.properties
	mkfifo requests replies
	"${jvm[@]}" -Xmx2G -XX:+UseParallelGC "$systems/../kafka/Load.java" client.properties \
		<requests >replies 2>log.client &
	client=$!
	exec {requests}>requests {replies}<replies
}

start_system() {
	local n formats=()
	make_certificates
	cat tls/node.key tls/node.pem >tls/keystore.pem
	for n in 1 2 3; do
		broker_properties "$n" >"kafka.$n.properties"
		"${jvm[@]}" -XX:TieredStopAtLevel=1 kafka.tools.StorageTool format \
			--cluster-id isrfs-benchmark-kafkaA --config "kafka.$n.properties" >"log.$n" 2>&1 &
		formats+=($!)
	done
	for n in "${formats[@]}"; do must wait "$n"; done
	for n in 1 2 3; do launch_broker "$n"; done
	launch_client
}

# The next new_log waits for it.
revive() { launch_broker "$1"; }

# load ARG...: an empty reply is a failure, whose cause is in the client's log.
load() {
	local reply
	echo "$*" >&"$requests" && read -r -u "$replies" reply && [[ $reply ]] && echo "$reply"
}

# Its client finds the leader itself, so there are no places.
new_log() {
	leader=$(load new "$flush")
	must test "$leader"
}

# Prints the clock ticks of the four JVMs' compiler threads, and those of all their threads.
jvm_ticks() {
	local id
	for id in "${pid[@]}" "$client"; do
		sed 's/.*)/all/' "/proc/$id/stat"
		sed -n 's/.*(C[12] Compiler.*)/compiler/p' "/proc/$id"/task/*/stat 2>/dev/null
	done | awk '{ ticks[$1] += $13 + $14 } END { print ticks["compiler"], ticks["all"] }'
}

compiling_percent() {
	local compiler=0 all=0 now
	[[ ! -e ticks ]] || read -r compiler all <ticks
	jvm_ticks >ticks
	read -ra now <ticks
	echo $((100 * (now[0] - compiler) / (now[1] - all + 1)))
}

#!/usr/bin/env bash
# Runs a three-node Aeron Cluster on loopback, with Longeron as each node's driver and archive.
# It posts entries, takes a snapshot, kills the leader, goes on, and brings that node back.
#
#   LONGERON    the binary (default: build/longeron in this checkout)
#   AERON_JAR   aeron-all (default: fetched with Maven)
#   PORTS       15 free UDP ports (default: 9000 to 9014)
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
longeron=${LONGERON:-$here/../../build/longeron}
read -ra ports <<<"${PORTS:-$(echo {9000..9014})}"
readonly aeron_version=1.49.3 patience_s=90
readonly ingress=0 archive=4 # Of a node's five ports: ingress, consensus, log, catch-up, archive.
declare -A longeron_pid java_pid

fail() {
    echo "run.sh: $*" >&2
    exit 1
}

step() {
    printf '\n== %s\n' "$*"
}

clean_up() {
    local status=$?
    # The Java programs go first, so that none of them sees its driver vanish.
    end_processes KILL "${java_pid[@]}"
    end_processes TERM "${longeron_pid[@]}"
    if ((status != 0)); then
        find "$work" -maxdepth 1 -name '*.log' -exec tail -v -n 40 {} + >&2
    fi
    rm -rf "$work" "$memory"
}

end_processes() {
    local signal=$1
    shift
    if (($# > 0)); then
        { kill -s "$signal" "$@" || true; wait "$@" || true; } 2>/dev/null
    fi
}

await() {
    local what=$1 deadline=$((SECONDS + patience_s))
    shift
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting for $what"
        sleep 0.1
    done
}

build_java() {
    jar=${AERON_JAR:-$work/aeron-all-$aeron_version.jar}
    if [[ -z ${AERON_JAR:-} ]]; then
        command -v mvn >/dev/null || fail "mvn is missing; install Maven, or set AERON_JAR"
        (cd "$work" && mvn -q -B org.apache.maven.plugins:maven-dependency-plugin:2.8:copy \
            "-Dartifact=io.aeron:aeron-all:$aeron_version" "-DoutputDirectory=$work")
    fi
    javac -proc:none -cp "$jar" -d "$work/classes" "$here"/*.java
    java=(java --add-opens java.base/jdk.internal.misc=ALL-UNNAMED
        -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx256m -cp "$work/classes:$jar")
}

endpoint() {
    echo "localhost:${ports[$1 * 5 + $2]}"
}

write_settings() {
    local node port members='' entrances=''
    for node in 0 1 2; do
        members+="${members:+|}$node"
        for port in 0 1 2 3 4; do
            members+=",$(endpoint "$node" "$port")"
        done
        entrances+="${entrances:+,}$node=$(endpoint "$node" $ingress)"
    done
    for node in 0 1 2; do
        cat "$here/cluster.properties" - >"$work/$node.properties" <<END
aeron.dir=$memory/$node
aeron.archive.dir=$work/archive-$node
aeron.archive.control.channel=aeron:udp?endpoint=$(endpoint "$node" $archive)
aeron.cluster.dir=$work/cluster-$node
aeron.cluster.member.id=$node
aeron.cluster.members=$members
END
    done
    cat "$here/cluster.properties" - >"$work/client.properties" <<END
aeron.dir=$memory/client
aeron.cluster.ingress.endpoints=$entrances
aeron.cluster.egress.channel=aeron:udp?endpoint=localhost:0
END
}

start_longeron() {
    local name=$1
    shift
    : >"$work/longeron-$name.log"
    "$longeron" serve --config "$work/$name.properties" "$@" >>"$work/longeron-$name.log" 2>&1 &
    longeron_pid[$name]=$!
    await "Longeron $name" logged "longeron-$name" "${longeron_pid[$name]}" 'is ready'
}

start_node() {
    start_longeron "$1"
    : >"$work/node-$1.log"
    "${java[@]}" Node "$work/$1.properties" >>"$work/node-$1.log" 2>&1 &
    java_pid[$1]=$!
}

# logged NAME PID TEXT: whether the process has printed the text. It is fatal if it has ended.
logged() {
    grep -q "$3" "$work/$1.log" && return
    kill -0 "$2" 2>/dev/null || fail "$1 has ended"
    return 1
}

# Waits until every running node has printed the text, and shows the lines.
await_all() {
    local node
    for node in 0 1 2; do
        [[ -v java_pid[$node] ]] || continue
        await "node $node to say '$1'" logged "node-$node" "${java_pid[$node]}" "$1"
        echo "Node $node $(grep -m 1 "$1" "$work/node-$node.log")"
    done
}

find_leader() {
    for leader in "${!java_pid[@]}"; do
        [[ $(grep '^role: ' "$work/node-$leader.log" | tail -n 1) == *LEADER ]] && return
    done
    return 1
}

show_leader() {
    await "a leader" find_leader
    echo "Node $leader leads."
}

post_up_to() {
    "${java[@]}" Teller "$1" "$work/client.properties"
    await_all "reached: $1 entries"
}

# The consensus module takes its own mark file to be in use until 10 s after its last heartbeat.
mark_file_is_stale() {
    ((SECONDS > killed_at + 11))
}

[[ -x $longeron ]] || fail "$longeron is missing; run make, or set LONGERON"
command -v javac >/dev/null || fail "javac is missing; install a JDK, version 17 or later"
((${#ports[@]} == 15)) || fail "PORTS must hold 15 ports"
work=$(mktemp -d -t longeron-cluster-XXXXXX)
memory=$(mktemp -d -p /dev/shm longeron-cluster-XXXXXX)
trap clean_up EXIT
trap 'exit 1' INT TERM

step "Starting three nodes, and a driver for the client"
build_java
write_settings
start_longeron client --only driver
for node in 0 1 2; do
    start_node "$node"
done
show_leader

step "Posting entries"
post_up_to 1000

step "Taking a snapshot, and posting more"
await "a leader" find_leader
"${java[@]}" -Daeron.cluster.tool.timeout=30s io.aeron.cluster.ClusterTool \
    "$work/cluster-$leader" snapshot >"$work/snapshot.log"
await_all "took a snapshot"
post_up_to 2000

await "a leader" find_leader
victim=$leader
step "Killing node $victim, the leader, and its Longeron with SIGKILL"
end_processes KILL "${java_pid[$victim]}" "${longeron_pid[$victim]}"
unset "java_pid[$victim]" "longeron_pid[$victim]"
killed_at=$SECONDS
show_leader
post_up_to 9000

step "Restarting node $victim"
await "the mark file to go stale" mark_file_is_stale
start_node "$victim"
await "node $victim's snapshot" logged "node-$victim" "${java_pid[$victim]}" "loaded a snapshot"
echo "Node $victim $(grep "loaded a snapshot" "$work/node-$victim.log")"
await_all "reached: 9000 entries"

step "Posting to all three again"
post_up_to 10000
states=$(grep -h "reached: 10000 entries" "$work"/node-?.log | sort -u | wc -l)
((states == 1)) || fail "the nodes disagree"
printf '\nAll three nodes have the same state.\n'

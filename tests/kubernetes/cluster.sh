# shellcheck shell=bash
# A one-node Kubernetes in the current directory. Its kubelet is open to all, so it is only for a network namespace.

node=10.90.0.1

# eventually WHAT COMMAND...
eventually() {
    local deadline=$((SECONDS + 240))
    until "${@:2}" > attempt.log 2>&1; do
        if ((SECONDS > deadline)); then
            echo "Waited in vain for $1: $(cat attempt.log)" >&2
            return 1
        fi
        sleep 0.5
    done
}

daemon() {
    "$@" > "$1.log" 2>&1 &
}

isolate() {
    [ $$ -eq 1 ] || { echo "this needs namespaces of its own; use tests/kubernetes/run" >&2; return 1; }
    local directory setting
    for directory in /run /var/lib /var/log /dev/shm /opt; do
        mount -t tmpfs none "$directory"
    done
    # The kubelet insists on these values. It is shown copies, and the host's stay as they are.
    for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
        echo "${setting#*=}" > "${setting#*/}"
        mount --bind "${setting#*/}" "/proc/sys/${setting%=*}"
    done
    mount --make-rshared /
    ip link set lo up
    ip link add node type bridge
    ip address add $node/24 dev node
    ip link set node up
    ip route add default dev node
}

start_api_server() {
    local token
    token=$(openssl rand -hex 16)
    echo "$token,admin,1,system:masters" > tokens
    openssl genrsa -out accounts.key 2048
    daemon etcd --data-dir etcd
    daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir . --advertise-address $node \
        --token-auth-file tokens --authorization-mode RBAC --service-cluster-ip-range 10.96.0.0/24 \
        --service-account-issuer https://test --service-account-key-file accounts.key \
        --service-account-signing-key-file accounts.key --allow-privileged --kubelet-preferred-address-types InternalIP
    {
        kubectl config set-cluster test --server https://127.0.0.1:6443 --insecure-skip-tls-verify
        kubectl config set-credentials admin --token "$token"
        kubectl config set-context test --cluster test --user admin
        kubectl config use-context test
    } > /dev/null
    eventually "the API server" kubectl get --raw /readyz
}

start_control_plane() {
    start_api_server
    local common=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0)
    daemon kube-controller-manager "${common[@]}" --service-account-private-key-file accounts.key \
        --root-ca-file apiserver.crt --flex-volume-plugin-dir "$PWD/plugins"
    daemon kube-scheduler "${common[@]}"
}

start_node() {
    mkdir network names
    jq -n '{cniVersion: "1.0.0", name: "pods", plugins: [{type: "bridge", bridge: "pods", isDefaultGateway: true,
        hairpinMode: true, ipam: {type: "host-local", subnet: "10.91.0.0/24"}}]}' > network/pods.conflist
    cat > containerd.toml <<END
version = 2
root = "$PWD/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$PWD/network" }
disable_apparmor = true
disable_cgroup = true
restrict_oom_score_adj = true
END
    cat > kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
cgroupsPerQOS: false
clusterDNS: [$node]
clusterDomain: cluster.local
enforceNodeAllocatable: []
evictionHard: { nodefs.available: 100Mi }
failSwapOn: false
imageGCHighThresholdPercent: 100
oomScoreAdj: 0
protectKernelDefaults: true
resolvConf: ""
volumePluginDir: $PWD/plugins
END
    daemon containerd --config containerd.toml
    eventually containerd ctr --address /run/containerd/containerd.sock --namespace k8s.io images import images.tar
    local common=(--kubeconfig "$KUBECONFIG" --hostname-override node)
    daemon kubelet "${common[@]}" --config kubelet.yaml --node-ip $node
    daemon kube-proxy "${common[@]}" --conntrack-max-per-core 0 --oom-score-adj 0 --masquerade-all
    daemon dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/#/ --hostsdir="$PWD/names"
    kubectl get services --all-namespaces --watch --no-headers \
        --output custom-columns=:.spec.clusterIP,:.metadata.name,:.metadata.namespace |
        while read -r address name space; do
            echo "$address $name.$space.svc.cluster.local" > "names/$name.$space"
        done &
    eventually "the node" kubectl wait --for condition=Ready node/node
}

# An etcd for the chart, which demands a client certificate. One certificate in outside/ serves both ends.
start_outside_etcd() {
    outside_etcd=https://$node:3379
    mkdir outside
    (
        cd outside || exit
        local new=(req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc)
        openssl "${new[@]}" -subj /CN=authority -keyout ca.key -out ca.crt 2> /dev/null
        openssl "${new[@]}" -subj /CN=etcd -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \
            -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:$node 2> /dev/null
        daemon etcd --listen-client-urls $outside_etcd --advertise-client-urls $outside_etcd \
            --listen-peer-urls http://127.0.0.1:3380 --cert-file tls.crt --key-file tls.key \
            --client-cert-auth --trusted-ca-file ca.crt
    )
}

start_cluster() {
    export HOME=$PWD KUBECONFIG=$PWD/kubeconfig
    isolate
    start_control_plane
    start_node
}

# add_nodes FIRST LAST HOSTS_PER_TENANT: Nodes without kubelets, named like the simulator's hosts.
add_nodes() {
    jq -n --argjson first "$1" --argjson last "$2" --argjson size "$3" '{apiVersion: "v1", kind: "List", items: [
        range($first; $last + 1) | {apiVersion: "v1", kind: "Node",
            metadata: {name: "host-\(.)", labels: {tenant: "t\((. - $first) / $size | floor)"}}}]}' |
        kubectl create --filename - > /dev/null
}

# partitions COUNT: one for each of the first tenants of add_nodes, with keys from 0x100.
partitions() {
    jq -n --argjson count "$1" '{apiVersion: "v1", kind: "List", items: [range($count) | {
        apiVersion: "fabric.weft/v1", kind: "Partition", metadata: {name: "t\(.)"},
        spec: {pkey: "0x\(. + 100)", index0: true, nodeSelector: {matchLabels: {tenant: "t\(.)"}}}}]}'
}

# patches PATTERN: how many the API server has had for the kinds that match.
patches() {
    kubectl get --raw /metrics | awk -v kinds="$1" '/^apiserver_request_total.*verb="PATCH"/ && $0 ~ kinds { sum += $NF }
        END { print sum + 0 }'
}

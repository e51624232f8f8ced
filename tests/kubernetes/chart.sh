# shellcheck shell=bash
# What the chart must do on a cluster. tests/kubernetes/run starts this inside its namespaces.
set -euo pipefail
chart=$1/helm/weft
# shellcheck source=tests/kubernetes/cluster.sh
. "$1/tests/kubernetes/cluster.sh"
# shellcheck source=tests/kubernetes/controller.sh
. "$1/tests/kubernetes/controller.sh"

finish() {
    local status=$?
    set +e
    if [ $status -ne 0 ]; then
        kubectl get pods
        kubectl get events --field-selector type=Warning
        kubectl logs --prefix --tail 30 --selector "app.kubernetes.io/component in (worker, agent, controller)"
    fi
    # Pods that die with the namespaces would leave their cgroups behind.
    kubectl delete deployments,daemonsets --all --cascade=foreground --timeout 60s > /dev/null
    exit $status
}

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# secret NAME KEY: copies that key to a file of its name.
secret() {
    kubectl get secret "$1" --output json | jq -j ".data[\"$2\"] | @base64d" > "$2"
}

# enter NAMESPACE POD_SECURITY_LEVEL
enter() {
    namespace=$1
    kubectl create namespace "$namespace" > /dev/null
    kubectl label namespace "$namespace" "pod-security.kubernetes.io/enforce=$2" > /dev/null
    kubectl config set-context --current --namespace "$namespace" > /dev/null
}

install_chart() {
    helm install weft "$chart" --wait --timeout 5m --set image.repository=localhost/weft --set-string image.tag=1 \
        --set image.pullPolicy=Never "$@" > /dev/null
    kubectl get pods
    service=$(kubectl get service weft --output 'jsonpath={.spec.clusterIP}')
    secret weft-tls ca.crt
    secret weft-access reader-token
    secret weft-access admin-token
    eventually "a master and a standby" settled
}

upgrade_chart() {
    helm upgrade weft "$chart" --wait --timeout 5m --reuse-values "$@" > /dev/null
}

# weft TOKEN_FILE ARGUMENT...: a client outside the pods, through the Service.
weft() {
    timeout 120 context/weft --server "https://$service:7471" --tls-ca ca.crt \
        --tls-server-name "weft.$namespace.svc" --token-file "$1" "${@:2}"
}

# refused WORDS COMMAND...
refused() {
    if "${@:2}" > refusal 2>&1 || ! grep -qF -- "$1" refusal; then
        fail "'${*:2}' was not refused with '$1': $(cat refusal)"
    fi
}

# Succeeds once there are exactly a master and a standby, and the fabric is up.
settled() {
    weft reader-token status --wait &&
        weft reader-token --json members | jq -e '[.[].role] | sort == ["master", "standby"]'
}

master() {
    weft reader-token --json members | jq -r '.[] | select(.role == "master") | .name'
}

# As the master read them from the ports.
lids() {
    weft reader-token topology | grep -o '\(^\[1\]([0-9a-f]*)\|^Switch\).* lid [0-9]* lmc' | sort
}

# Gives a host a LID that no fresh start would choose, and notes all LIDs and the master.
mark_and_note() {
    weft admin-token lids pin host-5 4000 --force
    weft admin-token lids release host-5
    lids > lids.before
    grep -q 'lid 4000 ' lids.before || fail "the port did not take its LID"
    [ "$(wc -l < lids.before)" -eq "$1" ] || fail "not every port has a LID"
    former=$(master)
}

has_a_new_master() {
    [ "$(worker_pods)" -eq 2 ] && settled && [ "$(master)" != "$former" ]
}

# With those that are on their way out.
worker_pods() {
    kubectl get pods --selector app.kubernetes.io/component=worker --output name | wc -l
}

expect_new_master_and_same_lids() {
    eventually "a new master and a standby" has_a_new_master
    lids | diff lids.before - || fail "LIDs changed"
    former=$(master)
}

start_cluster
trap finish EXIT

echo "The API server takes every form of the chart"
for values in "$chart"/ci/*.yaml; do
    helm template weft "$chart" --values "$values" --set serviceMonitor.enabled=false,prometheusRule.enabled=false |
        kubectl apply --dry-run=server --filename - > /dev/null
done

echo "With a simulated fabric, the pods become ready under the restricted security standard"
enter trial restricted
install_chart --set simulate=tree-648 --set etcd.image=localhost/etcd:1 --set controller.enabled=true,ufm.enabled=true

echo "The Service answers, and only those who have a token"
weft reader-token status
kubectl exec deployment/weft -- weft status > /dev/null
openssl rand -hex 20 > unknown-token
refused "not in the server's access file" weft unknown-token status
refused "is a reader" weft reader-token failover
mark_and_note 702

echo "A failover is asked for"
weft admin-token failover
expect_new_master_and_same_lids

echo "The master's pod is deleted"
kubectl delete pod "$former"
expect_new_master_and_same_lids

echo "The workers are upgraded one by one, the secrets stay, and no call fails"
call_without_pause "$namespace" "$service" &
caller=$!
upgrade_chart --set worker.podAnnotations.round=second
expect_new_master_and_same_lids
touch stop
wait $caller

echo "The image is upgraded, so the agent starts a blank fabric, which gets the stored LIDs"
ctr --namespace k8s.io images tag localhost/weft:1 localhost/weft:2 > /dev/null
upgrade_chart --set-string image.tag=2
expect_new_master_and_same_lids
try_controller
[ "$(kubectl get pods --output json | jq '[.items[].status.containerStatuses[].restartCount] | add')" -eq 0 ] ||
    fail "a container crashed"
helm uninstall weft --wait --cascade foreground > /dev/null

echo "As in production, an unprivileged DaemonSet runs on a labelled node, and etcd is outside, behind TLS"
enter production baseline
start_outside_etcd
kubectl create secret generic etcd-client --from-file=outside/{ca.crt,tls.crt,tls.key} > /dev/null
kubectl create secret generic keys --from-literal m-key=0x1f2e3d4c5b6a7988 > /dev/null
# What a device plugin would announce. The agent behind it simulates the adapter.
kubectl patch node node --subresource status --patch '{"status": {"capacity": {"rdma/adapter": "1"}}}' > /dev/null
kubectl label node node weft/management-node=true > /dev/null
install_chart --values "$1/tests/kubernetes/production.yaml" --set "etcd.endpoints={$outside_etcd}"
mark_and_note 44
weft reader-token partition show 0x10 > /dev/null

echo "Metrics are there for what the ServiceMonitor sends"
pod=$(kubectl get pod "$former" --output 'jsonpath={.status.podIP}')
curl --silent --show-error --fail --noproxy '*' --cacert ca.crt --oauth2-bearer "$(cat reader-token)" \
    --resolve "weft.$namespace.svc:9471:$pod" "https://weft.$namespace.svc:9471/metrics" > metrics
grep -qx 'weft_master 1' metrics || fail "the master's metrics do not say so"

echo "Changed files reach new pods, and take effect when they are applied"
upgrade_chart --set-string 'worker.files.partitions\.conf=storage=0x10: ALL=full; scratch=0x20: ALL=full;'
expect_new_master_and_same_lids
refused 0x0020 weft reader-token partition show 0x20
kubectl exec "$former" -- weft apply --partitions /etc/weft/files/partitions.conf
weft reader-token partition show 0x20 > /dev/null

echo "A backup comes out of a pod, and is restored while the workers are away"
kubectl exec "$former" -- weft backup - > backup.json
kubectl scale deployment weft --replicas 0 > /dev/null
kubectl wait --for delete pods --selector app.kubernetes.io/component=worker --timeout 2m > /dev/null
context/weft restore backup.json --replace --etcd "$outside_etcd" --etcd-ca outside/ca.crt \
    --etcd-cert outside/tls.crt --etcd-key outside/tls.key
kubectl scale deployment weft --replicas 2 > /dev/null
expect_new_master_and_same_lids
weft reader-token partition show 0x20 > /dev/null
echo "The chart passes."

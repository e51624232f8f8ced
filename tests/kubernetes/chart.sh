# shellcheck shell=bash
# What the chart must do on a cluster. tests/kubernetes/run starts this inside its namespaces.
set -euo pipefail
chart=$1/helm/weft
# shellcheck source=tests/kubernetes/cluster.sh
. "$1/tests/kubernetes/cluster.sh"

finish() {
    local status=$?
    set +e
    if [ $status -ne 0 ]; then
        kubectl get pods
        kubectl get events --field-selector type=Warning
        kubectl logs --prefix --tail 30 --selector "app.kubernetes.io/component in (worker, agent)"
    fi
    # Pods that die with the namespaces would leave their cgroups behind.
    kubectl delete deployments,daemonsets --all --cascade=foreground --timeout 60s > /dev/null
    exit $status
}

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

secret() {
    kubectl get secret "$1" --output "jsonpath={.data.${2/./\\.}}" > encoded
    base64 --decode encoded > "$2"
}

# weft TOKEN_FILE ARGUMENT...: a client outside the pods, through the Service.
weft() {
    timeout 120 context/weft --server "https://$service:7471" --tls-ca ca.crt --tls-server-name weft.weft.svc \
        --token-file "$1" "${@:2}"
}

# Succeeds once there are exactly a master and a standby, and the fabric is up.
settled() {
    weft reader-token status --wait &&
        weft reader-token --json members | jq -e '[.workers[].role] | sort == ["master", "standby"]'
}

master() {
    weft reader-token --json members | jq -r '.workers[] | select(.role == "master") | .name'
}

# As the master read them from the ports.
lids() {
    weft reader-token topology | grep -o '\(^\[1\]([0-9a-f]*)\|^Switch\).* lid [0-9]* lmc' | sort
}

expect_new_master_and_same_lids() {
    eventually "a master and a standby" settled
    [ "$(master)" != "$former" ] || fail "$former is still the master"
    lids | diff lids.before - || fail "LIDs changed"
    former=$(master)
}

start_cluster
trap finish EXIT

echo "The API server takes every form of the chart"
for values in "$chart"/ci/*.yaml; do
    helm template weft "$chart" --values "$values" --set serviceMonitor.enabled=false |
        kubectl apply --dry-run=server --filename - > /dev/null
done

echo "The pods become ready, under the restricted security standard"
kubectl create namespace weft > /dev/null
kubectl label namespace weft pod-security.kubernetes.io/enforce=restricted > /dev/null
kubectl config set-context --current --namespace weft > /dev/null
helm install weft "$chart" --wait --timeout 5m --set simulate=tree-648 --set etcd.image=localhost/etcd:1 \
    --set image.repository=localhost/weft --set-string image.tag=1 --set image.pullPolicy=Never > /dev/null
kubectl get pods

echo "The Service answers, and only those who have a token"
service=$(kubectl get service weft --output 'jsonpath={.spec.clusterIP}')
secret weft-tls ca.crt
secret weft-access reader-token
secret weft-access admin-token
eventually "a master and a standby" settled
weft reader-token status
kubectl exec deployment/weft -- weft status > /dev/null
openssl rand -hex 20 > unknown-token
! weft unknown-token status 2> /dev/null || fail "an unknown token was let in"
! weft reader-token failover 2> /dev/null || fail "a reader changed the master"
# A LID that no fresh start would choose.
weft admin-token lids pin host-5 4000 --force
weft admin-token lids release host-5
lids > lids.before
grep -q 'lid 4000 ' lids.before || fail "the port did not take its LID"
[ "$(wc -l < lids.before)" -gt 648 ] || fail "not every port has a LID"
former=$(master)

echo "A failover is passed on to the master"
weft admin-token failover
expect_new_master_and_same_lids

echo "The master's pod is deleted"
kubectl delete pod "$former"
expect_new_master_and_same_lids

echo "The workers are upgraded, and the secrets stay"
ctr --namespace k8s.io images tag localhost/weft:1 localhost/weft:2 > /dev/null
helm upgrade weft "$chart" --wait --timeout 5m --reuse-values --set worker.podAnnotations.round=second > /dev/null
eventually "the old pods to go" kubectl wait --for delete "pod/$former"
expect_new_master_and_same_lids

echo "The image is upgraded, so the agent starts a blank fabric, which gets the stored LIDs"
helm upgrade weft "$chart" --wait --timeout 5m --reuse-values --set-string image.tag=2 > /dev/null
eventually "the old pods to go" kubectl wait --for delete "pod/$former"
expect_new_master_and_same_lids

echo "A backup comes out of a pod"
kubectl exec deployment/weft -- weft backup - | jq -e '.lids | length > 648' > /dev/null
echo "The chart passes."

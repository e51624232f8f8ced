#!/bin/bash
# How long 200 Partitions over 1,000 Nodes take to settle, on a real API server. tests/kubernetes/run starts it.
set -euo pipefail
# shellcheck source=tests/kubernetes/cluster.sh
. "$1/tests/kubernetes/cluster.sh"
PATH=$(dirname "$2"):$PATH

export HOME=$PWD KUBECONFIG=$PWD/kubeconfig
isolate
start_api_server
helm template weft "$1/helm/weft" --set simulate=tree-32,controller.enabled=true \
    --show-only templates/partition-definition.yaml | kubectl create --filename - > /dev/null
daemon weft serve --simulate tree-3456
eventually "the fabric" weft status --wait
weft expected accept > /dev/null
add_nodes 1 1000 5
partitions 200 | kubectl create --filename - > /dev/null

is_settled() {
    kubectl get partitions --output json | jq -e 'all(.items[]; .status.conditions[0].status == "True")' &&
        [ -z "$(kubectl get nodes --selector '!fabric.weft/leaf' --output name)" ]
}

started=$(date +%s%3N)
weft controller 2> controller.log &
eventually "the Partitions and the labels" is_settled
echo "Settled after $(($(date +%s%3N) - started)) ms"
before="$(patches .) $(weft --json events | sha256sum)"
sleep 20
echo "Writes to Kubernetes in 20 idle seconds: $(($(patches .) - ${before%% *}))"
[ "${before#* }" = "$(weft --json events | sha256sum)" ] && echo "Weft's history gained nothing meanwhile"
echo "The controller's peak memory: $(awk '/VmHWM/ { print $2, $3 }' /proc/$!/status)"

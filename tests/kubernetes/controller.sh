# shellcheck shell=bash
# The controller's part of chart.sh, on the simulated tree-648.

# holds HOST KEY: by the P_Key table that was read back from its port.
holds() {
    weft reader-token --json ports "$1" | jq -e --arg key "$2" 'any(.. | .pkeys? // empty | .[]; . == $key)' > /dev/null
}

lacks() {
    ! holds "$@" && holds "$1" 0xffff
}

# says PARTITION REASON WORDS
says() {
    kubectl get partition "$1" --output json |
        jq -e --arg reason "$2" --arg words "$3" '.status.conditions[0] | .reason == $reason and (.message | contains($words))'
}

node_condition_is() {
    kubectl get node "$1" --output json |
        jq -e --arg reason "$2" '.status.conditions[] | select(.type == "InfiniBandUnhealthy") | .reason == $reason'
}

labels_match_the_tree() {
    local host leaf
    for host in host-1 host-30; do
        leaf=$(weft reader-token --json ports "$host" | jq -r '[.. | .peer? // empty][0].name | split("/")[1][2:]')
        kubectl get node "$host" --output json | jq -e --arg leaf "sw-$leaf" '.metadata.labels["fabric.weft/leaf"] == $leaf' || return
    done
    # Two levels, so that all leaves share their spines.
    kubectl get nodes --selector tenant --output json |
        jq -e '[.items[].metadata.labels["fabric.weft/spine-block"]] | unique | length == 1 and .[0] != null'
}

try_controller() {
    echo "Nodes are labelled with their place in the tree"
    add_nodes 1 30 2
    eventually "the labels" labels_match_the_tree

    echo "A Partition takes no host on that host's own word"
    partitions 2 | kubectl apply --filename - > /dev/null
    eventually "a refusal" says t0 NodeNotIdentified "any host can call itself"
    lacks host-1 0x8100 || fail "an unproven host became a member"
    weft admin-token expected accept > /dev/null
    kubectl wait --for condition=Ready partitions --all --timeout 2m
    { holds host-1 0x8100 && holds host-3 0x8101 && lacks host-5 0x8100; } || fail "the tables are wrong"

    echo "A host moves while the controller is away, and the master changes"
    kubectl scale deployment weft-controller --replicas 0 > /dev/null
    kubectl wait --for delete pods --selector app.kubernetes.io/component=controller --timeout 2m > /dev/null
    kubectl label node host-1 tenant=t1 --overwrite > /dev/null
    weft admin-token failover
    expect_new_master_and_same_lids
    holds host-1 0x8100 || fail "the fabric changed without a controller"
    kubectl scale deployment weft-controller --replicas 1 > /dev/null
    eventually "the move" holds host-1 0x8101
    ! holds host-1 0x8100 || fail "the host is in both partitions"

    echo "Drift is repaired, and what others made is left alone"
    weft admin-token partition delete 0x101 > /dev/null
    eventually "the repair" holds host-3 0x8101
    weft admin-token partition create 0x102 > /dev/null
    partitions 3 | kubectl apply --filename - > /dev/null
    eventually "a refusal" says t2 KeyTaken spec.pkey
    kubectl patch partition t0 --type merge --patch '{"spec": {"guids": ["all"]}}' > /dev/null
    eventually "a refusal" says t0 Invalid 'spec.guids[0]'
    holds host-2 0x8100 || fail "a bad resource changed the fabric"
    refused "cannot change" kubectl patch partition t0 --type merge --patch '{"spec": {"pkey": "0x200"}}'
    kubectl get events --all-namespaces --field-selector involvedObject.name=t0,reason=Invalid --output name | grep -q . ||
        fail "there is no event"

    echo "An idle controller writes nothing"
    eventually "rest" says t1 Applied 0x0101
    local before
    before=$(patches partitions)
    sleep 7
    [ "$(patches partitions)" -eq "$before" ] || fail "it wrote"

    echo "A Node's condition follows its link"
    eventually "a sound link" node_condition_is host-30 LinksUp
    weft admin-token port disable host-30 --force > /dev/null
    eventually "a lost link" node_condition_is host-30 LinkDown

    echo "Deleting a Partition takes its key from the ports"
    kubectl delete partitions --all --timeout 2m
    { lacks host-2 0x8100 && lacks host-3 0x8101; } || fail "a key is left"
    weft reader-token partition show 0x102 > /dev/null
    kubectl delete nodes --selector tenant > /dev/null
}

# Calls UFM's listener through the Service until the file `stop` appears, and never tries again.
call_without_pause() {
    local count=0
    until [ -e stop ]; do
        count=$((count + 1))
        curl --silent --show-error --fail-with-body --max-time 20 --noproxy '*' --cacert ca.crt \
            --oauth2-bearer "$(cat admin-token)" --resolve "weft.$1.svc:443:$2" \
            --json "{\"pkey\": \"0x500\", \"guids\": [\"$(printf %016x "$count")\"]}" \
            "https://weft.$1.svc/ufmRest/resources/pkeys" > last-answer || fail "call $count: $(cat last-answer)"
    done
    echo "$count calls were answered"
}

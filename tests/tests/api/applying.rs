//! `weft apply` beside large files, and beside other operators.

use weft_api::v1;

use crate::secrets::Secrets;
use crate::support::{reason, simulation};

#[tokio::test]
async fn a_partition_file_that_is_larger_as_json_than_a_message_is_applied_and_then_left_alone() {
    let members =
        (0..1000).map(|host| format!("{:#x}", 0x2_C900_0000_0000_u64 + host)).collect::<Vec<_>>().join(",");
    let text: String = (1..=240).map(|key| format!("t{key}={key}:{members};\n")).collect();
    let (files, (worker, _)) = (Secrets::new(), simulation(&["--lease-ttl", "1min"]).await);
    worker.cli(&["apply", "--partitions", &files.write("partitions.conf", &text)]).success();
    assert_eq!(
        worker.json(&["apply", "--priority", "3"])["differences"],
        serde_json::json!(["priority: 0 -> 3"])
    );
    assert_eq!(worker.json(&["partition", "show", "0xf0"])["members"].as_array().unwrap().len(), 1000);
}

#[tokio::test]
async fn a_change_made_since_the_policy_was_read_is_not_lost() {
    let (worker, client) = simulation(&[]).await;
    let read = client.subnet().reveal_policy(v1::RevealPolicyRequest::default()).await.unwrap().into_inner();
    worker.cli(&["apply", "--subnet-timeout", "12"]).success();

    let policy_json = read.policy_json.replace(r#""priority":0"#, r#""priority":3"#);
    let mut request = v1::ApplyPolicyRequest { policy_json, ..Default::default() };
    let guarded = v1::ApplyPolicyRequest { etag: read.etag, ..request.clone() };
    assert_eq!(reason(&client.subnet().apply_policy(guarded).await.unwrap_err()), "REFUSED");
    request.update_mask.get_or_insert_default().paths = vec!["priority".into()];
    let applied = client.subnet().apply_policy(request).await.unwrap().into_inner();
    assert_eq!(applied.differences, ["priority: 0 -> 3"]);
    let qos = worker.json(&["apply", "--vl-high-limit", "3"]);
    assert_eq!(qos["differences"], serde_json::json!(["qos: false -> true"]));
}

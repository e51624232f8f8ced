//! What Weft says of the fabric.

use std::collections::BTreeMap;
use std::time::Duration;

use tonic::Status;
use weft_api::{Client, v1};
use weft_mad::PKey;

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Fabric {
    pub hosts: Vec<v1::Host>,
    pub partitions: BTreeMap<PKey, v1::Partition>,
}

impl Fabric {
    pub async fn read(client: &Client) -> Result<Self, String> {
        let read = async { tokio::try_join!(hosts(client), partitions(client)) };
        let read = tokio::time::timeout(PATIENCE, read).await.map_err(|_| "Weft does not answer")?;
        let (hosts, partitions) = read.map_err(|status| status.message().to_owned())?;
        if hosts.iter().all(|host| host.ports.is_empty()) {
            return Err("Weft sees no host yet; run `weft status`".to_owned());
        }
        Ok(Self { hosts, partitions })
    }
}

async fn hosts(client: &Client) -> Result<Vec<v1::Host>, Status> {
    let (mut all, mut request) = (Vec::new(), v1::ListHostsRequest { page_size: 5000, ..Default::default() });
    loop {
        let page = client.hosts().list_hosts(request.clone()).await?.into_inner();
        all.extend(page.hosts);
        if page.next_page_token.is_empty() {
            return Ok(all);
        }
        request.page_token = page.next_page_token;
    }
}

async fn partitions(client: &Client) -> Result<BTreeMap<PKey, v1::Partition>, Status> {
    let (mut all, mut request) = (BTreeMap::new(), v1::ListPartitionsRequest::default());
    loop {
        let page = client.partitions().list_partitions(request.clone()).await?.into_inner();
        all.extend(page.partitions.into_iter().filter_map(|it| Some((it.pkey.parse().ok()?, it))));
        if page.next_page_token.is_empty() {
            return Ok(all);
        }
        request.page_token = page.next_page_token;
    }
}

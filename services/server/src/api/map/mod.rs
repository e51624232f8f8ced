//! The fabric for programs that draw it. However many of them ask, each answer is worked out once.

mod atlas;
mod layers;
mod nodes;

use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;
use tonic::{Request, Status};
use weft_api::v1::map_service_server::MapService;
use weft_api::v1::*;
use weft_fabric::Subnet;
use weft_fabric::cabling::Cabling;

use self::atlas::Atlas;
use self::layers::Layer;
use super::error::invalid;
use super::partitions;
use super::service::{Reply, Service, reply};

/// How long drawing waits for a running sweep to end.
const COURTESY: Duration = Duration::from_millis(500);
const LAYERS_KEPT: usize = 8;

#[derive(Default)]
pub struct Maps {
    drawing: Mutex<Drawing>,
    /// The newest is last.
    layers: Mutex<Vec<(LayerSource, GetMapLayerResponse)>>,
}

#[derive(Default)]
struct Drawing {
    subnet: Weak<Subnet>,
    expected: Cabling,
    atlas: Atlas,
}

struct LayerSource {
    layer: Layer,
    subnet: Weak<Subnet>,
    /// The end of the round of counters, if the layer shows any.
    round: Option<SystemTime>,
}

impl Service {
    async fn subnet_after_sweep(&self) -> Arc<Subnet> {
        let mut progress = self.manager.progress();
        tokio::time::timeout(COURTESY, progress.wait_for(Option::is_none)).await.map(drop).ok();
        self.subnet()
    }
}

#[tonic::async_trait]
impl MapService for Service {
    async fn get_map(&self, request: Request<GetMapRequest>) -> Reply<GetMapResponse> {
        let log = self.manager.events();
        let mut drawing = self.maps.drawing.lock().await;
        let subnet = self.subnet();
        if !drawing.subnet.ptr_eq(&Arc::downgrade(&subnet)) || drawing.expected != self.expected(&subnet) {
            let subnet = self.subnet_after_sweep().await;
            let (source, expected) = (Arc::downgrade(&subnet), self.expected(&subnet));
            let plan = expected.clone();
            let nodes = tokio::task::spawn_blocking(move || nodes::all(&subnet, &plan)).await;
            drawing.atlas.update(nodes.map_err(|_| Status::internal("the map was not made"))?);
            (drawing.subnet, drawing.expected) = (source, expected);
        }
        // Another worker, or another run of this one, counts its revisions in its own way.
        let since = request.get_ref().since.rsplit_once('/').filter(|(origin, _)| *origin == log.id());
        let (whole, nodes) = drawing.atlas.since(since.and_then(|(_, number)| number.parse().ok()));
        let round = self.manager.counters().round.map(|round| prost_types::Timestamp::from(round.ended));
        reply(GetMapResponse {
            revision: format!("{}/{}", log.id(), drawing.atlas.revision()),
            whole,
            nodes,
            event_mark: format!("{}/{}", log.id(), log.latest()),
            counter_mark: round.map(|time| time.to_string()).unwrap_or_default(),
        })
    }

    async fn get_map_layer(&self, request: Request<GetMapLayerRequest>) -> Reply<GetMapLayerResponse> {
        let request = request.into_inner();
        let layer = match MapMeasure::try_from(request.measure) {
            Ok(MapMeasure::Unspecified | MapMeasure::Traffic) => Layer::Traffic,
            Ok(MapMeasure::Errors) => Layer::Errors,
            Ok(MapMeasure::Routes) => Layer::Routes,
            Ok(MapMeasure::Members) => Layer::Members(partitions::key("partition", &request.partition)?),
            _ => return Err(invalid("measure", "this server does not know that measure")),
        };
        let shows_counters = matches!(layer, Layer::Traffic | Layer::Errors);
        if shows_counters {
            self.require_counters()?;
        }
        let (subnet, counters) = (self.subnet_after_sweep().await, self.manager.counters());
        let round = counters.round.filter(|_| shows_counters).map(|round| round.ended);
        let source = LayerSource { layer, subnet: Arc::downgrade(&subnet), round };
        let mut kept = self.maps.layers.lock().await;
        kept.retain(|(old, _)| old.layer != layer || old.subnet.ptr_eq(&source.subnet) && old.round == round);
        if let Some((_, figures)) = kept.iter().find(|(old, _)| old.layer == layer) {
            return reply(figures.clone());
        }
        let switches = tokio::task::spawn_blocking(move || layer.figures(&subnet, &counters)).await;
        let figures = GetMapLayerResponse {
            switches: switches.map_err(|_| Status::internal("the layer was not made"))?,
        };
        if kept.len() == LAYERS_KEPT {
            kept.remove(0);
        }
        kept.push((source, figures.clone()));
        reply(figures)
    }
}

//! A real port, through libibumad.

mod channel;
mod envelope;
#[cfg(all(test, feature = "kernel-tests"))]
mod kernel_tests;
mod library;
mod select;
#[cfg(feature = "verbs")]
mod verbs;

use std::ffi::CString;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use weft_mad::Class;

use self::channel::Channel;
use self::library::Issm;
pub use self::select::Selector;
use crate::{
    Adapter, Clock, Delivery, ExclusivePort, Failure, Packet, PortError, PortEvent, PortIdentity, Sink,
};

/// This machine's port, for one worker. A new session reuses the open device, unless that has failed.
pub fn source(selector: Selector) -> ExclusivePort {
    let opened = Mutex::new(None::<Arc<Port>>);
    ExclusivePort::new(Clock::boot_time(), move || {
        let mut opened = opened.lock();
        let port = match opened.take().filter(|port| port.is_working()) {
            Some(port) => port,
            None => Port::open(&selector)?,
        };
        Ok(opened.insert(port).clone())
    })
}

/// Opens the port and registers for SMPs, SA queries and the answers of counters. It stays open until it fails or the process ends, since
/// ibsim's library crashes if a MAD arrives for a port that was closed.
pub fn open(selector: &Selector) -> Result<Arc<dyn Adapter>, PortError> {
    Ok(Port::open(selector)?)
}

struct Port {
    identity: PortIdentity,
    channels: Vec<Channel>,
    issm_path: CString,
    issm: Mutex<Option<Issm>>,
    sink: Mutex<Option<Sink>>,
    failed: AtomicBool,
}

impl Port {
    fn open(selector: &Selector) -> Result<Arc<Self>, PortError> {
        const CLASSES: [Class; 4] =
            [Class::DIRECTED_ROUTE, Class::LID_ROUTED, Class::ADMINISTRATION, Class::PERFORMANCE];
        let choice = selector.choose(&library::ports())?;
        let identity = choice.management;
        let issm_path = library::issm_path(&identity).ok_or_else(|| {
            PortError::Unusable(format!("{identity} has no MAD device; run `modprobe ib_umad`"))
        })?;
        let channels = match &choice.general_services {
            None => vec![Channel::open(&identity, &CLASSES)?],
            Some(other) => {
                vec![Channel::open(&identity, &CLASSES[..2])?, Channel::open(other, &CLASSES[2..])?]
            }
        };
        Self::start(identity, issm_path, channels)
    }

    fn start(
        identity: PortIdentity,
        issm_path: CString,
        channels: Vec<Channel>,
    ) -> Result<Arc<Self>, PortError> {
        let (issm, sink, failed) = Default::default();
        let port = Arc::new(Self { identity, channels, issm_path, issm, sink, failed });
        for index in 0..port.channels.len() {
            port.spawn("weft-mad", move |port| {
                port.channels[index].receive(|| port.is_working(), |delivery| port.deliver(delivery))
            })?;
        }
        #[cfg(feature = "verbs")]
        match verbs::LinkEvents::open(&port.identity) {
            Ok(events) => port.spawn("weft-link", move |port| {
                while port.is_working() {
                    events.wait()?;
                    port.deliver(Delivery::Event(PortEvent::LinkChanged));
                }
                Ok(())
            })?,
            Err(error) => tracing::warn!(
                "{} gives no link events ({error}), so it is only polled; check ib_uverbs and ibverbs-providers",
                port.identity
            ),
        }
        Ok(port)
    }

    /// Runs `watch` on a thread of its own, since ibsim's descriptors do not work with epoll. Its error or
    /// panic ends the port, which would otherwise stay open and deaf.
    fn spawn(
        self: &Arc<Self>,
        name: &str,
        watch: impl FnOnce(&Self) -> io::Result<()> + Send + 'static,
    ) -> Result<(), PortError> {
        let port = self.clone();
        let run = move || {
            let result = panic::catch_unwind(AssertUnwindSafe(|| watch(&port)))
                .unwrap_or_else(|_| Err(io::Error::other("its thread panicked, which is a bug in Weft")));
            result.map_err(|error| port.fail(&error))
        };
        std::thread::Builder::new()
            .name(name.to_owned())
            .spawn(run)
            .map(drop)
            .map_err(|error| self.fail(&error))
    }

    fn deliver(&self, delivery: Delivery) {
        let sink = self.sink.lock().clone();
        if let Some(sink) = sink {
            sink(delivery);
        }
    }

    fn is_working(&self) -> bool {
        !self.failed.load(Ordering::Relaxed)
    }

    fn fail(&self, cause: &io::Error) -> PortError {
        let error = PortError::Lost(format!("{} has failed: {cause}; see the kernel's log", self.identity));
        self.failed.store(true, Ordering::Relaxed);
        self.deliver(Delivery::Event(PortEvent::Lost(error.clone())));
        error
    }
}

impl Adapter for Port {
    fn identity(&self) -> PortIdentity {
        self.identity.clone()
    }

    fn listen(&self, sink: Sink) {
        *self.sink.lock() = Some(sink);
    }

    fn send(&self, packet: Packet, timeout: Duration) -> Result<(), Failure> {
        if !self.is_working() {
            return Err(Failure::PortLost);
        }
        let class = packet.header().ok_or(Failure::Silent)?.class();
        let registered =
            self.channels.iter().find_map(|channel| Some((channel, channel.registration(class)?)));
        let (channel, agent) = registered.ok_or(Failure::Silent)?;
        // The kernel refuses a route that leaves by another port, and a repeat of what is still in flight. A dead
        // device shows in the receive loop.
        channel.send(agent, &packet, timeout).map_err(|error| {
            tracing::debug!(%error, ?packet, "the kernel refused a MAD");
            Failure::Silent
        })
    }

    fn hold_issm(&self) -> Result<(), PortError> {
        let port = self.identity.to_string();
        if library::ports().iter().any(|found| found.identity == self.identity && found.sm_disabled) {
            return Err(PortError::SmDisabled { port });
        }
        let mut issm = self.issm.lock();
        if issm.is_some() {
            return Err(PortError::IssmHeld { port });
        }
        *issm = Some(Issm::open(&self.issm_path).map_err(|error| explain(&self.identity, &error))?);
        Ok(())
    }

    fn release_issm(&self) {
        self.issm.lock().take();
    }

    fn is_stalled(&self) -> bool {
        self.channels.iter().any(Channel::is_stalled)
    }
}

fn explain(port: &PortIdentity, error: &io::Error) -> PortError {
    PortError::Unusable(match error.raw_os_error() {
        Some(libc::EAGAIN) => return PortError::IssmHeld { port: port.to_string() },
        Some(libc::EACCES | libc::EPERM) => format!(
            "no permission to use {port}; run as root, or let this user read and write /dev/infiniband/umad* and issm*"
        ),
        Some(libc::ENOENT) => format!(
            "{port} has no umad or issm file in /dev/infiniband; run `modprobe ib_umad`, and in a container pass \
             those devices in"
        ),
        Some(libc::EPROTONOSUPPORT) => {
            format!("{port} takes no SMPs, as on a virtual function; choose a port of the physical adapter")
        }
        _ => format!("cannot open {port}: {error}; see the kernel's log"),
    })
}

#[cfg(test)]
mod tests {
    use weft_mad::{PortGuid, PortNumber};

    use super::*;

    #[test]
    fn a_panic_on_a_thread_of_the_port_fails_the_port() {
        let (issm_path, issm, sink, failed) = Default::default();
        let identity = PortIdentity::default();
        let port = Arc::new(Port { identity, channels: Vec::new(), issm_path, issm, sink, failed });
        let (sender, events) = std::sync::mpsc::channel();
        port.listen(Arc::new(move |delivery| match delivery {
            Delivery::Event(PortEvent::Lost(error)) => sender.send(error).unwrap(),
            _ => panic!("a bug on the receive path"),
        }));
        let watch = |port: &Port| {
            port.deliver(Delivery::Event(PortEvent::LinkChanged));
            Ok(())
        };
        port.spawn("weft-mad", watch).unwrap();
        let error = events.recv_timeout(Duration::from_secs(60)).unwrap();
        assert!(error.to_string().contains("panicked"), "{error}");
        assert!(!port.is_working(), "the next session must open the device afresh");
    }

    #[test]
    fn each_refusal_by_the_kernel_has_its_own_remedy() {
        let port = PortIdentity { device: "mlx5_0".to_owned(), number: PortNumber(1), guid: PortGuid(1) };
        for (errno, remedy) in [
            (libc::EAGAIN, "stop that one"),
            (libc::EACCES, "run as root"),
            (libc::ENOENT, "modprobe ib_umad"),
            (libc::EPROTONOSUPPORT, "physical adapter"),
            (libc::EIO, "kernel's log"),
        ] {
            let message = explain(&port, &io::Error::from_raw_os_error(errno)).to_string();
            assert!(message.contains("mlx5_0 port 1") && message.contains(remedy), "{message}");
        }
    }
}

//! One open MAD device: its registrations, its sends and its receive loop.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use weft_mad::{Class, MAD_SIZE, Method};

use super::library::{Buffer, Device, Received, Registration};
use super::{envelope, explain};
use crate::{Delivery, Failure, Packet, PortError, PortIdentity};

const SMP_METHODS: &[Method] = &[Method::GET, Method::SET, Method::TRAP, Method::TRAP_REPRESS];
const SA_METHODS: &[Method] =
    &[Method::GET, Method::SET, Method::GET_TABLE, Method::GET_MULTI, Method::DELETE];

/// How often the kernel resends an RMPP window, two seconds apart.
const RMPP_RETRIES: u8 = 3;
const RMPP_FLAGS: usize = 26;
const RMPP_ACTIVE: u8 = 1;

const IDLE_TURN: Duration = Duration::from_millis(250);
const STALL: Duration = Duration::from_secs(2);

pub(super) struct Channel {
    device: Device,
    registrations: Vec<(Class, Registration)>,
    opened: Instant,
    last_turn_ms: AtomicU64,
}

impl Channel {
    pub fn open(port: &PortIdentity, classes: &[Class]) -> Result<Self, PortError> {
        let device = Device::open(port).map_err(|error| explain(port, &error))?;
        let register = |&class: &Class| {
            let methods = match class {
                Class::ADMINISTRATION => SA_METHODS,
                // Only answers are wanted, and others may ask for counters too.
                Class::PERFORMANCE => &[],
                _ => SMP_METHODS,
            };
            match device.register(class, methods) {
                Ok(registration) => Ok((class, registration)),
                // A method has one owner on a port, so another SM shows here, before issm is tried.
                Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {
                    Err(PortError::IssmHeld { port: port.to_string() })
                }
                Err(error) => Err(explain(port, &error)),
            }
        };
        let registrations = classes.iter().map(register).collect::<Result<_, _>>()?;
        Ok(Self { device, registrations, opened: Instant::now(), last_turn_ms: AtomicU64::new(0) })
    }

    pub fn registration(&self, class: Class) -> Option<Registration> {
        self.registrations.iter().find(|(registered, _)| *registered == class).map(|&(_, agent)| agent)
    }

    pub fn send(&self, agent: Registration, packet: &Packet, timeout: Duration) -> io::Result<()> {
        let segmented = packet.header().is_some_and(|header| header.class() == Class::ADMINISTRATION)
            && packet.bytes.get(RMPP_FLAGS).is_some_and(|flags| flags & RMPP_ACTIVE != 0);
        // Clients count a table's records from its length, so it must not be padded.
        let mut buffer =
            Buffer::new(if segmented { packet.bytes.len() } else { packet.bytes.len().max(MAD_SIZE) });
        let (envelope, mad) = buffer.parts();
        *envelope = envelope::addressed_to(&packet.address);
        mad[..packet.bytes.len()].copy_from_slice(&packet.bytes);
        self.device.send(agent, &mut buffer, timeout, if segmented { RMPP_RETRIES } else { 0 })
    }

    /// Hands over what arrives, until the device fails or `wanted` says no more.
    pub fn receive(&self, wanted: impl Fn() -> bool, deliver: impl Fn(Delivery)) -> io::Result<()> {
        let mut buffer = Buffer::new(MAD_SIZE);
        while wanted() {
            self.last_turn_ms.store(self.opened.elapsed().as_millis() as u64, Ordering::Relaxed);
            match self.device.receive(&mut buffer, IDLE_TURN)? {
                Received::Nothing => {}
                Received::TooLong { length } => buffer = Buffer::new(length.max(MAD_SIZE)),
                Received::Mad { length } => {
                    let (envelope, mad) = buffer.parts();
                    let packet =
                        Packet { address: envelope::sender(envelope), bytes: mad[..length].to_vec() };
                    if !envelope::is_returned(envelope) {
                        deliver(Delivery::Packet(packet));
                    } else if let Some(header) =
                        packet.header().filter(|header| !header.method().is_response())
                    {
                        deliver(Delivery::Failed {
                            transaction: header.transaction() as u32,
                            failure: Failure::Silent,
                        });
                    }
                    if length > MAD_SIZE {
                        buffer = Buffer::new(MAD_SIZE);
                    }
                }
            }
        }
        Ok(())
    }

    pub fn is_stalled(&self) -> bool {
        self.opened.elapsed() > Duration::from_millis(self.last_turn_ms.load(Ordering::Relaxed)) + STALL
    }
}

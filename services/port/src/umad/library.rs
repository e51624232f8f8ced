//! Bindings to libibumad, each behind a safe function.
//!
//! Files are opened with `libc::open` and kept as bare descriptors: ibsim redirects only that call, and hands out
//! descriptors that the kernel does not know.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_uint, c_void};
use std::io;
use std::sync::Once;
use std::time::Duration;

use parking_lot::RwLock;
use weft_mad::{Capabilities, Class, Method, PhysicalState, PortGuid, PortNumber};

use super::envelope::ENVELOPE_SIZE;
use super::select::Candidate;
use crate::PortIdentity;

const NAME_SIZE: usize = 20;
const MASK_WORDS: usize = 16 / size_of::<c_long>();

#[repr(C)]
struct RawPort {
    device: [u8; NAME_SIZE],
    number: c_int,
    lid: c_uint,
    lmc: c_uint,
    sm_lid: c_uint,
    sm_sl: c_uint,
    state: c_uint,
    physical_state: c_uint,
    rate: c_uint,
    capabilities: u32,
    prefix: u64,
    guid: u64,
    pkey_count: c_uint,
    pkeys: *mut u16,
    link_layer: [u8; NAME_SIZE],
}

#[repr(C)]
#[derive(Default)]
struct RawDevice {
    name: [u8; NAME_SIZE],
    node_type: c_uint,
    port_count: c_int,
    versions: [[u8; NAME_SIZE]; 4],
    node_guid: u64,
    system_guid: u64,
    ports: [*mut RawPort; 10],
}

#[repr(C)]
struct RawDeviceName {
    next: *mut RawDeviceName,
    name: *const c_char,
}

#[link(name = "ibumad")]
unsafe extern "C" {
    safe fn umad_init() -> c_int;
    safe fn umad_size() -> usize;
    safe fn umad_get_ca_device_list() -> *mut RawDeviceName;
    fn umad_free_ca_device_list(head: *mut RawDeviceName);
    fn umad_get_ca(name: *const c_char, device: *mut RawDevice) -> c_int;
    fn umad_release_ca(device: *mut RawDevice) -> c_int;
    fn umad_get_issm_path(name: *const c_char, port: c_int, path: *mut u8, size: c_int) -> c_int;
    fn umad_open_port(name: *const c_char, port: c_int) -> c_int;
    fn umad_close_port(port: c_int) -> c_int;
    fn umad_register(port: c_int, class: c_int, version: c_int, rmpp: u8, methods: *mut c_long) -> c_int;
    fn umad_send(
        port: c_int,
        agent: c_int,
        umad: *mut c_void,
        length: c_int,
        timeout: c_int,
        retries: c_int,
    ) -> c_int;
    fn umad_recv(port: c_int, umad: *mut c_void, length: *mut c_int, timeout: c_int) -> c_int;
}

/// Each use of a descriptor holds it for reading. ibsim's library frees its state at exit, under the feet of any
/// thread that is still in a call, so the exit takes it for good.
static IN_USE: RwLock<()> = RwLock::new(());

extern "C" fn end_all_use() {
    // The library itself may call `exit`, from inside a use.
    std::mem::forget(IN_USE.try_write_for(Duration::from_secs(2)));
}

/// Every port of every adapter, in the order of their names.
pub(super) fn ports() -> Vec<Candidate> {
    let _in_use = IN_USE.read();
    umad_init();
    let head = umad_get_ca_device_list();
    let mut ports = Vec::new();
    // SAFETY: the list and its names live until it is freed. A device's ports are null or valid from a successful
    // `umad_get_ca` until it is released.
    unsafe {
        for entry in std::iter::successors(head.as_ref(), |entry| entry.next.as_ref()) {
            let mut device = RawDevice::default();
            if umad_get_ca(entry.name, &mut device) == 0 {
                let name = CStr::from_ptr(entry.name).to_string_lossy();
                ports.extend(
                    device.ports.iter().filter_map(|port| port.as_ref()).map(|port| describe(&name, port)),
                );
                umad_release_ca(&mut device);
            }
        }
        umad_free_ca_device_list(head);
    }
    ports.sort_by(|one, other| one.identity.device.cmp(&other.identity.device));
    ports
}

fn describe(device: &str, port: &RawPort) -> Candidate {
    let (number, guid) = (PortNumber(port.number as u8), PortGuid(u64::from_be(port.guid)));
    let identity = PortIdentity { device: device.to_owned(), number, guid };
    Candidate {
        has_device_file: issm_path(&identity)
            .is_some_and(|path| std::path::Path::new(&*path.to_string_lossy()).exists()),
        identity,
        infiniband: port.link_layer.starts_with(b"InfiniBand") || port.link_layer.starts_with(b"IB\0"),
        link_up: port.physical_state == PhysicalState::LINK_UP.0.into(),
        sm_disabled: Capabilities(u32::from_be(port.capabilities)).contains(Capabilities::SM_DISABLED),
    }
}

/// `None` if the kernel offers no MAD device for this port.
pub(super) fn issm_path(port: &PortIdentity) -> Option<CString> {
    let device = CString::new(port.device.as_str()).ok()?;
    let mut path = [0; 256];
    // SAFETY: `device` is terminated, and `path` is longer than the size given.
    let result = unsafe { umad_get_issm_path(device.as_ptr(), port.number.0.into(), path.as_mut_ptr(), 255) };
    CStr::from_bytes_until_nul(&path).ok().filter(|_| result == 0).map(CStr::to_owned)
}

/// The library's return values say little: a failed registration is always -EPERM. The cause is in errno.
fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// The port shows IsSM while this is open.
pub(super) struct Issm(c_int);

impl Issm {
    pub fn open(path: &CStr) -> io::Result<Self> {
        let _in_use = IN_USE.read();
        // SAFETY: `path` is terminated, and these flags take no mode.
        checked(unsafe { libc::open(path.as_ptr(), libc::O_RDWR | libc::O_NONBLOCK | libc::O_CLOEXEC) })
            .map(Self)
    }
}

impl Drop for Issm {
    fn drop(&mut self) {
        let _in_use = IN_USE.read();
        // SAFETY: the descriptor is ours, and is not used again.
        unsafe { libc::close(self.0) };
    }
}

/// An envelope and a MAD, aligned as the library expects.
pub(super) struct Buffer {
    words: Vec<u64>,
    mad_size: usize,
}

impl Buffer {
    pub fn new(mad_size: usize) -> Self {
        Self { words: vec![0; (ENVELOPE_SIZE + mad_size).div_ceil(8)], mad_size }
    }

    pub fn parts(&mut self) -> (&mut [u8; ENVELOPE_SIZE], &mut [u8]) {
        let start = self.words.as_mut_ptr().cast::<u8>();
        // SAFETY: `words` covers both parts, they do not overlap, and any bytes are valid words.
        unsafe {
            (&mut *start.cast(), std::slice::from_raw_parts_mut(start.add(ENVELOPE_SIZE), self.mad_size))
        }
    }

    fn length(&self) -> io::Result<c_int> {
        self.mad_size.try_into().map_err(|_| io::ErrorKind::InvalidInput.into())
    }
}

pub(super) enum Received {
    Mad {
        length: usize,
    },
    /// The message stays at the head of the queue.
    TooLong {
        length: usize,
    },
    Nothing,
}

#[derive(Clone, Copy)]
pub(super) struct Registration(c_int);

/// An open `umad` device.
pub(super) struct Device(c_int);

impl Device {
    pub fn open(port: &PortIdentity) -> io::Result<Self> {
        let name = CString::new(port.device.as_str())?;
        // SAFETY: `name` is terminated.
        let device = Self(checked(unsafe { umad_open_port(name.as_ptr(), port.number.0.into()) })?);
        // Handlers run last to first, and by now the library has installed its own.
        static EXIT_HANDLER: Once = Once::new();
        // SAFETY: the handler cannot unwind, and uses only a static.
        EXIT_HANDLER.call_once(|| _ = unsafe { libc::atexit(end_all_use) });
        if umad_size() != ENVELOPE_SIZE {
            return Err(io::Error::other("the kernel passes no P_Key index"));
        }
        Ok(device)
    }

    pub fn register(&self, class: Class, methods: &[Method]) -> io::Result<Registration> {
        let (version, rmpp) = if class == Class::ADMINISTRATION { (2, 1) } else { (1, 0) };
        let mut mask: [c_long; MASK_WORDS] = [0; MASK_WORDS];
        for bit in methods.iter().map(|method| u32::from(method.0)) {
            mask[(bit / c_long::BITS) as usize] |= 1 << (bit % c_long::BITS);
        }
        // SAFETY: `mask` has the 128 bits that are read.
        checked(unsafe { umad_register(self.0, class.0.into(), version, rmpp, mask.as_mut_ptr()) })
            .map(Registration)
    }

    pub fn send(
        &self,
        agent: Registration,
        buffer: &mut Buffer,
        timeout: Duration,
        retries: u8,
    ) -> io::Result<()> {
        let (length, umad) = (buffer.length()?, buffer.words.as_mut_ptr().cast());
        let _in_use = IN_USE.read();
        // SAFETY: the buffer holds an envelope of `umad_size` bytes, as `open` checked, and `length` more.
        checked(unsafe { umad_send(self.0, agent.0, umad, length, milliseconds(timeout), retries.into()) })
            .map(drop)
    }

    pub fn receive(&self, buffer: &mut Buffer, timeout: Duration) -> io::Result<Received> {
        let (mut length, umad) = (buffer.length()?, buffer.words.as_mut_ptr().cast());
        let _in_use = IN_USE.read();
        // SAFETY: as in `send`.
        let result = checked(unsafe { umad_recv(self.0, umad, &mut length, milliseconds(timeout)) });
        let length = usize::try_from(length).unwrap_or(0);
        match result {
            Ok(_) => Ok(Received::Mad { length: length.min(buffer.mad_size) }),
            Err(error) => match error.raw_os_error() {
                Some(libc::ENOSPC) => Ok(Received::TooLong { length }),
                Some(libc::ETIMEDOUT | libc::EAGAIN | libc::EINTR) => Ok(Received::Nothing),
                _ => Err(error),
            },
        }
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        let _in_use = IN_USE.read();
        // SAFETY: the descriptor is ours, and is not used again.
        unsafe { umad_close_port(self.0) };
    }
}

fn milliseconds(duration: Duration) -> c_int {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(c_int::MAX)
}

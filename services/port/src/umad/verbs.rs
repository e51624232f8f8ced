//! The kernel's events for an adapter, through libibverbs.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use rdma_sys::{ibv_async_event, ibv_context, ibv_event_type};

use crate::PortIdentity;

pub(super) struct LinkEvents {
    context: NonNull<ibv_context>,
    port: i32,
}

// SAFETY: libibverbs lets any thread use a context.
unsafe impl Send for LinkEvents {}

impl LinkEvents {
    pub fn open(port: &PortIdentity) -> io::Result<Self> {
        let mut count = 0;
        // SAFETY: the list holds `count` named devices until it is freed, and an open context outlives it.
        let context = unsafe {
            let list = rdma_sys::ibv_get_device_list(&mut count);
            if list.is_null() {
                return Err(io::Error::last_os_error());
            }
            let devices = std::slice::from_raw_parts(list, count as usize);
            let name = |device| CStr::from_ptr(rdma_sys::ibv_get_device_name(device)).to_bytes();
            let device = devices.iter().find(|&&device| name(device) == port.device.as_bytes());
            let context =
                device.ok_or_else(|| io::Error::other("no verbs device has that name")).and_then(|&device| {
                    NonNull::new(rdma_sys::ibv_open_device(device)).ok_or_else(io::Error::last_os_error)
                });
            rdma_sys::ibv_free_device_list(list);
            context
        };
        Ok(Self { context: context?, port: port.number.0.into() })
    }

    /// Blocks until the port's link goes down or becomes active. An error means that the adapter has failed.
    pub fn wait(&self) -> io::Result<()> {
        loop {
            let mut event = MaybeUninit::<ibv_async_event>::zeroed();
            // SAFETY: the context is open, and `event` has room.
            if unsafe { rdma_sys::ibv_get_async_event(self.context.as_ptr(), event.as_mut_ptr()) } != 0 {
                match io::Error::last_os_error() {
                    error if error.kind() == io::ErrorKind::Interrupted => continue,
                    error => return Err(error),
                }
            }
            // SAFETY: the event was zeroed and then filled in. Its type is read as an integer, since a newer kernel
            // may send one that the enum lacks.
            let (kind, port) = unsafe {
                let event = event.as_mut_ptr();
                let fields =
                    ((&raw const (*event).event_type).cast::<u32>().read(), (*event).element.port_num);
                rdma_sys::ibv_ack_async_event(event);
                fields
            };
            if kind == ibv_event_type::IBV_EVENT_DEVICE_FATAL as u32 {
                return Err(io::Error::other("the adapter reported a fatal error"));
            }
            let link =
                [ibv_event_type::IBV_EVENT_PORT_ERR as u32, ibv_event_type::IBV_EVENT_PORT_ACTIVE as u32];
            if link.contains(&kind) && port == self.port {
                return Ok(());
            }
        }
    }
}

impl Drop for LinkEvents {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and is not used again.
        unsafe { rdma_sys::ibv_close_device(self.context.as_ptr()) };
    }
}

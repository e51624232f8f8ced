//! What a listener's connections may take of the process, and which of them gives way when there is no more.
//!
//! Strangers, readers and admins are counted apart, so that none of them can use up the share of those above.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use super::Role;
use crate::api::error::status;

const CONNECTIONS: u64 = 1024;
/// For each standing: calls and streams that are open, and the bytes of their requests and unread replies.
const OPEN_CALLS: usize = 2048;
const HELD_MEBIBYTES: usize = 256;
/// How long a new connection is safe from newer ones, so that it can say who it is.
const INTRODUCTION: Duration = Duration::from_millis(500);
const RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// The highest role that a connection has shown. `None` is a stranger.
pub type Standing = Option<Role>;

/// A worker has up to three listeners, so a quarter of its descriptors stays free for the store and the fabric.
pub fn connection_limit() -> usize {
    let descriptors = rlimit::Resource::NOFILE.get_soft().unwrap_or(u64::MAX);
    (descriptors / 4).clamp(4, CONNECTIONS) as usize
}

#[derive(Clone, Default)]
pub struct Seats(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    last_number: u64,
    taken: BTreeMap<u64, Occupant>,
}

struct Occupant {
    from: IpAddr,
    standing: Standing,
    arrived: Instant,
    last_call: Instant,
    calls: usize,
    bytes: usize,
    evicted: CancellationToken,
}

impl Occupant {
    fn is_busy(&self) -> bool {
        self.calls > 0 || self.bytes > 0
    }
}

impl Table {
    fn of_standing(&self, standing: Standing) -> impl Iterator<Item = (&u64, &Occupant)> {
        self.taken.iter().filter(move |(_, occupant)| occupant.standing == standing)
    }

    /// Newcomers displace known callers only until they hold a quarter of the seats.
    fn least_needed(&self, limit: usize) -> Option<u64> {
        let has_few_strangers = self.of_standing(None).count() < limit / 4;
        let candidates = self.taken.iter().filter(|(_, occupant)| {
            occupant.arrived.elapsed() >= INTRODUCTION
                && (occupant.standing.is_none() || has_few_strangers)
                && !(occupant.standing == Some(Role::Admin) && occupant.is_busy())
        });
        candidates
            .min_by_key(|(_, occupant)| (occupant.standing, occupant.is_busy(), occupant.last_call))
            .map(|(&number, _)| number)
    }

    fn evict(&mut self, number: u64, reason: std::fmt::Arguments<'_>) {
        if let Some(occupant) = self.taken.remove(&number) {
            tracing::warn!(from = %occupant.from, "closed a connection, since {reason}");
            occupant.evicted.cancel();
        }
    }
}

impl Seats {
    /// Waits until a seat is free, or until one of the `limit` can be cleared.
    pub async fn take(&self, from: IpAddr, limit: usize) -> Seat {
        loop {
            if let Some(seat) = self.try_take(from, limit) {
                return seat;
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    fn try_take(&self, from: IpAddr, limit: usize) -> Option<Seat> {
        let mut table = self.0.lock();
        while table.taken.len() >= limit {
            let number = table.least_needed(limit)?;
            table.evict(number, format_args!("the listener has its limit of {limit}"));
        }
        table.last_number += 1;
        let (number, now, evicted) = (table.last_number, Instant::now(), CancellationToken::new());
        let occupant = Occupant {
            from,
            standing: None,
            arrived: now,
            last_call: now,
            calls: 0,
            bytes: 0,
            evicted: evicted.clone(),
        };
        table.taken.insert(number, occupant);
        Some(Seat { place: Place { seats: self.clone(), number }, evicted })
    }
}

/// One connection's seat, which is free again when this is dropped.
pub struct Seat {
    pub place: Place,
    pub evicted: CancellationToken,
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.place.seats.0.lock().taken.remove(&self.place.number);
    }
}

/// The account to which a connection's calls and bytes are charged.
#[derive(Clone)]
pub struct Place {
    seats: Seats,
    number: u64,
}

impl Place {
    pub fn begin_call(&self, standing: Standing) -> Result<Call, Status> {
        let mut table = self.seats.0.lock();
        let standing = standing.max(table.taken.get(&self.number).and_then(|own| own.standing));
        if table.of_standing(standing).map(|(_, occupant)| occupant.calls).sum::<usize>() >= OPEN_CALLS {
            let message = format!("{OPEN_CALLS} calls and streams of this role are already open; try again");
            return Err(status(Code::ResourceExhausted, "BUSY", message));
        }
        if let Some(own) = table.taken.get_mut(&self.number) {
            (own.standing, own.last_call, own.calls) = (standing, Instant::now(), own.calls + 1);
        }
        Ok(Call { place: self.clone(), request_bytes: AtomicUsize::new(0) })
    }

    fn charge(&self, bytes: usize) {
        let mut table = self.seats.0.lock();
        let Some(own) = table.taken.get_mut(&self.number) else { return };
        own.bytes += bytes;
        let standing = own.standing;
        while table.of_standing(standing).map(|(_, occupant)| occupant.bytes).sum::<usize>()
            > HELD_MEBIBYTES << 20
            && let Some((&largest, _)) =
                table.of_standing(standing).max_by_key(|(_, occupant)| occupant.bytes)
        {
            table.evict(
                largest,
                format_args!("it holds the most of {HELD_MEBIBYTES} MiB in unfinished calls"),
            );
        }
    }

    fn release(&self, calls: usize, bytes: usize) {
        if let Some(own) = self.seats.0.lock().taken.get_mut(&self.number) {
            own.calls -= calls;
            own.bytes -= bytes;
        }
    }
}

/// A call or a stream, which is open until this is dropped.
pub struct Call {
    place: Place,
    request_bytes: AtomicUsize,
}

impl Call {
    /// Charges bytes until the call ends.
    pub fn charge_request(&self, bytes: usize) {
        self.request_bytes.fetch_add(bytes, Ordering::Relaxed);
        self.place.charge(bytes);
    }

    /// Charges bytes until the result is dropped, which the connection does once it has sent them.
    pub fn charge_reply<T: AsRef<[u8]>>(&self, data: T) -> Unsent<T> {
        self.place.charge(data.as_ref().len());
        Unsent { place: self.place.clone(), data }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.place.release(1, *self.request_bytes.get_mut());
    }
}

pub struct Unsent<T: AsRef<[u8]>> {
    place: Place,
    data: T,
}

impl<T: AsRef<[u8]>> AsRef<[u8]> for Unsent<T> {
    fn as_ref(&self) -> &[u8] {
        self.data.as_ref()
    }
}

impl<T: AsRef<[u8]>> Drop for Unsent<T> {
    fn drop(&mut self) {
        self.place.release(0, self.data.as_ref().len());
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    const HERE: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
    const READER: Standing = Some(Role::Reader);
    const ADMIN: Standing = Some(Role::Admin);

    fn caller(seats: &Seats, standing: Standing, limit: usize) -> (Seat, Call) {
        let seat = seats.try_take(HERE, limit).unwrap();
        let call = seat.place.begin_call(standing).unwrap();
        (seat, call)
    }

    #[tokio::test(start_paused = true)]
    async fn strangers_give_way_first_then_readers_and_never_an_admin_in_a_call() {
        let seats = Seats::default();
        let _working = caller(&seats, ADMIN, 5);
        let (idle_admin, _) = caller(&seats, ADMIN, 5);
        let (busy_reader, _stream) = caller(&seats, READER, 5);
        let (idle_reader, _) = caller(&seats, READER, 5);
        let stranger = seats.try_take(HERE, 5).unwrap();
        assert!(seats.try_take(HERE, 5).is_none(), "each has its time to say who it is");

        let (order, mut newcomers) = ([stranger, idle_reader, busy_reader, idle_admin], Vec::new());
        for gone in 1..=order.len() {
            tokio::time::advance(INTRODUCTION).await;
            newcomers.push(caller(&seats, ADMIN, 5));
            let evicted: Vec<_> = order.iter().map(|seat| seat.evicted.is_cancelled()).collect();
            assert_eq!(evicted, Vec::from_iter((0..order.len()).map(|index| index < gone)));
        }
        tokio::time::advance(INTRODUCTION).await;
        assert!(seats.try_take(HERE, 5).is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_strangers_takes_only_a_quarter_of_the_readers_seats() {
        let seats = Seats::default();
        let readers: Vec<_> = (0..16).map(|_| caller(&seats, READER, 16)).collect();
        let mut flood = Vec::new();
        for _ in 0..100 {
            flood.push(seats.take(HERE, 16).await);
        }
        assert_eq!(readers.iter().filter(|(seat, _)| seat.evicted.is_cancelled()).count(), 4);
    }

    #[tokio::test]
    async fn readers_use_up_neither_the_calls_nor_the_bytes_of_admins() {
        let seats = Seats::default();
        let (greedy, modest, admin) =
            (caller(&seats, READER, 9), caller(&seats, READER, 9), caller(&seats, ADMIN, 9));
        let streams: Vec<_> = std::iter::from_fn(|| greedy.0.place.begin_call(READER).ok()).collect();
        assert_eq!(streams.len() + 2, OPEN_CALLS);
        assert!(admin.0.place.begin_call(READER).is_ok());

        let mebibyte = vec![0; 1 << 20];
        let unsent = |call: &Call, count| Vec::from_iter((0..count).map(|_| call.charge_reply(&mebibyte)));
        for _ in 0..3 {
            drop(unsent(&modest.1, HELD_MEBIBYTES));
        }
        let _held =
            [unsent(&admin.1, HELD_MEBIBYTES), unsent(&greedy.1, HELD_MEBIBYTES - 1), unsent(&modest.1, 1)];
        assert!(!greedy.0.evicted.is_cancelled());
        modest.1.charge_request(1);
        assert_eq!(
            [&greedy, &modest, &admin].map(|(seat, _)| seat.evicted.is_cancelled()),
            [true, false, false]
        );
    }
}

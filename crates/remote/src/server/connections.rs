//! Accepts connections. When there are too many, the one that has least claim makes room.

use std::convert::Infallible;
use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::{Access, Offer, Seat, http};

/// Each may be receiving a request of the largest size, so this also bounds memory.
pub const MAX_CONNECTIONS: usize = 64;
/// How long a closed connection's leftover bytes are read for.
const LINGER: Duration = Duration::from_secs(2);

/// Serves for as long as it is polled.
pub async fn serve(listener: TcpListener, access: Access, offer: Offer) -> Infallible {
    let server = Arc::new((access, offer));
    let mut open: Vec<(Seat, JoinHandle<io::Result<()>>)> = Vec::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|(_, task)| !task.is_finished());
        // Turning the newcomer away would let idle sockets shut everyone out.
        if open.len() >= MAX_CONNECTIONS {
            open.sort_by_key(|(seat, _)| *seat.claim());
            open.remove(0).1.abort();
        }
        let seat = Seat::newcomer();
        open.push((seat.clone(), tokio::spawn(attend(stream, server.clone(), seat))));
        // A burst of connections must not push out one that has not yet been read.
        tokio::task::yield_now().await;
    }
}

async fn attend(stream: TcpStream, server: Arc<(Access, Offer)>, seat: Seat) -> io::Result<()> {
    let (access, offer) = &*server;
    stream.set_nodelay(true)?;
    let spare = std::net::TcpStream::from(stream.as_fd().try_clone_to_owned()?);
    match &access.identity {
        Some(identity) => {
            let stream = timeout(http::PATIENCE, identity.0.accept(stream)).await??;
            http::converse(Box::new(stream), access, offer, &seat).await
        }
        None => http::converse(Box::new(stream), access, offer, &seat).await,
    }
    // Closing with bytes unread would reset the connection, and lose the refusal that says why.
    let _ = spare.shutdown(Shutdown::Write);
    let mut spare = TcpStream::from_std(spare)?;
    timeout(LINGER, tokio::io::copy(&mut spare, &mut tokio::io::sink())).await?.map(drop)
}

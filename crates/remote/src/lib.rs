//! Both ends of openpi's WebSocket protocol and of OpenVLA's `POST /act`.
//!
//! [`RemotePolicy`] asks a server, and [`server`] answers for a model. Neither trusts its peer:
//! every message has a limit of size, nesting and time.

mod address;
mod array;
mod client;
mod key;
pub mod layout;
pub mod server;
mod tls;
mod value;

pub use address::{Address, Protocol};
pub use client::{RemoteOptions, RemotePolicy};
pub use key::ApiKey;
pub use tls::{Identity, Trust};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

/// The value of `server` in the metadata that `tendon serve` sends.
const OWN_NAME: &str = "tendon";

/// The header by which Tendon tells a server that its answers will move a real arm.
const REAL_ARM_HEADER: &str = "tendon-real-arm";

/// A connection, encrypted or not.
type Stream = Box<dyn Duplex>;
type Socket = tokio_tungstenite::WebSocketStream<Stream>;

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// A larger message is refused on seeing its header. What is unsent has a limit too, or a peer
/// that pings and never reads would have pongs pile up.
fn websocket_limits(max_bytes: usize, max_unsent_bytes: usize) -> WebSocketConfig {
    WebSocketConfig::default()
        .max_message_size(Some(max_bytes))
        .max_frame_size(Some(max_bytes))
        .max_write_buffer_size(max_unsent_bytes)
}

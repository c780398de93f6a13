//! Where the Unix sockets of this machine are connected to. `/proc` does not say, so the kernel is asked.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use netlink_packet_core::{
    NLM_F_DUMP, NLM_F_REQUEST, NetlinkHeader, NetlinkMessage, NetlinkPayload,
};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::unix::nlas::UnixDiagName;
use netlink_packet_sock_diag::unix::{ShowFlags, StateFlags, UnixRequest, UnixResponse};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_SOCK_DIAG;

/// The path of the server's socket for each client's socket, by the latter's inode.
pub fn servers_by_client() -> io::Result<BTreeMap<u64, PathBuf>> {
    let mut servers = BTreeMap::new();
    // The server's end of a connection has the path that the server listens on.
    for socket in connected_sockets()? {
        if let Some(UnixDiagName::Pathname(path)) = socket.name()
            && let Some(client) = socket.peer()
        {
            servers.insert(client.into(), path.into());
        }
    }
    Ok(servers)
}

fn connected_sockets() -> io::Result<Vec<UnixResponse>> {
    let kernel = Socket::new(NETLINK_SOCK_DIAG)?;
    kernel.send(&request(), 0)?;
    let mut sockets = Vec::new();
    loop {
        let (datagram, _) = kernel.recv_from_full()?;
        let mut unread = datagram.as_slice();
        while !unread.is_empty() {
            let message = NetlinkMessage::deserialize(unread).map_err(io::Error::other)?;
            unread = &unread[message.header.length as usize..];
            match message.payload {
                NetlinkPayload::InnerMessage(SockDiagMessage::UnixResponse(socket)) => {
                    sockets.push(*socket);
                }
                NetlinkPayload::Error(refusal) => return Err(refusal.to_io()),
                _ => return Ok(sockets),
            }
        }
    }
}

fn request() -> Vec<u8> {
    let mut header = NetlinkHeader::default();
    header.flags = NLM_F_REQUEST | NLM_F_DUMP;
    let question = SockDiagMessage::UnixRequest(UnixRequest {
        state_flags: StateFlags::ESTABLISHED,
        inode: 0,
        show_flags: ShowFlags::NAME | ShowFlags::PEER,
        cookie: [0xff; 8],
    });
    let mut message = NetlinkMessage::new(header, question.into());
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    bytes
}

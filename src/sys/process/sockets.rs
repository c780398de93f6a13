//! What the kernel says of this machine's sockets. `/proc` does not say all of it, and is slow.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use netlink_packet_core::{
    NLM_F_DUMP, NLM_F_REQUEST, NetlinkHeader, NetlinkMessage, NetlinkPayload,
};
use netlink_packet_sock_diag::inet::{self, ExtensionFlags, InetRequest, SocketId};
use netlink_packet_sock_diag::unix::nlas::UnixDiagName;
use netlink_packet_sock_diag::unix::{ShowFlags, StateFlags, UnixRequest};
use netlink_packet_sock_diag::{AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_SOCK_DIAG;

use super::listener::Listener;

/// The path of the server's socket for each client's socket, by the latter's inode.
pub fn servers_by_client() -> io::Result<BTreeMap<u64, PathBuf>> {
    let question = SockDiagMessage::UnixRequest(UnixRequest {
        state_flags: StateFlags::ESTABLISHED,
        inode: 0,
        show_flags: ShowFlags::NAME | ShowFlags::PEER,
        cookie: [0xff; 8],
    });
    let mut servers = BTreeMap::new();
    // The server's end of a connection has the path that the server listens on.
    for answer in ask(question)? {
        if let SockDiagMessage::UnixResponse(socket) = answer
            && let Some(UnixDiagName::Pathname(path)) = socket.name()
            && let Some(client) = socket.peer()
        {
            servers.insert(client.into(), path.into());
        }
    }
    Ok(servers)
}

/// Each TCP socket that listens.
pub fn listeners() -> io::Result<Vec<Listener>> {
    let mut listeners = Vec::new();
    for (family, socket_id) in [
        (AF_INET, SocketId::new_v4()),
        (AF_INET6, SocketId::new_v6()),
    ] {
        let question = SockDiagMessage::InetRequest(InetRequest {
            family,
            protocol: IPPROTO_TCP,
            extensions: ExtensionFlags::empty(),
            states: inet::StateFlags::LISTEN,
            socket_id,
        });
        for answer in ask(question)? {
            if let SockDiagMessage::InetResponse(socket) = answer {
                listeners.push(Listener {
                    port: socket.header.socket_id.source_port,
                    inode: socket.header.inode,
                    waiting: socket.header.recv_queue,
                });
            }
        }
    }
    Ok(listeners)
}

fn ask(question: SockDiagMessage) -> io::Result<Vec<SockDiagMessage>> {
    let kernel = Socket::new(NETLINK_SOCK_DIAG)?;
    kernel.send(&encode(question), 0)?;
    let mut answers = Vec::new();
    loop {
        let (datagram, _) = kernel.recv_from_full()?;
        let mut unread = datagram.as_slice();
        while !unread.is_empty() {
            let message = NetlinkMessage::deserialize(unread).map_err(io::Error::other)?;
            unread = &unread[message.header.length as usize..];
            match message.payload {
                NetlinkPayload::InnerMessage(answer) => answers.push(answer),
                NetlinkPayload::Error(refusal) => return Err(refusal.to_io()),
                _ => return Ok(answers),
            }
        }
    }
}

fn encode(question: SockDiagMessage) -> Vec<u8> {
    let mut header = NetlinkHeader::default();
    header.flags = NLM_F_REQUEST | NLM_F_DUMP;
    let mut message = NetlinkMessage::new(header, question.into());
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    bytes
}
